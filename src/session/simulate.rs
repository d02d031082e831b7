//! Simulated starting states: the one that another config describes, and a copy of the live state.

use std::collections::BTreeMap;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::error::{Error, Result};
use super::source::Source;
use super::{Session, execute};
use crate::config::Config;
use crate::config::file::spelling;
use crate::desired;
use crate::model::cluster::Node;
use crate::model::facts::Facts;
use crate::model::ids::InstanceId;
use crate::model::image::ImageOrigin;
use crate::model::labels::Taint;
use crate::model::live::{Live, Machine};
use crate::model::plan::{Commit, Notice};
use crate::model::words;
use crate::model::work::Program;
use crate::model::workload::PodQuery;
use crate::plan::Options;
use crate::ports::{Clock, ClusterRead, Groups, Silent};
use crate::rollout::NodeIndex;
use crate::run::left_behind;
use crate::run::observe::each;
use crate::run::observed_state::{self, ObservedState};
use crate::run::sequence::{Run, Target, problems};
use crate::sim::{self, ClusterCopy, Sim};

/// Nodes outside our groups that a copy includes, as room for pods. Each costs a read.
const OTHER_NODES: usize = 200;

/// Where a simulation starts from.
pub enum World {
    /// What applying a config to an empty account gives; `None` for the empty account itself.
    Described {
        config: Option<Box<Config>>,
        name: String,
    },
    Copied(Box<Copy>),
}

pub struct Copy {
    facts: Facts,
    live: Live,
    machines: BTreeMap<InstanceId, Machine>,
    /// `None` when Kubernetes was out of reach.
    cluster: Option<ClusterCopy>,
}

impl World {
    /// Copies the session's observed state, and reads what else a rehearsal needs.
    pub async fn copy_of(session: &Session) -> Result<Self> {
        let ObservedState { facts, live, .. } = session.observed.clone();
        let instances = || live.groups.values().flat_map(|group| group.running());
        let machines = session.cloud.machines(&instances().map(|instance| instance.id.clone()).collect()).await?;
        let mut cluster = None;
        if let Some(kube) = &session.cluster {
            let all = kube.nodes().await?;
            let index = NodeIndex::new(&all);
            let ours: std::collections::BTreeSet<_> =
                instances().filter_map(|it| Some(&index.node(&it.id, &machines)?.name)).collect();
            let (mut nodes, others): (Vec<_>, Vec<_>) = all.iter().cloned().partition(|node| ours.contains(&node.name));
            nodes.extend(others.into_iter().take(OTHER_NODES));
            let pods = each(nodes.iter().map(|node| node.name.clone()), |name| async move {
                Ok(kube.pods(&PodQuery::OnNode(name)).await?.into_iter().map(Arc::unwrap_or_clone).collect())
            })
            .await?;
            cluster = Some(ClusterCopy::around(kube.as_ref(), nodes, pods).await?);
        }
        Ok(Self::Copied(Box::new(Copy { facts, live, machines, cluster })))
    }

    /// What a reader has to know about results from this world.
    fn caveat(&self) -> Option<Notice> {
        let message = match self {
            Self::Described { name, .. } => format!(
                "compared with {name}, not with the cloud: pools are taken to be at their minimum size, and looked-up ids are made up"
            ),
            Self::Copied(copy) if copy.cluster.is_none() => {
                "without Kubernetes, every node is taken to be Ready and to hold one small pod".to_owned()
            }
            Self::Copied(_) => return None,
        };
        Some(Notice::note(None, message))
    }

    /// A notice for newly pinned pools. Only the cloud knows their current image, which may already be the pinned one.
    fn first_pins(&self, program: &Program) -> Option<Notice> {
        let Self::Described { config: Some(base), name } = self else { return None };
        let had_ami = |pool: &str| base.file.worker.node_pools.iter().any(|it| it.name == pool && it.ami_id.is_some());
        let locked = program.plan.image_moves.iter().filter(|it| it.origin == ImageOrigin::Lock);
        let pools = locked.map(|it| it.pool.in_file()).filter(|pool| base.lock.get(pool).is_none() && !had_ami(pool));
        let pools =
            Some(words::some_of(pools.collect::<std::collections::BTreeSet<_>>())).filter(|pools| !pools.is_empty())?;
        let message = format!(
            "{name} pins no image for {pools}; nodes that already run the pinned one will not be replaced for it"
        );
        Some(Notice::note(None, message))
    }

    /// What a reader has to know about `program`, which was planned in this world.
    pub fn caveats(&self, config: &Config, program: &Program) -> Vec<Notice> {
        let orphans = match self {
            Self::Described { config: Some(base), .. } if left_behind::is_orphaned(base, [config]) => {
                left_behind::by_file(base)
            }
            Self::Described { .. } | Self::Copied(_) => Vec::new(),
        };
        orphans.into_iter().chain(self.first_pins(program)).chain(self.caveat()).collect()
    }

    /// Builds the world and plans `config` against it. It has to run [`in_virtual_time`].
    pub async fn open<'a>(
        &self,
        config: &'a Config,
        commit: Option<&'a Commit>,
        options: &Options,
        clock: Clock,
        settings: sim::Settings,
    ) -> Result<Run<Simulated<'a>>> {
        let sim = match self {
            Self::Described { config: base, .. } => described(base.as_deref(), config, clock, settings).await?,
            Self::Copied(copy) => copied(copy, clock, settings),
        };
        let options = Options { simulated: matches!(self, Self::Described { .. }), ..options.clone() };
        let unread = matches!(self, Self::Copied(copy) if copy.live.installed.is_none());
        Simulated { config, commit, shows_objects: !unread }.open(sim, &options, clock).await
    }
}

