//! Whether stops hold, judged by the log of writes alone.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::pools::Choice;
use crate::model::ids::GroupName;
use crate::model::live::Launch;
use crate::model::marks::{FAILED, PAUSED};
use crate::model::write::GroupWrite;
use crate::run::tests::file::OLD;
use crate::run::tests::site::group;
use crate::sim::Sim;

/// For a step that was decided before the stop showed to be done.
const UNDER_WAY: i64 = 5;

#[derive(Default)]
pub struct Stops {
    paused: BTreeMap<GroupName, Timestamp>,
    /// The image that each group was last moved on to.
    tried: BTreeMap<GroupName, String>,
    failed: BTreeMap<GroupName, (String, Timestamp)>,
    launched: BTreeMap<GroupName, Launch>,
    /// How long reads lag, in seconds.
    lag: i64,
    /// Calls fail, so a surge may be sent again long after it was decided.
    resends: bool,
}

impl Stops {
    pub fn new(lag: u64, resends: bool) -> Self {
        Self { lag: lag.cast_signed(), resends, ..Self::default() }
    }

    pub fn lift_pause(&mut self, name: &GroupName) {
        self.paused.remove(name);
    }

    pub fn lift(&mut self) {
        (self.paused, self.failed) = Default::default();
    }

    /// Takes the next write to a group, and checks it against the stops before it.
    pub fn check(&mut self, sim: &Sim, file: &[Choice], (at, name, write): (Timestamp, &GroupName, &GroupWrite)) {
        let asked = |name: &GroupName| file.iter().find(|it| group(it.pool.name) == *name).map(|it| it.pool.image);
        let shows = |since: &Timestamp| at.duration_since(*since) > SignedDuration::from_secs(self.lag + UNDER_WAY);
        let goes_on = match write {
            GroupWrite::EnterStandby(_) => !self.resends,
            GroupWrite::Update(update) if let Some((launch, _)) = &update.launch => {
                let is_later = self.launched.get(name).is_none_or(|before| before < launch);
                is_later && sim.image_in(launch).is_some_and(|image| asked(name) == Some(&image) && image != OLD)
            }
            _ => false,
        };
        if goes_on {
            assert!(!self.paused.get(name).is_some_and(shows), "a paused change went on\n{name}: {write:?}");
            for (failed, (image, _)) in self.failed.iter().filter(|(_, (_, since))| shows(since)) {
                let is_same = asked(failed) == Some(image) && asked(name) == Some(image);
                assert!(!is_same, "a change that had failed went on\n{name}: {write:?}, after {failed}");
            }
        }
        match write {
            GroupWrite::Update(update) if let Some((launch, _)) = &update.launch => {
                self.tried.extend(
                    sim.image_in(launch).filter(|image| asked(name) == Some(image)).map(|it| (name.clone(), it)),
                );
                self.launched.insert(name.clone(), launch.clone());
            }
            GroupWrite::PutTags(tags) if tags.contains_key(PAUSED) => _ = self.paused.entry(name.clone()).or_insert(at),
            GroupWrite::PutTags(tags) if tags.contains_key(FAILED) => {
                self.failed.remove(name);
                let tried = self.tried.get(name).filter(|image| asked(name) == Some(image));
                self.failed.extend(tried.map(|image| (name.clone(), (image.clone(), at))));
            }
            GroupWrite::DeleteTags(keys) if keys.contains(PAUSED) => _ = self.paused.remove(name),
            GroupWrite::Delete => {
                self.paused.remove(name);
                self.failed.remove(name);
                self.launched.remove(name);
            }
            _ => {}
        }
    }
}
