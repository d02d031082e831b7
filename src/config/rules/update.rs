//! `image.update`, and the settings that contradict it.

use super::Section;
use crate::config::file::{Family, Pool, Update, spelling};

pub fn check(pool: &Pool, section: &mut Section) {
    let image = &pool.image;
    let mode = spelling(image.update);
    // Only a warning: a threshold in `defaults` may be meant for other pools.
    if image.follow_threshold.is_some() && image.update != Update::FollowNodes {
        let message = format!("followThreshold has no effect with update {mode}");
        section.depending_on(&["update"]).warning(
            "image.followThreshold",
            message,
            "remove it, or set image.update to FollowNodes",
        );
    }
    if image.update == Update::Pinned {
        return;
    }
    for (key, is_set) in [("amiId", pool.ami_id.is_some()), ("image.version", image.version.is_some())] {
        if is_set {
            let message = format!("{key} names one image, and update {mode} moves on to newer ones");
            section.error("image.update", message, format!("remove {key}, or set image.update to Pinned"));
        }
    }
    if image.update == Update::AtLaunch && pool.warm().is_some() {
        let message = "AWS gives no warm pool to a group that looks its image up at launch";
        section.error("image.update", message, "use Pinned or, with Bottlerocket, FollowNodes; or remove warmPool");
    }
    if image.update == Update::FollowNodes && image.family != Family::Bottlerocket {
        let message = format!("FollowNodes is for Bottlerocket: {} is not updated in place", spelling(image.family));
        section.depending_on(&["family"]).error("image.update", message, "use Pinned or AtLaunch");
    }
}
