//! How far a pool's nodes are from its target version, and where they can go back to.

use std::collections::BTreeSet;

use super::interrupted;
use crate::model::fingerprint::{Input, key_of};
use crate::model::ids::InstanceId;
use crate::model::job::Rollback;
use crate::model::live::{Group, Instance, Launch, Lifecycle, Version, VersionRef};
use crate::model::marks::{self, RolloutMark};
use crate::model::policy::Strategy;
use crate::plan::launch;
use crate::plan::nodes::{self, Freshness, nodes_key};
use crate::plan::pool::Pool;
use crate::plan::version::{self, Target};

const EARLIER_KEYS: usize = 10;

/// A pool's group, with its nodes judged against the target.
pub struct RolloutProgress<'a> {
    pub pool: &'a Pool<'a>,
    pub group: &'a Group,
    pub target: Target,
    pub mark: Option<RolloutMark>,
    pub instances: Vec<(&'a Instance, Freshness)>,
    /// The file asks for other nodes than the pool had, so those without a fingerprint go too.
    pub rolls: bool,
    /// The instances requested for replacement, by this run or by an earlier run that could only record the request.
    pub requested: BTreeSet<InstanceId>,
    /// How many requested nodes have no providerID. The job finds their instances.
    pub also_requested: usize,
}

impl<'a> RolloutProgress<'a> {
    pub fn of(pool: &'a Pool<'a>) -> Option<Self> {
        let (group, target) = (pool.group?, version::target(pool));
        let mark = RolloutMark::read(group);
        let instances: Vec<_> = group.running().map(|it| (it, nodes::freshness(pool.live, pool.desired, it))).collect();
        let rolls = instances.iter().any(|(_, freshness)| freshness.is_outdated())
            || nodes::of_version(pool.desired, pool.launched_version()).is_outdated()
            || mark.as_ref().and_then(|mark| mark.good.as_ref()).is_some_and(|good| *good != target.launch);
        let (requested, also_requested) = interrupted::requested(pool.inputs, group);
        Some(Self { pool, group, target, mark, instances, rolls, requested, also_requested })
    }

