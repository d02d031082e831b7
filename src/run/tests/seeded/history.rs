//! One history: a few troubled runs, and then one with nothing in its way.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::guards::{self, Guards};
use super::pools::{BYSTANDER, Choice, FLAWED, FLAWS, NAMES, Rules, WINDOW_CLOSES, commit, is_bad};
use super::stops::Stops;
use super::upsets::OVERRIDE_LASTS;
use super::workloads::{self, Deployed, Setting};
use super::{one_in, one_of};
use crate::model::cluster::NodePatch;
use crate::model::ids::InstanceId;
use crate::model::marks::{ABORT, FAILED, PAUSED};
use crate::model::milestone::Milestone;
use crate::model::outcome::Outcome;
use crate::model::plan::Kind;
use crate::model::spec::GroupTags;
use crate::model::write::{GroupWrite, Write};
use crate::run::tests::file::{BROKEN, NEW, NEWER, OLD, Pool, SILENT};
use crate::run::tests::site::{Site, group, reasons, wait};
use crate::sim::{Call, Settings};
use crate::testing::trial::{NONE, Promise, Workload};

/// The longest that a machine's Node object outlives it, in seconds.
const NODE_REMOVAL: u64 = 60;

pub struct History {
    pub site: Site,
    pub rules: Rules,
    /// The file at the start, with [`BYSTANDER`] first.
    first: Vec<Choice>,
    deployed: Deployed,
    troubles: Troubles,
    /// By pool: how many instances have left Standby that no decrement has made up for.
    returned: BTreeMap<&'static str, usize>,
    decremented: BTreeSet<InstanceId>,
    /// Something has happened that can keep a replacement from being given up for a node that returned.
    pub may_be_larger: Cell<bool>,
    /// By pool: the maximum that `scale` last gave it, and when.
    pub scaled: RefCell<BTreeMap<&'static str, (u32, Timestamp)>>,
    stops: Stops,
    guards: Option<Guards>,
    /// The instances that have been lost, or made not Ready.
    pub harmed: RefCell<Vec<InstanceId>>,
}

#[derive(Debug)]
struct Troubles {
    /// This and the next are in seconds.
    lag: u64,
    hook: u64,
    error_rate: f64,
    first_rbac: bool,
    first_iam_policy: bool,
    load_balancer: bool,
    hash_service: bool,
}

fn written(file: &[Choice]) -> Vec<Pool> {
    file.iter().map(Choice::written).collect()
}

impl History {
    pub async fn begin(seed: u64, guarded: bool, rng: &mut Rng) -> Self {
        let seconds = |rng: &mut Rng, range| Duration::from_secs(rng.u64(range));
        let settings = Settings {
            boot: seconds(rng, 30..70),
            drain: seconds(rng, 1..12),
            deregistration: seconds(rng, 5..60),
            standby_launches_at_max: rng.bool(),
            seed,
        };
        let (rules, flaw) = (Rules::random(rng), one_of(rng, &FLAWS));
        let mut first = vec![Choice::bystander()];
        first.extend(NAMES.into_iter().take(one_of(rng, &[1, 1, 2])).map(|name| Choice::random(rng, name, rules)));
        let troubles = Troubles {
            lag: one_of(rng, &[0, 0, 3, 8, 60]),
            hook: one_of(rng, &[0, 0, 0, 0, 45]),
            error_rate: one_of(rng, &[0.0, 0.0, 0.005, 0.03]),
            first_rbac: one_in(rng, 8),
            first_iam_policy: one_in(rng, 10),
            load_balancer: one_in(rng, 5),
            hash_service: one_in(rng, 12),
        };
        let mut site = Site::with(settings, &written(&first)).await;
        site.order = one_of(rng, &["Sequential", "Parallel"]);
        let setting = Setting {
            first_rbac: troubles.first_rbac,
            surges: !troubles.first_rbac && !troubles.hash_service && rules.pod_moves != "Evict",
            cordons_all: first.iter().any(|choice| choice.cordons_all),
        };
        let deployed = workloads::deploy(&site.sim, rng, setting);
        site.sim.spoil(FLAWED, flaw);
        if rules.autoscaled {
            site.sim.deploy(Workload::new("cluster-autoscaler", 1));
            site.sim.remove_unregistered_after(Duration::from_secs(one_of(rng, &[100, 900])));
            site.sim.start_autoscaler();
        }
        site.note(&format!(
            "{settings:?}, {}, {flaw:?}, {troubles:?}, {deployed:?}, {:?}",
            site.order,
            written(&first)
        ));
        let (returned, decremented, may_be_larger, scaled, harmed) = Default::default();
        // From a generator of their own, so that a seed tells the same history with them and without.
        let guards = guarded.then(|| Guards::set(&mut site, Rng::with_seed(!seed)));
        let stops = Stops::new(troubles.lag, troubles.error_rate > 0.0);
        let history = Self {
            site,
            rules,
            first,
            deployed,
            troubles,
            returned,
            decremented,
            may_be_larger,
            scaled,
            stops,
            guards,
            harmed,
        };
        history.set_the_scene();
        history
    }

