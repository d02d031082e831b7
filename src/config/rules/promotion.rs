//! A cluster whose images are promoted has no other way to new ones.

use super::{Report, suggestion};
use crate::config::file::{File, Update, spelling};

pub fn check(file: &File, report: &mut Report) {
    let Some(promotion) = &file.promotion else { return };
    let names = || file.worker.node_pools.iter().map(|pool| pool.name.as_str());
    let unknown = |name: &str| {
        (names().all(|it| it != name))
            .then(|| (format!("the file has no pool {name}"), suggestion(name, names(), "name a pool of this file")))
    };
    let section = &mut report.under("promotion".to_owned());
    for name in promotion.pools.keys() {
        if let Some((message, hint)) = unknown(name) {
            section.key_error("pools", name, message, hint);
        } else if promotion.except.contains(name) {
            section.key_error("pools", name, format!("pool {name} is in promotion.except too"), "keep one of the two");
        }
    }
    for (index, name) in promotion.except.iter().enumerate() {
        if let Some((message, hint)) = unknown(name) {
            section.error(&format!("except[{index}]"), message, hint);
        }
    }
    report.each_pool(|pool, section| {
        if pool.image.update != Update::Pinned && !promotion.except.contains(&pool.name) {
            let message = format!("{} launches images that were not promoted", spelling(pool.image.update));
            section.error("image.update", message, "use Pinned, or list the pool in promotion.except");
        }
    });
}
