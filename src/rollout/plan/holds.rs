//! How pools that get the same change affect each other: a failure or pause in one pool holds the others, and a canary
//! that passes releases the pools that have no canary.

use std::collections::{BTreeMap, BTreeSet};

use super::progress::RolloutProgress;
use super::{approval, change, consent};
use crate::model::fingerprint::Input;
use crate::model::ids::PoolName;
use crate::model::job::NodeChange;
use crate::model::marks;
use crate::model::plan::Pending;
use crate::plan::discovered::{self, Stop};
use crate::plan::inputs::Inputs;
use crate::plan::nodes::{self, Freshness};
use crate::plan::pool::Pool;

/// The state of each part of a change, over every pool of the file, whether or not this run includes the pool.
#[derive(Default)]
pub struct Holds<'a> {
    failed: BTreeMap<String, PoolName>,
    paused: BTreeMap<String, PoolName>,
    unapproved: BTreeMap<String, PoolName>,
    /// The `perZone` pools whose change has been approved in one of their zones.
    approved_zones: BTreeSet<&'a str>,
    /// For each part, a pool that has yet to prove it, and whether that pool rolls in this run.
    unproven: BTreeMap<String, (&'a PoolName, bool)>,
    proven: NodeChange,
    /// The fingerprint inputs of the nodes in pools that are fully up to date.
    running: BTreeSet<(Input, &'a str)>,
    /// The inputs of versions that failed in a pool, and that no pool with nodes asks for any more.
    given_up: BTreeMap<(Input, &'a str), &'a PoolName>,
}

/// What a group without a canary waits for before it gets a new version.
pub struct Follows {
    /// What other pools have to prove in this run first.
    pub awaits: NodeChange,
    pub leader: Option<PoolName>,
    pub pending: Option<Pending>,
    /// No pool has proven some part of the change, and none is going to.
    pub unproven: bool,
}

impl<'a> Holds<'a> {
    pub fn among(inputs: Inputs<'_>, pools: &'a [Pool<'a>]) -> Self {
        let mut holds = Self::default();
        for found in discovered::found(inputs).iter().filter(|found| discovered::rolled_by(found).is_ok()) {
            let stops = match discovered::stop(inputs, found) {
                Some(Stop::Failed) => &mut holds.failed,
                Some(Stop::Paused) => &mut holds.paused,
                None if consent::is_awaited(inputs, found) => &mut holds.unapproved,
                None => continue,
            };
            stops.extend(discovered::change(inputs, found.group).into_iter().map(|part| (part, found.pool.clone())));
        }
        let (mut rolling, mut asked_for) = (Vec::new(), BTreeSet::new());
        for progress in pools.iter().filter_map(RolloutProgress::of) {
            let (name, change, options) = (progress.pool.name(), change::of(&progress), progress.pool.inputs.options);
            let parts = || change.iter().map(|part| (part.clone(), name.clone()));
            if progress.has_failed() && !(options.requests(|it| it.retry) && options.includes(name)) {
                holds.failed.extend(parts());
            } else if progress.mark.is_some() && progress.group.tag(marks::PAUSED).is_some() {
                holds.paused.extend(parts());
            } else if approval::is_awaited(&progress) {
                holds.unapproved.extend(parts());
            }
            holds.approved_zones.extend(approval::speaks_for_zones(&progress).then(|| name.in_file()));
            let inputs = Input::ALL.map(|input| (input, progress.pool.desired.stamp.fingerprint.digest(input)));
            holds.given_up.extend(progress.given_up().into_iter().map(|input| (input, name)));
            asked_for.extend(inputs.into_iter().filter(|_| !progress.instances.is_empty()));
            let has_nodes = |freshness: Freshness| progress.instances.iter().any(|(_, it)| *it == freshness);
            if progress.is_proven() {
                holds.proven.extend(change);
            } else if progress.outdated().any(|it| !progress.is_spared(it)) && !options.skip_rollout {
                rolling.push((progress, change));
            } else if change.is_empty() && progress.mark.is_none() && has_nodes(Freshness::Current) {
                holds.running.extend(inputs);
            }
        }
        holds.given_up.retain(|input, _| !asked_for.contains(input));
        for (progress, change) in rolling {
            let name = progress.pool.name();
            let rolls = progress.pool.inputs.options.includes(name) && super::obstacle(&progress).is_none();
            for part in change {
                let leader = holds.unproven.entry(part).or_insert((name, rolls));
                *leader = if leader.1 || !rolls { *leader } else { (name, true) };
            }
        }
        holds
    }

    /// Why `change` is held in `pool`: it has failed or is paused in another pool.
    pub fn on(&self, inputs: Inputs<'_>, pool: &PoolName, change: &NodeChange) -> Option<Pending> {
        let [failed, paused] = [&self.failed, &self.paused]
            .map(|stops| change.iter().filter_map(|part| stops.get(part)).find(|other| *other != pool));
        let failed = failed.filter(|_| !inputs.options.requests(|it| it.retry));
        failed.map(Pending::failed_in).or_else(|| paused.map(Pending::paused_in))
    }

    /// Why `change` may not begin in `pool`: its canary waits for approval in another pool.
    pub fn for_approval(&self, pool: &PoolName, change: &NodeChange) -> Option<Pending> {
        let mut waiting = change.iter().filter_map(|part| self.unapproved.get(part));
        waiting.find(|other| *other != pool).map(Pending::awaits_approval_in)
    }

    pub fn has_approved_zone(&self, pool: &PoolName) -> bool {
        pool.zone().is_some() && self.approved_zones.contains(pool.in_file())
    }

    /// Why a new pool's group may not be created: its image has failed or is paused in another pool, or a change has in
    /// another of its zones.
    pub fn on_new_group(&self, pool: &Pool<'_>) -> Option<Pending> {
        let image = pool.desired.template.image_id.iter().map(|id| change::to_image(id));
        self.on(pool.inputs, pool.name(), &image.chain(change::across_zones(pool.name())).collect())
    }

    pub fn follows(&self, pool: &Pool<'_>, change: &NodeChange) -> Follows {
        let outdated = match nodes::of_version(pool.desired, pool.launched_version()) {
            Freshness::Outdated(inputs) => inputs,
            Freshness::Current | Freshness::Unknown | Freshness::Superseded => Vec::new(),
        };
        let new = Vec::from_iter(outdated.into_iter().map(|it| (it, pool.desired.stamp.fingerprint.digest(it))));
        let runs_elsewhere = !new.is_empty() && new.iter().all(|input| self.running.contains(input));
        let open = Vec::from_iter(change.iter().filter(|part| !runs_elsewhere && !self.proven.contains(*part)));
        let leaders: Vec<_> = open.iter().filter_map(|part| Some((*part, *self.unproven.get(*part)?))).collect();
        let failed = new.iter().filter_map(|input| self.given_up.get(input)).find(|other| **other != pool.name());
        let failed = failed.filter(|_| !pool.inputs.options.requests(|it| it.retry));
        let later = leaders.iter().find(|(_, (_, rolls))| !rolls).map(|(_, (leader, _))| {
            Pending::deferred(format!(
                "it has no canary of its own, and waits until pool {leader} has proven the change"
            ))
        });
        Follows {
            pending: failed.map(|other| Pending::failed_in(other)).or(later),
            unproven: leaders.is_empty() || leaders.len() < open.len(),
            leader: leaders.first().map(|(_, (leader, _))| (*leader).clone()),
            awaits: leaders.into_iter().map(|(part, _)| part.clone()).collect(),
        }
    }
}