    fn set_the_scene(&self) {
        let (sim, rules, troubles) = (&self.site.sim, self.rules, &self.troubles);
        sim.lag_groups(Duration::from_secs(troubles.lag));
        sim.hold_terminations(Duration::from_secs(troubles.hook));
        sim.fail_calls(troubles.error_rate);
        sim.use_first_rbac(troubles.first_rbac);
        sim.deny_exit_standby(troubles.first_iam_policy);
        if troubles.load_balancer {
            sim.add_load_balancer();
        }
        if troubles.hash_service {
            sim.add_hash_service();
        }
        for Choice { pool, .. } in self.first.iter().filter(|choice| choice.capped) {
            sim.cap_instances(&group(pool.name), pool.min as usize);
        }
        if let Some(seconds) = rules.deregistration_delay {
            sim.expect_deregistration(Duration::from_secs(seconds));
        }
        if rules.pod_moves == "Evict" {
            sim.waive(&[Promise::NoGap]);
        }
        if rules.skips_custom {
            sim.waive_for("custom");
        }
    }

    pub async fn unfold(&mut self, mut rng: Rng) {
        let mut file = commit(&mut rng, &self.first, &[NEW, NEW, NEW, NEW, FLAWED, FLAWED, SILENT, BROKEN]);
        for _ in 0..rng.u8(1..=3) {
            self.troubled_run(&file, &mut rng).await;
            wait(one_of(&mut rng, &[0, 0, 40, 700])).await;
            file = match rng.u8(..6) {
                0 => self.first.clone(),
                1 => commit(&mut rng, &self.first, &[NEW, NEWER]),
                2 | 3 => commit(&mut rng, &file, &[OLD, OLD, NEW, NEWER, FLAWED, SILENT]),
                _ => file,
            };
        }
        self.last_run(&file.iter().map(|choice| choice.mended(&mut rng)).collect::<Vec<_>>()).await;
    }

    async fn troubled_run(&mut self, file: &[Choice], rng: &mut Rng) {
        if let Some(guards) = &mut self.guards {
            guards.begin_run(&mut self.site, false);
        }
        let (began, inherited) = (self.begin_run(file), self.site.sim.left_behind());
        let started = self.site.now();
        let (pools, writes, mut unready) = (written(file), one_of(rng, &[8, 20, 50, 400]), Vec::new());
        let outcome = tokio::select! {
            biased;
            outcome = self.site.apply_until_killed(&pools, rng.usize(2..writes)) => outcome,
            () = self.upset(&pools, rng.fork(), &mut unready) => None,
        };
        self.site.note(if outcome.is_some() { "ended" } else { "killed" });
        self.check_writes(file, began);
        // A run that could not drain a replacement may be killed before it reports that.
        let unreported = outcome.is_none() && self.site.log().contains(Milestone::GivenUp.words());
        if unreported || outcome.iter().flatten().any(|report| reasons(report).contains("one node larger")) {
            self.may_be_larger.set(true);
        }
        let sim = &self.site.sim;
        // Failing calls, or a policy without ExitStandby, may keep a run from clearing up. It then has to say so.
        let hindered = self.troubles.error_rate > 0.0 || self.troubles.first_iam_policy;
        if let Some(Ok(report)) = outcome.filter(|it| !hindered || it.iter().all(|it| it.outcome <= Outcome::Applied)) {
            // One that exits with 0 answers for what the runs before it left too, as far as reads show that.
            let is_excused =
                |it: &String| (report.outcome > Outcome::Deferred || self.troubles.lag > 0) && inherited.contains(it);
            let left: Vec<_> = sim.left_behind().into_iter().filter(|it| !is_excused(it)).collect();
            assert!(
                left.is_empty() || !guards::waiting(&self.site).is_empty(),
                "a run that ended by itself left something behind\n{left:?}\n{}",
                reasons(&report)
            );
            for (name, (max, _)) in
                self.scaled.borrow().iter().filter(|(_, (_, at))| *at >= started && self.troubles.lag == 0)
            {
                assert!(sim.group(&group(name)).spec.max_size >= *max, "a run took an override back\n{name}");
            }
        }
        if rng.bool() {
            self.edit_tags(|tags| tags.retain(|key, tag| key != PAUSED || tag.value == ABORT));
            NAMES.iter().for_each(|name| self.stops.lift_pause(&group(name)));
        }
        sim.refuse_new_pods(false);
        for instance in &unready {
            sim.recover(instance);
        }
    }

