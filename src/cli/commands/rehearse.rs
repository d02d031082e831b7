//! `rehearse`: the real engine on a simulated copy, in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::cli::args::{ConfigArgs, Output, ScopeArgs};
use crate::cli::base::BaseArgs;
use crate::cli::sources;
use crate::cli::ui::Ui;
use crate::diagnostic::Diagnostic;
use crate::model::ids::PoolName;
use crate::model::rehearsal::{Moment, NodeTimeline, PoolTimeline, Rehearsal, Simulation};
use crate::plan::Options;
use crate::ports::{Event, Progress};
use crate::session::access::AccessArgs;
use crate::session::error::{Exit, Result};
use crate::session::simulate::{self, World};
use crate::session::source::Source;
use crate::session::stop::parse_duration;
use crate::session::{self, execute};
use crate::{render, sim};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    base: BaseArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    /// How long a node takes from its launch to being Ready
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = parse_duration)]
    boot: Duration,
    /// How long an evicted pod takes to stop, and its successor to be Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    drain: Duration,
    /// When the run starts, for pools with windows, such as 2027-01-04T22:00:00+01:00 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let options = args.scope.options(&args.config);
    let mut worlds = Vec::new();
    if args.base.given() {
        for source in Source::load_all(&args.config.files, ui)? {
            worlds.push((args.base.world(&source, args.config.files.len())?, source));
        }
    } else {
        for mut session in sources::open_all(&args.config, &args.access, &options, ui).await? {
            ui.diagnostics(session.try_cluster().await.err().map(Diagnostic::warning).as_slice());
            worlds.push((World::copy_of(&session).await?, session.target.source));
        }
    }
    let rehearsed = worlds.iter().map(|(world, source)| rehearse(args, world, source, &options));
    let (known, rehearsals): (Vec<_>, Vec<_>) = rehearsed.collect::<Result<_>>()?;
    session::check_pools(&options, known.into_iter().flatten())?;
    for rehearsal in &rehearsals {
        ui.result(&match args.config.output {
            Output::Text => render::rehearsal::text(rehearsal),
            Output::Json => render::json(rehearsal),
            Output::Markdown => render::rehearsal::markdown(rehearsal),
        })?;
    }
    Ok(rehearsals.iter().map(|rehearsal| rehearsal.report.outcome.into()).max().unwrap_or(Exit::Done))
}

/// Gives the names of the world's pools too.
fn rehearse(args: &Args, world: &World, source: &Source, options: &Options) -> Result<(Vec<PoolName>, Rehearsal)> {
    let settings = sim::Settings { boot: args.boot, drain: args.drain, ..sim::Settings::default() };
    let (config, commit) = (&source.config, source.commit.as_ref());
    simulate::in_virtual_time(args.at.unwrap_or_else(Timestamp::now), async |clock| {
        let mut run = world.open(config, commit, options, clock, settings).await?;
        run.prepare(None).await?;
        let (sim, program, known) = (run.cloud.clone(), run.program.clone(), run.observed.pool_names());
        sim.reset_lowest();
        let jobs = || program.work.iter().filter_map(|work| work.job.as_ref());
        let mut of_pool: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        jobs().for_each(|job| _ = of_pool.entry(&job.pool).or_default().insert(job.group.clone()));
        of_pool.values().filter(|groups| groups.len() > 1).for_each(|groups| sim.count_as_one(groups));
        let groups: BTreeMap<_, _> =
            jobs().map(|job| (&job.pool, (&job.group, sim.lowest_ready(&job.group)))).collect();

        let recorder = Recorder { started: Instant::now(), pools: Mutex::default() };
        let mut report = execute::one(&mut run, &recorder, pin!(pending())).await?;
        report.plan.notices.extend(world.caveats(config, &program));
        let pools = recorder.pools.into_inner().unwrap_or_default().into_iter().filter_map(|(pool, nodes)| {
            let (group, at_start) = groups.get(&pool)?;
            Some(PoolTimeline {
                ready_at_start: at_start.unwrap_or(0),
                lowest_ready: sim.lowest_ready(group).unwrap_or(0),
                pool,
                nodes,
            })
        });
        let simulation = Simulation {
            boot_seconds: args.boot.as_secs(),
            drain_seconds: args.drain.as_secs(),
            seconds: recorder.started.elapsed().as_secs(),
            pools: pools.collect(),
        };
        Ok((known.into_iter().collect(), Rehearsal { report, simulation }))
    })
}

/// Keeps each node's milestones, with pools and nodes in the order in which they first had one.
struct Recorder {
    started: Instant,
    pools: Mutex<Vec<(PoolName, Vec<NodeTimeline>)>>,
}

impl Progress for Recorder {
    fn event(&self, event: Event<'_>) {
        let (Event::Node(pool, node, milestone), Ok(mut pools)) = (event, self.pools.lock()) else { return };
        if !pools.iter().any(|(known, _)| known == pool) {
            pools.push((pool.clone(), Vec::new()));
        }
        let Some((_, nodes)) = pools.iter_mut().find(|(known, _)| known == pool) else { return };
        let moment = Moment { second: self.started.elapsed().as_secs(), milestone };
        match nodes.iter_mut().find(|known| known.node == node) {
            Some(known) => known.events.push(moment),
            None => nodes.push(NodeTimeline { node: node.to_owned(), events: vec![moment] }),
        }
    }
}
