//! A group's minimum and maximum, and the override of them that `scale` sets. The text forms are stored formats.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::live::Group;
use super::marks;
use super::spec::GroupSpec;
use super::write::GroupWrite;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sizes {
    pub min: u32,
    pub max: u32,
}

impl Sizes {
    pub fn of(spec: &GroupSpec) -> Self {
        Self { min: spec.min_size, max: spec.max_size }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (min, max) = text.split_once('-')?;
        Some(Self { min: min.parse().ok()?, max: max.parse().ok()? }).filter(|it| it.min <= it.max)
    }

    /// The higher of each.
    pub fn at_least(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.max(other.max) }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.min, self.max)
    }
}

/// The value of [`marks::SCALE`].
///
/// A run that grows a group without the Lease writes an override that has already expired. Later runs ignore it, but it
/// tells the run that holds the Lease not to undo the growth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Override {
    #[serde(flatten)]
    pub sizes: Sizes,
    pub until: Timestamp,
    /// The file's sizes when it was set: those last applied, and those of the checkout that set it.
    #[serde(skip)]
    pub file: Vec<Sizes>,
}

impl Override {
    pub fn read(group: &Group) -> Option<Self> {
        let value = group.tag(marks::SCALE)?;
        let word = |name: &str| value.split(' ').find_map(|word| word.strip_prefix(name));
        Some(Self {
            sizes: Sizes::parse(word("sizes=")?)?,
            until: word("until=")?.parse().ok()?,
            file: word("file=")?.split('+').map(Sizes::parse).collect::<Option<_>>()?,
        })
    }

    pub fn write(&self) -> GroupWrite {
        let file: Vec<String> = self.file.iter().map(Sizes::to_string).collect();
        marks::put(marks::SCALE, format!("sizes={} until={:.0} file={}", self.sizes, self.until, file.join("+")))
    }

    /// The override of `group`, unless it has expired or the file's sizes have changed since it was set.
    pub fn in_force(group: &Group, file: Sizes, now: Timestamp) -> Option<Self> {
        Self::read(group).filter(|it| now < it.until && it.file.contains(&file))
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sizes: Sizes { min, max }, until, .. } = self;
        write!(f, "`poolwright scale` overrides its sizes with min {min}, max {max} until {until:.0}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::GroupTag;

    #[test]
    fn an_override_binds_until_it_expires_or_the_file_has_other_sizes() {
        let stored = "sizes=6-12 until=2026-01-05T16:00:00Z file=2-4+2-5";
        let group = Group { tags: [(marks::SCALE.into(), GroupTag::group_only(stored))].into(), ..Group::default() };
        assert_eq!(Override::read(&group).unwrap().write(), marks::put(marks::SCALE, stored));
        let binds = |max, now: &str| Override::in_force(&group, Sizes { min: 2, max }, now.parse().unwrap()).is_some();
        assert!(binds(4, "2026-01-05T15:59:59Z") && binds(5, "2026-01-05T15:59:59Z"));
        assert!(!binds(4, "2026-01-05T16:00:00Z") && !binds(6, "2026-01-05T12:00:00Z"));
    }
}