    fn edit_tags(&self, edit: impl Fn(&mut GroupTags)) {
        for name in NAMES.into_iter().chain([BYSTANDER]).map(group).filter(|name| self.site.sim.has_group(name)) {
            self.site.sim.edit_group(&name, |group| edit(&mut group.tags));
        }
    }

    /// Takes away whatever a run may rightly stop at, and does what `roll --retry` would.
    async fn clear_the_way(&self) {
        let sim = &self.site.sim;
        sim.fail_calls(0.0);
        sim.lift_caps();
        sim.deny_exit_standby(false);
        // Pods that are stuck on a bad node can use up a budget, which no run may get past.
        sim.cure(FLAWED);
        self.deployed.awkward.iter().for_each(|name| sim.undeploy(name));
        self.edit_tags(|tags| tags.retain(|key, _| key != PAUSED && key != FAILED));
        let records = [FAILED, "poolwright/workloads"].map(|key| (key.to_owned(), None));
        let retry = NodePatch { annotations: records.into(), ..NodePatch::default() };
        // Where replicas cannot be read, a workload that was scaled down in mid-drain looks short until then.
        for node in sim.all_nodes().iter().filter(|it| self.troubles.first_rbac || it.annotations.contains_key(FAILED))
        {
            sim.edit_node(&node.name, &retry);
        }
        wait(self.troubles.lag).await;
        // So can those whose volumes are still attached to a machine that was lost.
        let starting =
            |name: &String| name != "unwell" && sim.pods_of(name).iter().any(|it| it.node.is_some() && !it.ready);
        for _ in 0..16 {
            if !self.deployed.movable.iter().any(starting) {
                break;
            }
            wait(30).await;
        }
    }

    /// With nothing in its way, one run finishes whatever the others left.
    async fn last_run(&mut self, file: &[Choice]) {
        if !self.scaled.borrow().is_empty() {
            wait(OVERRIDE_LASTS.as_secs()).await;
        }
        self.clear_the_way().await;
        self.stops.lift();
        let (pools, mut approvals) = (written(file), NAMES.len());
        let report = loop {
            if let Some(guards) = &mut self.guards {
                guards.begin_run(&mut self.site, true);
            }
            let began = self.begin_run(file);
            let report = self.site.apply(&pools).await;
            self.check_writes(file, began);
            if report.awaiting_approval.is_empty() || approvals == 0 {
                break report;
            }
            approvals -= 1;
            wait(self.troubles.lag).await;
        };
        let (site, Troubles { lag, hook, .. }) = (&self.site, &self.troubles);
        assert!(report.outcome <= Outcome::Applied, "the last run did not finish\n{}", reasons(&report));
        assert_eq!(site.sim.left_behind(), NONE, "the last run left something behind");
        wait(lag + if *hook > 0 { hook + NODE_REMOVAL } else { 0 }).await;
        assert_eq!([site.sim.violations(), site.sim.leftover_marks()].concat(), NONE, "marks are left");
        let left: Vec<_> = (site.plan(&pools).await.changes.iter())
            // cluster-autoscaler may have just removed a node.
            .filter(|it| !(self.rules.autoscaled && it.kind == Kind::NodeObject))
            .map(|it| (it.subject(), it.detail.clone()))
            .collect();
        assert_eq!(left, [], "the next plan is not empty");
        for name in NAMES {
            let Some(kept) = pools.iter().find(|it| it.name == name) else {
                assert!(!site.sim.has_group(&group(name)), "a pool that left the file is still there\n{name}");
                continue;
            };
            let desired = site.sim.group(&group(name)).desired_capacity;
            assert_eq!(site.images(name), vec![kept.image; desired as usize], "a pool has the wrong instances");
            // A successor starts with the sizes of the pool that it replaces.
            let was = &self.first.iter().find(|it| it.pool.name == name).unwrap_or(&self.first[1]).pool;
            let over = self.returned.get(name).copied().filter(|_| self.may_be_larger.get()).unwrap_or(0) as u32;
            let expected = kept.min..=(was.min + over).min(kept.max);
            assert!(self.rules.autoscaled || expected.contains(&desired), "desired capacity moved\n{name}: {desired}");
        }
        wait(NODE_REMOVAL).await;
        assert_eq!(site.pending_pods().await, 0, "pods are left with no node");
    }