    pub fn launched(&self) -> Option<&'a Launch> {
        self.pool.live.launch_of(self.group)
    }

    /// Whether the group launches other nodes than the file asks for.
    pub fn launches_another_kind(&self) -> bool {
        nodes::of_version(self.pool.desired, self.pool.launched_version()) != Freshness::Current
    }

    /// Whether the target is an earlier version of the template than the one that the group launches.
    fn target_is_earlier(&self) -> bool {
        let launched = self.pool.launched_version().filter(|it| it.template == self.target.launch.template);
        self.target.exists && launched.is_some_and(|it| it.number > self.target.number)
    }

    /// Whether the file has gone back to a version that is known to work.
    pub fn is_reverted(&self) -> bool {
        let is_target = |launch: &Option<Launch>| launch.as_ref() == Some(&self.target.launch);
        let in_use = || self.group.running().any(|instance| is_target(&instance.launch));
        match &self.mark {
            Some(mark) => self.target_is_earlier() && is_target(&mark.good),
            None => {
                (self.target_is_earlier() && in_use()) || (self.launches_another_kind() && self.ran_target_before())
            }
        }
    }

    /// Whether the rollout takes the nodes back to a version that the pool ran before them. Unlike
    /// [`Self::is_reverted`], this stays so once the group has been pointed back.
    pub fn goes_back(&self) -> bool {
        let target = &self.target.launch;
        let was_good = self.mark.as_ref().is_some_and(|mark| mark.good.as_ref() == Some(target));
        let is_later =
            |it: &Instance| it.launch.as_ref().is_some_and(|it| it.template == target.template && it > target);
        let all_later = self.outdated().next().is_some() && self.outdated().all(is_later);
        let is_known = was_good || self.ran_target_before() || self.is_reverted();
        (self.target.exists && all_later && is_known) || (was_good && !self.rolls)
    }

    fn ran_target_before(&self) -> bool {
        self.pool.recorded(marks::EARLIER).is_some_and(|keys| keys.contains(&nodes_key(self.pool.desired)))
    }

    /// The new value of the record of earlier node configurations, if the current one is about to be replaced.
    pub fn earlier(&self) -> Option<String> {
        let launched = self.pool.launched_version()?;
        let all_run_it = self.group.running().all(|instance| instance.launch.as_ref() == Some(&launched.launch()));
        let present = key_of(&launched.stamp.as_ref()?.fingerprint, self.group.spec.mixed_instances.as_ref());
        let mut keys = Vec::from_iter(self.pool.recorded(marks::EARLIER).unwrap_or_default().split_whitespace());
        (all_run_it && self.mark.is_none() && self.launches_another_kind() && !keys.contains(&&*present)).then(|| {
            keys.push(&present);
            keys[keys.len().saturating_sub(EARLIER_KEYS)..].join(" ")
        })
    }

    /// The fingerprint inputs of the recorded failed version that the file no longer asks for.
    pub fn given_up(&self) -> Vec<(Input, &'a str)> {
        let versions = self.pool.live.versions.get(&self.target.launch.template).into_iter().flat_map(|it| it.values());
        let (failed, mixed) = (self.group.tag(marks::FAILED), self.group.spec.mixed_instances.as_ref());
        let mut fingerprints = versions.filter_map(|version| Some(&version.stamp.as_ref()?.fingerprint));
        let Some(failed) = failed.and_then(|failed| fingerprints.find(|it| key_of(it, mixed) == failed)) else {
            return Vec::new();
        };
        let inputs = failed.differences(&self.pool.desired.stamp.fingerprint);
        inputs.into_iter().map(|input| (input, failed.digest(input))).collect()
    }

    /// Whether a node without a fingerprint predates a change that the file has since reverted.
    fn predates_change(&self, instance: &Instance) -> bool {
        let first = Launch { template: self.target.launch.template.clone(), version: VersionRef::Number(1) };
        let as_adopted = || nodes::of_version(self.pool.desired, self.pool.live.version(&first)) == Freshness::Current;
        self.target_is_earlier() || (nodes::is_inherited(self.pool.inputs, instance) && as_adopted())
    }

    pub fn outdated(&self) -> impl Iterator<Item = &'a Instance> {
        let goes = |(instance, freshness): &&(&Instance, Freshness)| match freshness {
            Freshness::Current => false,
            Freshness::Outdated(_) => true,
            Freshness::Unknown | Freshness::Superseded => self.rolls && !self.predates_change(instance),
        };
        self.instances.iter().filter(goes).map(|(instance, _)| *instance)
    }

    /// Whether `strategy: None` keeps the outdated nodes.
    pub fn is_unasked(&self) -> bool {
        let asked = self.pool.inputs.options.request.is_some() || self.mark.as_ref().is_some_and(|mark| mark.asked);
        self.pool.desired.policy.strategy == Strategy::None && !asked
    }

    /// Whether `instance` stays: the request or `strategy: None` excludes it, or somebody else put it in Standby.
    pub fn is_spared(&self, instance: &Instance) -> bool {
        let theirs = instance.state == Lifecycle::Standby && self.mark.is_none();
        theirs
            || self.pool.inputs.options.requests(|it| it.spares(&instance.id))
            || (self.is_unasked() && !self.requested.contains(&instance.id))
    }

    /// The instances that a rollout would replace.
    pub fn leaving(&self) -> BTreeSet<&'a InstanceId> {
        let requested = self.group.running().filter(|instance| self.requested.contains(&instance.id));
        self.outdated().chain(requested).filter(|it| !self.is_spared(it)).map(|it| &it.id).collect()
    }

    /// How many nodes a higher minimum launches from the old version, since growth does not wait for a canary.
    pub fn outdated_by_growth(&self) -> usize {
        let is_old = nodes::of_version(self.pool.desired, self.pool.launched_version()).is_outdated();
        let go = is_old && self.outdated().any(|it| !self.is_spared(it) && !self.requested.contains(&it.id));
        if go { self.pool.sizes.min.saturating_sub(self.group.desired_capacity) as usize } else { 0 }
    }

    /// Whether every node had been brought to what the file asks for, and something else has changed that since.
    pub fn is_undone_by_hand(&self) -> bool {
        self.mark.is_none()
            && self.outdated().next().is_some()
            && self.pool.recorded(marks::NODES) == Some(&nodes_key(self.pool.desired))
    }

    pub fn is_proven(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.proven.as_ref() == Some(&self.target.launch))
    }

    pub fn is_aborted(&self) -> bool {
        self.group.tag(marks::PAUSED) == Some(marks::ABORT)
    }

    /// Whether what the file asks for is on record as failed, or is about to be.
    pub fn has_failed(&self) -> bool {
        let aborted = self.is_aborted().then(|| self.abandoned().1).flatten();
        aborted.as_deref().or(self.group.tag(marks::FAILED)) == Some(&nodes_key(self.pool.desired))
    }

    /// Whether a change has yet to reach all the nodes. A file older than the current nodes does not count as a change.
    pub fn is_under_way(&self) -> bool {
        self.mark.is_some() || (self.rolls && !self.target_is_earlier() && !self.is_reverted())
    }

    /// The version to go back to: the last that is known to have worked.
    pub fn good(&self) -> Option<Launch> {
        let numbered = |launch: &Launch| self.pool.live.version(launch).map(Version::launch);
        let not_target = |launch: &Launch| *launch != self.target.launch;
        // The rollout that leaves an aborted version records that one as good, and the file may come back to it.
        let may_work = |launch: &Launch| not_target(launch) || !self.has_failed();
        let marked = self
            .mark
            .as_ref()
            .and_then(|mark| mark.proven.clone().filter(not_target).or_else(|| mark.good.clone().filter(may_work)));
        // After --skip-rollout the group's own version is unproven, and only the nodes show a good one.
        let in_use = |launch: &Launch| self.group.running().any(|instance| instance.launch.as_ref() == Some(launch));
        let pointed = self.group.launch.as_ref().and_then(numbered);
        let running = || self.outdated().filter_map(|instance| instance.launch.as_ref().and_then(numbered)).max();
        let good = marked
            .or_else(|| pointed.clone().filter(|it| not_target(it) && in_use(it)))
            .or_else(running)
            .or(pointed.filter(not_target));
        good.filter(|_| self.rolls)
    }

    /// The rollback to make if the target version fails.
    pub fn rollback(&self) -> Rollback {
        let key = self.rolls.then(|| nodes_key(self.pool.desired));
        let before = self.launched().filter(|before| self.rolls && **before != self.target.launch);
        Rollback {
            unpoint: before.map(|before| launch::write(before, self.group.spec.mixed_instances.as_ref())),
            ..self.way_back(Some(self.target.launch.clone()), key, self.good())
        }
    }

    /// The rollback for `roll --abort`. The version to abort is read from the group, because the user's checkout may be
    /// from before or after the change.
    pub fn rollback_on_abort(&self) -> Rollback {
        let (version, key) = self.abandoned();
        let good = self.mark.as_ref().and_then(|mark| mark.good.clone());
        self.way_back(version, key, good.or_else(|| self.good().filter(|_| self.is_under_way())))
    }

    /// The version that an abort gives up, and the key that records it as failed.
    fn abandoned(&self) -> (Option<Launch>, Option<String>) {
        let target = (Some(self.target.launch.clone()), Some(nodes_key(self.pool.desired)));
        let Some(good) = self.mark.as_ref().and_then(|mark| mark.good.as_ref()) else {
            return if self.rolls && self.is_under_way() { target } else { (None, None) };
        };
        let latest = || {
            let versions = self.group.running().filter_map(|instance| instance.launch.as_ref());
            versions.filter(|it| it.template == good.template && *it > good).max().cloned()
        };
        // A group that waits for approval launches the good version, so only its mark names the other.
        if let Some(soaked) = self.mark.as_ref().and_then(|mark| mark.soaked.as_ref()).filter(|it| it.kept) {
            return if Some(&soaked.key) == target.1.as_ref() { target } else { (latest(), Some(soaked.key.clone())) };
        }
        match self.pool.launched_version().filter(|it| it.launch() != *good) {
            Some(launched) if launched.launch() == self.target.launch => target,
            Some(launched) => {
                let mixed = self.group.spec.mixed_instances.as_ref();
                (Some(launched.launch()), launched.stamp.as_ref().map(|stamp| key_of(&stamp.fingerprint, mixed)))
            }
            None if self.target.exists && self.target.launch != *good => target,
            None => (latest(), None),
        }
    }

    fn way_back(&self, from: Option<Launch>, key: Option<String>, good: Option<Launch>) -> Rollback {
        let back = good.as_ref().map(|good| launch::write_back(self.pool.live, self.group, good));
        let writes = key.map(|key| marks::put(marks::FAILED, key)).into_iter().chain(back);
        Rollback {
            failed: from.filter(|from| good.as_ref().is_some_and(|good| good != from)),
            good,
            writes: writes.map(|write| self.pool.group_write(write)).collect(),
            ..Rollback::default()
        }
    }
}
