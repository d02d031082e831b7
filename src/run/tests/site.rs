//! A simulated cluster that files are applied to, and a record of what each run said.

use std::future::pending;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::file::{self, BROKEN, LARGE, Pool, SILENT};
use super::script::{Script, Scripted};
use crate::config::Config;
use crate::desired;
use crate::model::cluster::NodePatch;
use crate::model::facts::Facts;
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::marks::PAUSED;
use crate::model::milestone::Milestone;
use crate::model::outcome::{Outcome, Report};
use crate::model::plan::{Commit, Kind, Plan};
use crate::model::spec::GroupTag;
use crate::model::write::{GroupWrite, Write};
use crate::plan::Options;
use crate::ports::{Checks, Clock, Event, Progress};
use crate::rollout::plan::brake::Brake;
use crate::run::observed_state::{self, ObservedState};
use crate::run::sequence::{NotRun, Run, Target};
use crate::sim::{Call, Settings, Sim};
use crate::testing::trial::{NONE, Workload};

/// A Monday.
const START: &str = "2026-01-05T12:00:00Z";

/// A run that was overtaken is made again, as its message asks.
const TRIES: usize = 5;

/// A file outside git.
pub struct Given(pub Config, pub Script);

impl Target for Given {
    type Cloud = Sim;
    type Cluster = Sim;

    fn config(&self) -> &Config {
        &self.0
    }

    fn commit(&self) -> Option<&Commit> {
        None
    }

    async fn connect(&self, cloud: &Sim, _: &ObservedState) -> Result<Sim, observed_state::Error> {
        Ok(cloud.clone())
    }

    fn checks<'a>(&'a self, cloud: &'a Sim, _: Option<&'a Sim>) -> Box<dyn Checks + 'a> {
        Box::new(Scripted(self.1.clone(), cloud.clock()))
    }

    /// These tests are about nodes, and take cluster-autoscaler from the simulator.
    fn shows_objects(&self) -> bool {
        false
    }

    fn shows_autoscaler(&self) -> bool {
        false
    }
}

pub struct Site {
    pub sim: Sim,
    pub options: Options,
    /// The file's `nodePoolRollingStrategy`.
    pub order: &'static str,
    /// Images and parameters that stand in place of the assumed ones.
    pub published: Facts,
    /// More top-level keys of the file.
    pub more: &'static str,
    pub script: Script,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    runs: usize,
    lines: Vec<String>,
    moments: Vec<Moment>,
}

/// A node's milestone.
#[derive(Clone, Debug)]
pub struct Moment {
    pub at: Timestamp,
    pub pool: String,
    pub node: String,
    pub milestone: Milestone,
}

pub fn group(pool: &str) -> GroupName {
    // A discovered group goes by its own name.
    format!("prod-{}", pool.trim_start_matches("prod-")).into()
}

pub async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// Why the changes that are not done are not.
pub fn reasons(report: &Report) -> String {
    report.left().filter_map(|(_, status)| status.words().1).collect::<Vec<_>>().join("\n")
}

impl Site {
    /// With `pools` applied, and their nodes Ready.
    pub async fn with(settings: Settings, pools: &[Pool]) -> Self {
        let facts = desired::assumed_facts(&file::load("Sequential", pools));
        let sim = Sim::new(Clock::starting_at(START.parse().unwrap()), &facts, settings);
        sim.never_joins(SILENT);
        sim.fails_to_launch(BROKEN);
        let options = Options { allow_delete: true, ..Options::default() };
        let (published, script, record) = Default::default();
        let site = Self { sim, options, order: "Sequential", more: "", published, script, record };
        assert_eq!(site.apply(pools).await.outcome, Outcome::Applied);
        site.sim.settle();
        site
    }

    pub async fn new(pools: &[Pool]) -> Self {
        Self::with(Settings::default(), pools).await
    }

    /// With a small pod on each node.
    pub async fn busy(pools: &[Pool]) -> Self {
        let site = Self::new(pools).await;
        site.sim.add_sample_pods();
        site
    }

