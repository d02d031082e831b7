//! Checks, approval and zones in a history, judged by the log of writes and the log of answers alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::one_of;
use super::pools::NAMES;
use crate::model::check::{Answer, When};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::marks::ROLLOUT;
use crate::model::write::{GroupWrite, Write};
use crate::run::tests::file::OLD;
use crate::run::tests::script::{Asked, no, silence};
use crate::run::tests::site::{Site, group};
use crate::sim::Call;

/// From a pass to the cordon, with time for a call that fails.
const FRESH_FOR: Duration = Duration::from_secs(90);

pub struct Guards {
    rng: Rng,
    moments: Vec<When>,
    needs_approval: bool,
    /// The nodes that the history began with and that nothing has upset. No exemption covers them.
    sound: BTreeMap<NodeName, InstanceId>,
    /// When each of them was first cordoned for a drain.
    drained: BTreeMap<NodeName, Timestamp>,
    /// The groups whose canary has waited in a run that could approve it.
    approved: BTreeSet<GroupName>,
    began: Timestamp,
    /// Each sound node's group and zone, if the zones take turns.
    places: BTreeMap<NodeName, (GroupName, String)>,
    /// The sound nodes that this run has cordoned, and neither terminated nor uncordoned.
    open: BTreeSet<NodeName>,
    /// The groups whose version this run has proven. Before that, emptied nodes are kept in any zone.
    proven: BTreeSet<GroupName>,
}

impl Guards {
    /// Puts random settings in the file's defaults.
    pub fn set(site: &mut Site, mut rng: Rng) -> Self {
        let mut moments = vec![When::NodeReady, When::BeforeDrain, When::AfterDrain, When::Soak];
        moments.retain(|_| rng.bool());
        let check = |when: &When| format!("{{name: {when:?}, when: [{when:?}], command: [ask], timeout: 2m}}");
        let (checks, needs_approval) = (Vec::from_iter(moments.iter().map(check)).join(", "), rng.bool());
        let by_zone = rng.bool();
        let keys = format!("checks: [{checks}], approveAfterCanary: {needs_approval}, oneZoneAtATime: {by_zone}");
        site.note(&keys);
        site.more = format!("  defaults: {{rollout: {{{keys}}}}}\n").leak();
        let pools = NAMES.into_iter().filter(|name| site.sim.has_group(&group(name)));
        let (mut sound, mut places) = (BTreeMap::new(), BTreeMap::new());
        for name in pools.map(group) {
            for instance in site.sim.group(&name).running() {
                let node = site.sim.node_on(&instance.id).unwrap().name.clone();
                places.extend(by_zone.then(|| (node.clone(), (name.clone(), instance.zone.clone()))));
                sound.insert(node, instance.id.clone());
            }
        }
        let (drained, approved, open, proven) = Default::default();
        Self { rng, moments, needs_approval, sound, drained, approved, began: site.now(), places, open, proven }
    }

    /// Decides how the checks answer in the next run, and whether it approves. With `open`, all goes well.
    pub fn begin_run(&mut self, site: &mut Site, open: bool) {
        let mut rng = self.rng.fork();
        let (noes, silences) = if open { (0, 0) } else { one_of(&mut rng, &[(0, 0), (0, 30), (5, 10), (60, 30)]) };
        site.options.approve_all = open || rng.bool();
        site.script.take(Duration::from_secs(one_of(&mut rng, &[1, 1, 20])));
        site.script.answer(move |_| match rng.u8(..100) {
            luck if luck < noes => no(),
            luck if luck < noes + silences => silence(),
            _ => Answer::Passed,
        });
        self.approved.extend(waiting(site).into_iter().filter(|_| site.options.approve_all));
        self.began = site.now();
        (self.open, self.proven) = Default::default();
    }

    pub fn upset(&mut self, instances: &[InstanceId]) {
        self.sound.retain(|_, id| !instances.contains(id));
    }

    fn check_zones(&mut self, site: &Site, at: Timestamp, call: &Call) {
        match call {
            Call::PatchNode(node, patch) if patch.unschedulable == Some(false) => _ = self.open.remove(node),
            Call::PatchNode(node, patch) if patch.unschedulable == Some(true) && self.sound.contains_key(node) => {
                let Some((name, zone)) = self.places.get(node) else { return };
                let mut others = self.open.iter().filter_map(|other| self.places.get(other));
                let is_alone = !others.any(|(its, other)| its == name && other != zone);
                assert!(
                    is_alone || !self.proven.contains(name) || gives_way(site, at),
                    "two zones drained at once\n{node}"
                );
                self.open.insert(node.clone());
            }
            Call::Cloud(Write::Group(_, GroupWrite::Terminate { instance, .. })) => {
                self.open.retain(|node| self.sound.get(node) != Some(instance));
            }
            Call::Cloud(Write::Group(name, GroupWrite::PutTags(tags))) => {
                let is_proven = tags.get(ROLLOUT).is_some_and(|tag| tag.value.contains("proven="));
                self.proven.extend(is_proven.then(|| name.clone()));
            }
            _ => {}
        }
    }

