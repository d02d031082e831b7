//! `image.update` and `image.ssmParameter`, and the settings that contradict them.

use super::Section;
use crate::config::file::{Family, File, Pool, Update, spelling};

pub fn check(file: &File, pool: &Pool, section: &mut Section) {
    check_parameter(file, pool, section);
    check_mode(pool, section);
}

fn check_parameter(file: &File, pool: &Pool, section: &mut Section) {
    const KEY: &str = "image.ssmParameter";
    let Some(parameter) = &pool.image.ssm_parameter else { return };
    let rivals = [
        ("amiId", pool.ami_id.is_some()),
        ("image.version", pool.image.version.is_some()),
        ("image.variant", pool.image.variant.is_some()),
    ];
    for (key, _) in rivals.into_iter().filter(|(_, is_set)| *is_set) {
        section.error(key, format!("{key} cannot be used with {KEY}, which alone chooses the image"), "remove one");
    }
    if let Some(region) = parameter.split(':').nth(3).filter(|region| *region != file.region) {
        let message = format!("the parameter is in {region}, and an image id holds in one region only");
        section.error(KEY, message, format!("name a parameter in {}", file.region));
    }
}

fn check_mode(pool: &Pool, section: &mut Section) {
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
