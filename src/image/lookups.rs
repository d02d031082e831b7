//! The SSM parameters and images that a file needs looked up.

use std::collections::BTreeSet;

use super::choice;
use crate::config::Config;
use crate::config::file::{File, Update};
use crate::desired::{names, zones};
use crate::model::facts::Facts;
use crate::model::image::is_image_id;
use crate::model::live::Live;

/// The SSM parameters to look up. `facts` must already hold the cluster and the instance types.
pub fn parameters(file: &File, facts: &Facts) -> BTreeSet<String> {
    let unpinned = file.worker.node_pools.iter().filter(|pool| pool.ami_id.is_none());
    unpinned.filter_map(|pool| choice::parameter(file, pool, facts)).collect()
}

/// The images to look up. `facts` must already hold the SSM parameters.
pub fn images(Config { file, lock, .. }: &Config, facts: &Facts) -> BTreeSet<String> {
    let locked = lock.entries().map(|(entry, _)| &entry.id);
    let pinned = file.worker.node_pools.iter().filter_map(|pool| pool.ami_id.as_ref());
    pinned.chain(locked).chain(facts.parameters.values().filter(|it| is_image_id(it))).cloned().collect()
}

/// The images that `Pinned` pools may keep. Only an image's name tells which Kubernetes version it has.
pub fn kept_images(file: &File, facts: &Facts, live: &Live) -> BTreeSet<String> {
    let pools = file.worker.node_pools.iter().filter(|pool| pool.image.update == Update::Pinned);
    let groups = pools.flat_map(|pool| zones::members(file, pool, facts));
    let applied = groups.flat_map(|(pool, usual)| {
        let names = names::for_image(file, live, &names::as_made(file, &pool, live, usual));
        choice::applied(file, &pool, facts, live, &names)
    });
    applied.cloned().collect()
}