    pub fn check(&mut self, site: &Site, at: Timestamp, call: &Call) {
        self.check_zones(site, at, call);
        let began = self.began;
        let answers =
            |when: When| site.script.asked(when).into_iter().filter(move |it| began <= it.began && it.ended <= at);
        let passes = |when: When| answers(when).filter(|it| it.answer == Answer::Passed);
        match call {
            Call::PatchNode(node, patch) if self.sound.contains_key(node) && !self.drained.contains_key(node) => {
                if patch.annotations.get("poolwright/stage") != Some(&Some("draining".to_owned())) {
                    return;
                }
                let last = self.drained.values().max().copied().unwrap_or(Timestamp::MIN);
                let is_fresh = |it: Asked| it.subject.node == *node && last <= it.began && at <= it.ended + FRESH_FOR;
                let is_allowed = !self.moments.contains(&When::BeforeDrain) || passes(When::BeforeDrain).any(is_fresh);
                assert!(is_allowed || gives_way(site, at), "a drain began with no fresh pass\n{node}");
                self.drained.insert(node.clone(), at);
            }
            Call::Cloud(Write::Group(_, GroupWrite::Terminate { instance, decrement: false })) => {
                let is_due = self.moments.contains(&When::AfterDrain) && self.sound.values().any(|id| id == instance);
                let passed = passes(When::AfterDrain).any(|it| it.subject.instance == *instance);
                assert!(passed || !is_due, "a node went before its AfterDrain check had passed\n{instance}");
                // A later run may read the group as it was, and terminate the instance again.
                self.sound.retain(|_, id| id != instance);
            }
            Call::Cloud(Write::Group(name, GroupWrite::PutTags(tags))) => {
                let says = |word: &str| tags.get(ROLLOUT).is_some_and(|tag| tag.value.contains(word));
                // A run writes the proof again as it resumes a proven rollout, before it has asked anything.
                let is_first = |it: &(Timestamp, GroupWrite)| match &it.1 {
                    GroupWrite::PutTags(earlier) => it.0 >= at || earlier.get(ROLLOUT) != tags.get(ROLLOUT),
                    _ => true,
                };
                if !says("proven=") || !site.group_writes(name.as_str()).iter().all(is_first) || !is_new(site, name, at)
                {
                    return;
                }
                let own =
                    Vec::from_iter(answers(When::Soak).filter(|it| it.subject.group == *name).map(|it| it.answer));
                let has_soaked = own.contains(&Answer::Passed) && !own.contains(&no());
                assert!(
                    has_soaked || !self.moments.contains(&When::Soak),
                    "a version was proven with no good soak\n{name}"
                );
                assert!(self.approved.contains(name) || !self.needs_approval, "a version went on unapproved\n{name}");
            }
            _ => {}
        }
    }
}

/// The groups whose mark says that a canary is kept.
pub fn waiting(site: &Site) -> Vec<GroupName> {
    let groups = NAMES.into_iter().map(group).filter(|name| site.sim.has_group(name));
    groups.filter(|name| site.sim.group(name).tag(ROLLOUT).is_some_and(|mark| mark.contains(" kept"))).collect()
}

/// Whether a node has left Standby, so that another may have been given up for it.
fn gives_way(site: &Site, at: Timestamp) -> bool {
    let returns = |call: &Call| matches!(call, Call::Cloud(Write::Group(_, GroupWrite::ExitStandby(_))));
    site.sim.writes().iter().any(|(then, call)| *then <= at && returns(call))
}

/// Whether the group was last pointed at an image that it had never run in full, and so not back.
fn is_new(site: &Site, name: &GroupName, at: Timestamp) -> bool {
    let writes = site.group_writes(name.as_str()).into_iter().filter(|(then, _)| *then <= at);
    let launches = Vec::from_iter(writes.filter_map(|(_, write)| match write {
        GroupWrite::Update(update) => Some(update.launch?.0),
        _ => None,
    }));
    launches
        .last()
        .is_some_and(|last| launches.iter().all(|it| it <= last) && site.sim.image_in(last).is_some_and(|it| it != OLD))
}
