//! `roll`: a rollout alone, and the means to pause, resume or abort one.

use std::collections::BTreeSet;
use std::pin::pin;

use crate::cli::args::{ConfigArgs, Output, RunArgs};
use crate::cli::execute;
use crate::cli::progress::Lines;
use crate::cli::ui::Ui;
use crate::diagnostic::Diagnostic;
use crate::model::ids::InstanceId;
use crate::model::job::Job;
use crate::model::live::Group;
use crate::model::outcome::{Report, Status};
use crate::model::plan::Notice;
use crate::model::{marks, words};
use crate::plan::{Options, Request};
use crate::ports::{ClusterRead, ClusterWrite, Groups};
use crate::render::escape;
use crate::rollout::plan::brake::Brake;
use crate::rollout::{self, NodeIndex};
use crate::run::sequence::{NotRun, problems};
use crate::session::Session;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::stop::{self, Deadline};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    run: RunArgs,
    /// Replace every node, outdated or not
    #[arg(long, conflicts_with = "nodes")]
    all: bool,
    /// Replace only this node, by name or instance id; repeat it for several
    #[arg(long = "node", value_name = "NAME")]
    nodes: Vec<String>,
    /// Leave this node, by name or instance id; repeat it for several
    #[arg(long = "skip-node", value_name = "NAME")]
    skipped: Vec<String>,
    /// Try again a version that failed or was aborted, or a drain that cost a workload pods
    #[arg(long)]
    retry: bool,
    /// Wait for no window; with --node, replace it though the pool is paused
    #[arg(long)]
    now: bool,
    /// Have every run, now or later, finish the drains that it has begun and start no more
    #[arg(long, conflicts_with_all = ["all", "nodes", "skipped", "retry", "now", "resume", "abort"])]
    pause: bool,
    /// Lift a pause, and go on
    #[arg(long)]
    resume: bool,
    /// Point the group back at its previous version; nodes that were already replaced stay
    #[arg(long, conflicts_with_all = ["all", "nodes", "skipped", "retry", "now", "resume"])]
    abort: bool,
    /// Approve each canary that waits under approveAfterCanary, and go on
    #[arg(long, conflicts_with_all = ["all", "nodes", "retry", "pause", "abort"])]
    approve: bool,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let deadline = args.run.deadline();
    // A brake has to work whatever a plan would refuse.
    let options = Options { pools_only: true, only_read: true, ..args.config.options() };
    let mut sessions = execute::open(&args.config, &args.access, &options, args.run.yes && !args.pause, ui).await?;
    // Before any mark is written, so that a mistyped name changes nothing.
    let (nodes, spared) =
        (instances(&args.nodes, &mut sessions).await?, instances(&args.skipped, &mut sessions).await?);
    let brakes = [(args.pause, Brake::Pause), (args.resume, Brake::Resume), (args.abort, Brake::Abort)];
    if let Some((_, brake)) = brakes.into_iter().find(|(asked, _)| *asked) {
        sessions = signal(brake, sessions, ui).await?;
    }
    if args.pause {
        return Ok(Exit::Done);
    }
    let Args { all, retry, now, abort, resume, approve, .. } = *args;
    for session in &mut sessions {
        if retry {
            forget_failed_drains(session, ui).await?;
            session.forget_aborts().await?;
        }
        (session.options.only_read, session.options.approve_all) = (false, approve);
        session.options.request =
            Some(Request { all, nodes: nodes.clone(), spared: spared.clone(), retry, now, abort, resume });
        if resume || abort {
            session.plan_again().await?;
        } else {
            session.program = match session.plan() {
                Ok(program) => program,
                Err(error) => return Err(execute::notifier(args.run.yes, ui).refuse(session, error).await),
            };
        }
        if approve {
            // A discovered group's canary shows only on its nodes.
            session.read_nodes().await;
        }
        if session.program.plan.changes.is_empty() && !abort {
            let looked_at = session.observed.looked_at(&session.options);
            session.program.plan.notices.push(Notice::note(
                None,
                format!("{looked_at}, and none is to be replaced; --all or --node replaces current ones"),
            ));
        }
    }
    if abort {
        return finish_abort(sessions, deadline, args.config.output, ui).await;
    }
    if approve {
        // A later cluster with nothing to approve must not start its own rollout on this one's approval.
        sessions.retain(|it| it.program.work.iter().filter_map(|work| work.job.as_ref()).any(Job::is_approved));
        if sessions.is_empty() {
            let hint = "an approval is for a canary that has soaked, and is never given in advance; `poolwright status` \
                        shows where each rollout stands";
            return Err(Error::with_hint("no pool waits for approval of what this file asks for", hint));
        }
    }
    execute::all(sessions, None, args.run.yes, deadline, args.config.output, ui).await
}