    /// Deploys `workload` on one node of a pool, from which it is free to move, and names that node.
    pub fn pin(&self, pool: &str, place: usize, workload: Workload) -> NodeName {
        let mut others: Vec<NodeName> = self.sim.nodes_of(&group(pool)).iter().map(|it| it.name.clone()).collect();
        let host = others.remove(place);
        let cordon = NodePatch { unschedulable: Some(true), ..NodePatch::default() };
        others.iter().for_each(|node| self.sim.edit_node(node, &cordon));
        self.sim.deploy(workload);
        others.iter().for_each(|node| self.sim.uncordon(node));
        self.sim.reset_lowest();
        host
    }

    /// Marks a pool's group as `roll --pause` or `--abort` does.
    pub fn hold(&self, pool: &str, value: &str) {
        self.sim.edit_group(&group(pool), |it| drop(it.tags.insert(PAUSED.into(), GroupTag::group_only(value))));
    }

    pub async fn pending_pods(&self) -> usize {
        self.sim.unscheduled_pods().len()
    }

    /// One run, which has to leave the cluster as `pools` describes it.
    pub async fn converge(&self, pools: &[Pool]) {
        assert!(self.apply(pools).await.outcome <= Outcome::Applied, "{}", self.log());
        self.assert_settled(pools).await;
    }

    pub fn now(&self) -> Timestamp {
        self.sim.clock().now()
    }

    /// Observes and plans, as every command starts by doing.
    pub async fn open(&self, pools: &[Pool]) -> Result<Run<Given>, observed_state::Error> {
        self.open_with(pools, &self.options).await
    }

    pub async fn open_with(&self, pools: &[Pool], options: &Options) -> Result<Run<Given>, observed_state::Error> {
        let config = file::load_with(self.order, pools, self.more);
        let mut facts = desired::assumed_facts(&config);
        facts.instance_types.entry(LARGE.to_owned()).and_modify(|large| large.vcpus = 8);
        self.sim.learn(&facts);
        self.sim.learn(&self.published);
        let run = Run::open(Given(config, self.script.clone()), self.sim.clone(), options, self.sim.clock()).await?;
        for desired in &run.observed.pools {
            let pools = &run.target.0.file.worker.node_pools;
            let written = pools.iter().find(|it| it.name == desired.names.pool.in_file()).unwrap();
            self.sim.shape(&desired.stamp.fingerprint, written.labels(), vec![]);
        }
        Ok(run)
    }

    pub async fn plan(&self, pools: &[Pool]) -> Plan {
        let writes = self.sim.writes().len();
        let mut run = self.open(pools).await.unwrap();
        run.forecast().await;
        assert_eq!(self.sim.writes().len(), writes, "planning wrote");
        run.program.plan
    }

    pub async fn apply(&self, pools: &[Pool]) -> Report {
        self.try_apply(pools).await.unwrap()
    }

    pub async fn apply_with(&self, pools: &[Pool], options: Options) -> Report {
        self.try_apply_with(pools, &options).await.unwrap()
    }

    /// What `roll --pause`, `--resume` or `--abort` does first, with `pools` as the file at hand.
    pub async fn brake(&self, pools: &[Pool], brake: Brake, only: Option<&str>) -> Result<(), observed_state::Error> {
        let options =
            Options { only: only.into_iter().map(Into::into).collect(), only_read: true, ..Options::default() };
        self.note(&format!("{brake:?} of {only:?}"));
        self.open_with(pools, &options).await?.brake(brake).await.map(drop)
    }

    /// Ends when a node next reaches `milestone`.
    pub async fn until(&self, milestone: Milestone) {
        let before = self.moments(milestone).len();
        while self.moments(milestone).len() == before {
            wait(1).await;
        }
    }

    /// The image that a pool's group launches.
    pub fn launches(&self, pool: &str) -> String {
        self.sim.image_in(&self.sim.group(&group(pool)).launch.unwrap()).unwrap()
    }

    /// One run. An error is the reason why it did not start, or the name of the run that holds the Lease.
    pub async fn try_apply(&self, pools: &[Pool]) -> Result<Report, String> {
        self.try_apply_with(pools, &self.options).await
    }

    pub async fn try_apply_with(&self, pools: &[Pool], options: &Options) -> Result<Report, String> {
        let holder = {
            let mut record = self.record.lock().unwrap();
            record.runs += 1;
            format!("run-{}", record.runs)
        };
        self.note(&holder);
        for _ in 0..TRIES {
            match self.run(pools, options, &holder).await {
                Ok(report) => return Ok(report),
                Err(NotRun::Overtaken) => self.note("the plan was overtaken"),
                Err(NotRun::LeaseHeld(other)) => return Err(other),
                Err(NotRun::Failed(error)) => return Err(format!("{error:?}")),
            }
        }
        Err("the plan was overtaken every time".to_owned())
    }

