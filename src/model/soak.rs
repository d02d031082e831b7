//! The record of since when a whole pool has run its image. This is a stored format.

use std::fmt;

use jiff::Timestamp;

use super::spec::Tags;
use super::write::{TemplateWrite, Write};

/// On a launch template: `<image id> rolled=<time>` or `<image id> seen=<time>`.
pub const KEY: &str = "poolwright/image";

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub image: &'a str,
    pub time: Timestamp,
    /// A rollout to the image ended at `time`. Otherwise every node was found on it then, and may have had it before.
    pub rolled: bool,
}

impl<'a> Record<'a> {
    /// The record in a template's tags, if it is about `image`.
    pub fn of(tags: &'a Tags, image: &str) -> Option<Self> {
        Self::parse(tags.get(KEY)?).filter(|record| record.image == image)
    }

    fn parse(text: &'a str) -> Option<Self> {
        let (image, rest) = text.split_once(' ')?;
        let (how, time) = rest.split_once('=')?;
        Some(Self { image, time: time.parse().ok()?, rolled: how == "rolled" })
    }
}

impl fmt::Display for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}={:.0}", self.image, if self.rolled { "rolled" } else { "seen" }, self.time)
    }
}

/// `write`, with the time that it is made at if it is this record. A plan cannot know when a rollout will end.
pub fn dated(write: &Write, now: Timestamp) -> Write {
    let mut write = write.clone();
    if let Write::Template(_, TemplateWrite::Tag(tags)) = &mut write
        && let Some(record) = tags.get(KEY).and_then(|text| Record::parse(text))
    {
        let text = Record { time: now, ..record }.to_string();
        tags.insert(KEY.to_owned(), text);
    }
    write
}
