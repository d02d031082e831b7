//! Says when `kubernetesVersion` does not reach a pool's nodes, because the pool has, or had, an image of its own.

use super::choice::{self, Chosen};
use super::versions;
use crate::config::file::Pool;
use crate::config::rules::Section;
use crate::desired::context::Context;
use crate::model::desired::PoolNames;
use crate::model::image::ImageOrigin;

/// Where the image's name shows its version, the warning lasts as long as the two differ. Of any other image nothing is
/// known, so only the plan that changes `kubernetesVersion` has it.
pub fn check_version(context: &Context, pool: &Pool, names: &PoolNames, image: &Chosen, section: &mut Section) {
    let (Some(written), Some(id)) = (context.file.written_version(pool), &image.id) else { return };
    let shown = context.facts.named(choice::resolved(context.facts, id));
    let actual = shown.name.as_deref().and_then(versions::in_name).map(|minor| format!("1.{minor}"));
    let Some(key) = pool.own_image_key() else {
        // Removing `amiId` keeps its image.
        if let Some(actual) = actual.filter(|it| *it != written && image.choice.origin == ImageOrigin::Applied) {
            let message = format!("kubernetesVersion is {written}, but nodes run {actual}: the pool keeps {shown}");
            section.warning("image", message, "run `poolwright pin` and commit the lock file");
        }
        return;
    };
    let remedy = match pool.ami_id {
        Some(_) => format!("set amiId to an image of Kubernetes {written}"),
        None => format!("put an image of Kubernetes {written} in the parameter"),
    };
    let then = if super::lock::is_pinnable(pool) { " and run `poolwright pin`" } else { "" };
    if let Some(actual) = actual {
        if actual != written {
            let message =
                format!("kubernetesVersion is {written}, but nodes run {actual}: {key} gives the image {shown}");
            let hint = format!("{remedy}{then}, or give the pool kubernetesVersion: \"{actual}\"");
            section.warning(key, message, hint);
        }
    } else if choice::only_version_changes(context, pool, names, image) {
        let message =
            format!("kubernetesVersion {written} upgrades no node: {key} gives the image, and it stays {shown}");
        section.warning(key, message, format!("unless it is one already, {remedy}{then}"));
    }
}