    async fn run(&self, pools: &[Pool], options: &Options, holder: &str) -> Result<Report, NotRun> {
        let mut run = self.open_with(pools, options).await?;
        run.prepare(None).await?;
        run.apply(holder, self, pending()).await
    }

    /// A run that is told to stop once `stop` yields the reason.
    pub async fn apply_until(&self, pools: &[Pool], stop: impl Future<Output = String>) -> Report {
        let mut run = self.open(pools).await.unwrap();
        run.prepare(None).await.unwrap();
        run.apply("stopped-run", self, stop).await.unwrap()
    }

    /// A run that dies after this many writes; `None` if it did.
    pub async fn apply_until_killed(&self, pools: &[Pool], writes: usize) -> Option<Result<Report, String>> {
        tokio::select! {
            biased;
            () = self.sim.kill_after(writes) => None,
            report = self.try_apply(pools) => Some(report),
        }
    }

    /// Does `meddle` while `run` goes on. It has to be over first.
    pub async fn during<T>(&self, run: impl Future<Output = T>, meddle: impl Future<Output = ()>) -> T {
        let meddled = std::cell::Cell::new(false);
        let meddle = async {
            meddle.await;
            meddled.set(true);
            pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = meddle => outcome,
            outcome = run => outcome,
        };
        assert!(meddled.get(), "the run ended too soon\n{}", self.log());
        outcome
    }

    /// Asserts that no promise was broken, and that nothing is left to do or to clear away.
    pub async fn assert_settled(&self, pools: &[Pool]) {
        assert_eq!([self.sim.violations(), self.sim.leftover_marks()].concat(), NONE, "\n{}", self.log());
        // A Node object that turns stale during a run is the next run's to delete.
        let mut changes = self.plan(pools).await.changes;
        changes.retain(|change| change.kind != Kind::NodeObject);
        assert_eq!(changes, [], "\n{}", self.log());
        for pool in pools.iter().filter(|pool| pool.image != file::PUBLISHED) {
            assert!(self.images(pool.name).iter().all(|image| image == pool.image), "{}", self.log());
        }
    }

    pub fn instances(&self, pool: &str) -> Vec<InstanceId> {
        self.sim.group(&group(pool)).running().map(|instance| instance.id.clone()).collect()
    }

    pub fn images(&self, pool: &str) -> Vec<String> {
        self.instances(pool).iter().map(|id| self.sim.image_of(id)).collect()
    }

    pub fn group_writes(&self, pool: &str) -> Vec<(Timestamp, GroupWrite)> {
        let of_group = |(at, call)| match call {
            Call::Cloud(Write::Group(name, write)) if name == group(pool) => Some((at, write)),
            _ => None,
        };
        self.sim.writes().into_iter().filter_map(of_group).collect()
    }

    pub fn moments(&self, milestone: Milestone) -> Vec<Moment> {
        self.record.lock().unwrap().moments.iter().filter(|it| it.milestone == milestone).cloned().collect()
    }

    /// In the order in which they came.
    pub fn all_moments(&self) -> Vec<Moment> {
        self.record.lock().unwrap().moments.clone()
    }

    pub fn note(&self, line: &str) {
        let line = format!("{} {line}", self.now().strftime("%T"));
        self.record.lock().unwrap().lines.push(line);
    }

    pub fn log(&self) -> String {
        self.record.lock().unwrap().lines.join("\n")
    }
}

impl Progress for Site {
    fn event(&self, event: Event<'_>) {
        match event {
            Event::Phase(_) | Event::Started(_) => {}
            Event::Finished(change, status) | Event::Awaited(change, status) => {
                self.note(&format!("{}: {status:?}", change.subject()))
            }
            Event::Node(pool, node, milestone) => {
                let moment = Moment { at: self.now(), pool: pool.to_string(), node: node.to_owned(), milestone };
                self.record.lock().unwrap().moments.push(moment);
                self.note(&format!("{pool}: {node} {}", milestone.words()));
            }
            Event::Waiting(pool, what) => self.note(&format!("{pool}: waiting for {what}")),
            Event::Warning(pool, what) => self.note(&format!("{pool}: {what}")),
        }
    }
}