/// Sets or lifts the marks in every cluster that can be reached. Gives the sessions that have something left to do.
async fn signal(brake: Brake, sessions: Vec<Session>, ui: &Ui) -> Result<Vec<Session>> {
    let verb = match brake {
        Brake::Pause => "paused",
        Brake::Resume => "resumed",
        Brake::Abort => "aborted",
    };
    let (mut left, mut problems) = (Vec::new(), Vec::new());
    for mut session in sessions {
        match session.brake(brake).await {
            Ok(pools) if pools.is_empty() && brake == Brake::Abort => {}
            Ok(pools) => {
                let which = if pools.is_empty() { "no pool needed it".to_owned() } else { words::some_of(&pools) };
                ui.status(&escape::line(&format!("{verb} in cluster {}: {which}", session.observed.scope.cluster)));
                left.push(session);
            }
            Err(error) => {
                let cluster = &session.observed.scope.cluster;
                problems.push(Diagnostic::error(format!(
                    "not every pool of cluster {cluster} could be {verb}; any other is"
                )));
                problems.extend(error.diagnostics());
            }
        }
    }
    match (problems.is_empty(), left.is_empty()) {
        (true, true) => {
            Err(Error::with_hint("no rollout is under way", "`poolwright roll --pause` keeps one from starting"))
        }
        (true, false) => Ok(left),
        (false, _) => Err(problems.into()),
    }
}

/// The groups are pointed back already. Their nodes are returned to service here, or by the run that holds the Lease.
async fn finish_abort(sessions: Vec<Session>, deadline: Deadline, output: Output, ui: &Ui) -> Result<Exit> {
    let (mut stop, mut exit) = (pin!(stop::listen(deadline)?), Exit::Done);
    let notifier = execute::notifier(true, ui);
    for mut session in sessions {
        let ran = match session.prepare(None).await {
            Ok(()) => notifier.apply(&notifier.about(&session), &mut session, &Lines::new(*ui), stop.as_mut()).await,
            Err(error) => Err(error.into()),
        };
        let left = |session: &Session, status: Status| {
            Report::new(session.program.plan.clone(), vec![status; session.program.plan.changes.len()])
        };
        let report = match ran {
            Ok(report) => report,
            Err(NotRun::LeaseHeld(holder)) => {
                left(&session, Status::Deferred { message: format!("the run {holder} is at work, and does this") })
            }
            Err(NotRun::Overtaken) => left(&session, Status::blocked("the cloud has changed; run this again")),
            Err(NotRun::Failed(error)) => {
                left(&session, Status::blocked(format!("nodes may be left out of service: {}", Error::from(error))))
            }
        };
        ui.result(&output.report(&report))?;
        ui.diagnostics(&problems(&report));
        exit = exit.max(report.outcome.into());
    }
    Ok(exit)
}

/// Lets the next `apply` try a shrink or a deletion again, which `roll` itself never does.
async fn forget_failed_drains(session: &mut Session, ui: &Ui) -> Result<()> {
    let (scope, options) = (&session.observed.scope, &session.options);
    let included = |group: &&Group| scope.pool_of(&group.plain_tags()).is_none_or(|pool| options.includes(&pool));
    let reduced = session.observed.live.groups.values().filter(|group| group.tag(marks::PROTECTED).is_some());
    let groups: BTreeSet<String> = reduced.filter(included).map(|group| group.name.to_string()).collect();
    if groups.is_empty() {
        return Ok(());
    }
    let cluster = session.cluster().await?;
    for node in cluster.nodes().await? {
        let included = rollout::marks::group(&node).is_some_and(|group| groups.contains(group));
        if let Some(patch) = rollout::marks::forget_failure(&node).filter(|_| included) {
            cluster.patch_node(&node.name, &patch).await?;
            ui.status(&escape::line(&format!("the next `poolwright apply` tries again to drain {}", node.name)));
        }
    }
    Ok(())
}

/// The instances that `names` stand for.
async fn instances(names: &[String], sessions: &mut [Session]) -> Result<BTreeSet<InstanceId>> {
    let mut found = BTreeSet::new();
    for name in names {
        let mut id = None;
        for session in sessions.iter_mut() {
            id = id.or(instance(name, session).await?);
        }
        found.insert(id.ok_or_else(|| {
            Error::with_hint(
                format!("no pool has a node or an instance named {name}"),
                "`poolwright status` lists them",
            )
        })?);
    }
    Ok(found)
}

async fn instance(name: &str, session: &mut Session) -> Result<Option<InstanceId>> {
    let nodes = session.cluster().await?.nodes().await?;
    let index = NodeIndex::new(&nodes);
    let groups = || session.observed.all_groups(&session.options);
    let machines = session.cloud.machines(&groups().flat_map(|group| index.in_doubt(group)).collect()).await?;
    let is_named = |id: &&InstanceId| {
        id.as_str() == name || index.node(id, &machines).is_some_and(|node| node.name.as_str() == name)
    };
    Ok(groups().flat_map(Group::running).map(|instance| &instance.id).find(is_named).cloned())
}
