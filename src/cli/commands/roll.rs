//! `roll`: a rollout alone, and the means to pause, resume or abort one.

use std::collections::BTreeSet;

use crate::cli::context::{AccessArgs, ConfigArgs, RunArgs};
use crate::cli::error::{Error, Exit, Result};
use crate::cli::execute;
use crate::cli::session::{self, Session};
use crate::cli::ui::Ui;
use crate::model::ids::InstanceId;
use crate::model::live::Group;
use crate::model::plan::Notice;
use crate::model::write::{GroupWrite, Write};
use crate::model::{marks, words};
use crate::plan::{Options, Request};
use crate::ports::{CloudRead, CloudWrite, ClusterRead};
use crate::render::escape;
use crate::rollout::NodeIndex;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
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
    /// Try again a version whose canary failed, or that was aborted
    #[arg(long)]
    retry: bool,
    /// Have every run, now or later, finish the drains that it has begun and start no more
    #[arg(long, conflicts_with_all = ["all", "nodes", "skipped", "retry", "resume", "abort"])]
    pause: bool,
    /// Lift a pause, and go on
    #[arg(long)]
    resume: bool,
    /// Point the group back at its previous version; nodes that were already replaced stay
    #[arg(long, conflicts_with_all = ["all", "nodes", "skipped", "retry", "resume"])]
    abort: bool,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let deadline = args.run.deadline();
    let options = Options { pools_only: true, ..args.config.options() };
    let mut sessions = session::open_all(&args.config, &args.access, &options, ui).await?;
    // Before any mark is written, so that a mistyped name changes nothing.
    let (nodes, spared) =
        (instances(&args.nodes, &mut sessions).await?, instances(&args.skipped, &mut sessions).await?);
    if args.abort {
        sessions = under_way(sessions)?;
    }
    for session in &mut sessions {
        signal(args, session, ui).await?;
    }
    if args.pause {
        return Ok(Exit::Done);
    }
    for session in &mut sessions {
        session.options.request =
            Some(Request { all: args.all, nodes: nodes.clone(), spared: spared.clone(), retry: args.retry });
        session.program = session.plan()?;
        if session.program.plan.changes.is_empty() {
            let looked_at = session.survey.looked_at(&session.options);
            session.program.plan.notices.push(Notice::note(
                None,
                format!("{looked_at}, and none is to be replaced; --all or --node replaces current ones"),
            ));
        }
    }
    execute::all(sessions, None, args.run.yes, deadline, args.config.output, ui).await
}

/// Narrows the sessions to the pools that have a rollout to abort, so that no other pool starts one.
fn under_way(mut sessions: Vec<Session>) -> Result<Vec<Session>> {
    sessions.retain_mut(|session| {
        let rolling = session.survey.groups(&session.options).filter(|(_, group)| group.tag(marks::ROLLOUT).is_some());
        session.options.only = rolling.map(|(pool, _)| pool.clone()).collect();
        !session.options.only.is_empty()
    });
    if sessions.is_empty() {
        return Err(Error::with_hint("no rollout is under way", "`poolwright roll --pause` keeps one from starting"));
    }
    Ok(sessions)
}

/// Sets or lifts the mark that a running rollout looks for. It takes no Lease, since that run holds it.
async fn signal(args: &Args, session: &mut Session, ui: &Ui) -> Result<()> {
    let (verb, write): (_, fn(&Group) -> Option<GroupWrite>) = match args {
        Args { pause: true, .. } => {
            ("paused", |group| group.tag(marks::PAUSED).is_none().then(|| marks::put(marks::PAUSED, "true")))
        }
        Args { resume: true, .. } => {
            ("resumed", |group| group.tag(marks::PAUSED).map(|_| marks::remove(marks::PAUSED)))
        }
        Args { abort: true, .. } => ("aborted", |_| Some(marks::put(marks::PAUSED, marks::ABORT))),
        _ => return Ok(()),
    };
    let mut changed = BTreeSet::new();
    for (pool, group) in session.survey.groups(&session.options) {
        if let Some(write) = write(group) {
            session.cloud.write(&Write::Group(group.name.clone(), write)).await?;
            changed.insert(pool.clone());
        }
    }
    let which = if changed.is_empty() { "no pool needed it".to_owned() } else { words::some_of(&changed) };
    ui.status(&escape::line(&format!("{verb} in cluster {}: {which}", session.survey.scope.cluster)));
    if args.pause { Ok(()) } else { Ok(session.plan_again().await?) }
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
    let groups = || session.survey.all_groups(&session.options);
    let machines = session.cloud.machines(&groups().flat_map(|group| index.in_doubt(group)).collect()).await?;
    let is_named = |id: &&InstanceId| {
        id.as_str() == name || index.node(id, &machines).is_some_and(|node| node.name.as_str() == name)
    };
    Ok(groups().flat_map(Group::running).map(|instance| &instance.id).find(is_named).cloned())
}