    /// Tells the observer each pool's limit, and gives how many writes there have been.
    fn begin_run(&self, file: &[Choice]) -> usize {
        let sim = &self.site.sim;
        let pools: Vec<_> =
            file.iter().map(|Choice { pool, .. }| (pool.name, pool.min, pool.max, pool.image)).collect();
        self.site.note(&format!("applying {pools:?}"));
        for name in NAMES {
            // A shrink or a deletion takes nodes that the pool is not meant to have.
            let shrinks = |pool: &Pool| {
                let live = sim.group(&group(name));
                live.spec.max_size > pool.max || live.counted() > pool.max as usize
            };
            let rolls = |it: &&Choice| it.pool.name == name && sim.has_group(&group(name)) && !shrinks(&it.pool);
            sim.expect_capacity(&group(name), file.iter().find(rolls).map(|choice| choice.unavailable));
        }
        sim.writes().len()
    }

    fn check_writes(&mut self, file: &[Choice], began: usize) {
        let sim = &self.site.sim;
        assert_eq!(sim.violations(), NONE);
        let closes: Timestamp = WINDOW_CLOSES.parse().unwrap();
        for (at, call) in sim.writes().into_iter().skip(began) {
            if let Some(guards) = &mut self.guards {
                guards.upset(&self.harmed.take());
                guards.check(&self.site, at, &call);
            }
            let Call::Cloud(Write::Group(name, write)) = call else { continue };
            self.stops.check(sim, file, (at, &name, &write));
            let is_pause = matches!(&write, GroupWrite::PutTags(tags) if tags.keys().eq([PAUSED]));
            assert!(name != group(BYSTANDER) || is_pause, "a pool that no commit changed was written to\n{write:?}");
            let Some(pool) = NAMES.into_iter().find(|pool| group(pool) == name) else { continue };
            let (returned, choice) =
                (self.returned.entry(pool).or_default(), file.iter().find(|it| it.pool.name == pool));
            match (write, choice) {
                (GroupWrite::ExitStandby(_), _) => *returned += 1,
                (GroupWrite::EnterStandby(id), Some(choice)) => {
                    let image = sim.image_of(&id);
                    assert!(image != choice.pool.image || is_bad(&image), "a current node was surged\n{id}");
                    assert!(!choice.on_request, "a node was surged unasked\n{id}");
                    assert!(!choice.windowed || at <= closes, "a node was surged outside the window\n{id}");
                }
                (GroupWrite::Terminate { instance, decrement: true }, Some(_))
                    if sim.lowered_desired_with(&instance) && self.decremented.insert(instance.clone()) =>
                {
                    assert!(
                        *returned > 0,
                        "desired capacity was lowered with no ExitStandby to make up for\n{instance}"
                    );
                    *returned = returned.saturating_sub(1);
                }
                _ => {}
            }
        }
    }

    /// What the runs said and what they wrote, in order of time.
    pub fn log(&self) -> String {
        let write = |(at, call): (Timestamp, Call)| format!("{}     {:.300}", at.strftime("%T"), format!("{call:?}"));
        let mut lines: Vec<String> = self.site.log().lines().map(str::to_owned).collect();
        lines.extend(self.site.sim.writes().into_iter().map(write));
        lines.sort_by_key(|line| line.split(' ').next().map(str::to_owned));
        lines.join("\n")
    }
}
