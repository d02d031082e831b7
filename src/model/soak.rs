//! The record of since when a whole pool has run its image. This is a stored format.

use jiff::Timestamp;

use super::spec::Tags;
use super::write::{TemplateWrite, Write};

/// On a launch template: `<image id> since=<time>`.
pub const KEY: &str = "poolwright/image";
const SINCE: &str = " since=";

/// Since when every node has run `image`, if the template's tags say so.
pub fn since(tags: &Tags, image: &str) -> Option<Timestamp> {
    tags.get(KEY)?.strip_prefix(image)?.strip_prefix(SINCE)?.parse().ok()
}

pub fn value(image: &str, since: Timestamp) -> String {
    format!("{image}{SINCE}{since:.0}")
}

/// `write`, with the time that it is made at if it is this record. A plan cannot know when a rollout will end.
pub fn dated(write: &Write, now: Timestamp) -> Write {
    let mut write = write.clone();
    if let Write::Template(_, TemplateWrite::Tag(tags)) = &mut write
        && let Some(record) = tags.get_mut(KEY)
    {
        *record = value(record.split(SINCE).next().unwrap_or_default(), now);
    }
    write
}