/// A file whose cloud and cluster are one simulator.
pub struct Simulated<'a> {
    config: &'a Config,
    commit: Option<&'a Commit>,
    shows_objects: bool,
}

impl Simulated<'_> {
    async fn open(self, sim: Sim, options: &Options, clock: Clock) -> Result<Run<Self>> {
        let run = Run::open(self, sim, options, clock).await?;
        teach_shapes(&run.cloud, run.target.config, &run.observed);
        Ok(run)
    }
}

impl Target for Simulated<'_> {
    type Cloud = Sim;
    type Cluster = Sim;

    fn config(&self) -> &Config {
        self.config
    }

    fn commit(&self) -> Option<&Commit> {
        self.commit
    }

    async fn connect(&self, cloud: &Sim, _: &ObservedState) -> std::result::Result<Sim, observed_state::Error> {
        Ok(cloud.clone())
    }

    fn shows_objects(&self) -> bool {
        self.shows_objects
    }

    fn shows_autoscaler(&self) -> bool {
        false
    }
}

async fn described(base: Option<&Config>, config: &Config, clock: Clock, settings: sim::Settings) -> Result<Sim> {
    let facts = desired::assumed_facts(config);
    let sim = Sim::new(clock, &facts, settings);
    if let Some(base) = base {
        sim.learn(&desired::assumed_facts(base));
        // The base is the past, which no timeout of its own may fail.
        sim.set_boot(Duration::ZERO);
        let options = Options { simulated: true, ..Options::default() };
        let mut run =
            Simulated { config: base, commit: None, shows_objects: true }.open(sim.clone(), &options, clock).await?;
        run.prepare(None).await?;
        let problems = problems(&execute::one(&mut run, &Silent, pin!(pending())).await?);
        if !problems.is_empty() {
            return Err(problems.into());
        }
        sim.settle();
        sim.set_boot(settings.boot);
        sim.add_sample_pods();
        sim.learn(&facts);
    }
    Ok(sim)
}

fn copied(copy: &Copy, clock: Clock, settings: sim::Settings) -> Sim {
    let sim = Sim::new(clock, &copy.facts, settings);
    sim.load(&copy.live);
    sim.load_machines(&copy.machines);
    if let Some(cluster) = &copy.cluster {
        sim.load_cluster(cluster);
    } else {
        let instances = copy.live.groups.values().flat_map(|group| group.running());
        let allocatable = ["cpu", "memory", "pods"].map(|name| (name.to_owned(), i64::MAX / 2));
        let like = Node { ready: true, allocatable: allocatable.into(), ..Node::default() };
        let nodes = instances
            .map(|it| Arc::new(Node { name: it.id.as_str().into(), instance: Some(it.id.clone()), ..like.clone() }));
        sim.load_cluster(&ClusterCopy::of_nodes(nodes.collect()));
        sim.add_sample_pods();
    }
    sim
}

/// The simulator does not read user data, so it is told which labels and taints each pool's nodes get.
pub fn teach_shapes(sim: &Sim, config: &Config, observed: &ObservedState) {
    let written: BTreeMap<_, _> = config.file.worker.node_pools.iter().map(|it| (it.name.as_str(), it)).collect();
    for (written, desired) in observed.pools.iter().filter_map(|it| Some((written.get(it.names.pool.in_file())?, it))) {
        let taints = written.lasting_taints().map(|it| Taint {
            key: it.key.clone(),
            value: it.value.clone(),
            effect: spelling(it.effect),
        });
        sim.shape(&desired.stamp.fingerprint, written.labels(), taints.collect());
    }
}

/// Runs `simulation` on a clock that starts at `start` and jumps over every wait.
pub fn in_virtual_time<T: Send>(
    start: Timestamp,
    simulation: impl AsyncFnOnce(Clock) -> Result<T> + Send,
) -> Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.map_err(|cause| Error::new(format!("could not start the simulation: {cause}")))?;
        runtime.block_on(async { simulation(Clock::starting_at(start)).await })
    };
    // A runtime cannot be started from inside another.
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The plan of `source` against `world`.
pub fn plan(source: &Source, world: &World, options: &Options) -> Result<(ObservedState, Program)> {
    plan_config(&source.config, source.commit.as_ref(), world, options)
}

/// What a plan of `config` has to say once `config` has been applied.
pub fn standing_notices(config: &Config, options: &Options) -> Vec<Notice> {
    let world = World::Described { config: Some(Box::new(config.clone())), name: String::new() };
    plan_config(config, None, &world, options).map(|(_, program)| program.plan.notices).unwrap_or_default()
}

fn plan_config(
    config: &Config,
    commit: Option<&Commit>,
    world: &World,
    options: &Options,
) -> Result<(ObservedState, Program)> {
    in_virtual_time(Timestamp::now(), async |clock| {
        let mut run = world.open(config, commit, options, clock, sim::Settings::default()).await?;
        run.read_nodes().await;
        let caveats = world.caveats(config, &run.program);
        run.program.plan.notices.extend(caveats);
        Ok((run.observed, run.program))
    })
}
