//! `status --watch`: reads the pools again and again, until their rollouts have ended.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::course::{Course, GIVE_UP_AFTER};
use super::screen::{self, Picture, Screen};
use super::{Args, describe, open, read_nodes};
use crate::cli::args::Output;
use crate::cli::ui::Ui;
use crate::model::live::Group;
use crate::model::status::{ClusterStatus, LeaseStatus, Standing};
use crate::model::words;
use crate::ports::{ClusterRead, Groups, Select};
use crate::rollout::NodeIndex;
use crate::session::Session;
use crate::session::error::{Error, Exit, Result};
use crate::session::stop::{self, Deadline};

/// In between, only the groups are read, unless their settings or marks have changed.
const ALL_EVERY: Duration = Duration::from_secs(60);
const READ_WITHIN: Duration = Duration::from_secs(60);
/// How far the clock of the run that holds the Lease may be from ours.
const SKEW_SECONDS: i64 = 60;

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    if args.config.output == Output::Markdown {
        return Err(Error::with_hint("--watch does not print Markdown", "use `-o text` or `-o json`"));
    }
    let stop = stop::listen(Deadline::after(args.timeout))?;
    let mut course = Course::new(args.interval);
    let reason = tokio::select! {
        biased;
        reason = stop => reason,
        () = screen::reader_gone() => return Ok(Exit::Done),
        exit = follow(args, ui, &mut course) => return exit,
    };
    ui.status(&format!("Stopped watching: {reason}. A run that is at work goes on."));
    Ok(if course.standing == Some(Standing::Settled) { Exit::Done } else { Exit::WorkLeft })
}

async fn follow(args: &Args, ui: &Ui, course: &mut Course) -> Result<Exit> {
    let mut watched = Vec::from_iter(open(args, ui).await?.into_iter().map(Watched::new));
    let (mut screen, mut pictures) = (Screen::new(args.config.output), Vec::new());
    for cluster in &mut watched {
        pictures.push(Picture { status: cluster.status().await?, trouble: None });
    }
    loop {
        match screen.show(&pictures) {
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => return Ok(Exit::Done),
            shown => shown.map_err(|cause| Error::new(format!("could not write to standard output: {cause}")))?,
        }
        if let Some(trouble) = pictures.iter().find_map(|it| it.trouble.as_ref()) {
            if course.gives_up(Instant::now().into_std()) {
                let message = format!("gave up after {}: {trouble}", words::span(GIVE_UP_AFTER.as_secs()));
                return Err(Error::with_hint(message, "check your credentials and your network, and watch again"));
            }
        } else {
            let standing = Standing::of(pictures.iter().flat_map(|it| it.status.all_pools()).map(|pool| pool.phase));
            let is_at_work = |it: &Picture| it.status.lease.as_ref().is_some_and(|lease| lease.holder.is_some());
            let run_goes_on = args.config.pools.is_empty() && pictures.iter().any(is_at_work);
            if course.has_ended(standing) && !args.forever && !run_goes_on {
                let (last_word, exit) = match standing {
                    Standing::Stopped => {
                        ("A rollout has stopped. Change the file, or run `poolwright roll --retry`.", Exit::WorkLeft)
                    }
                    _ => ("No node is left to replace or remove.", Exit::Done),
                };
                ui.status(last_word);
                return Ok(exit);
            }
        }
        sleep(course.pause).await;
        for (picture, read) in pictures.iter_mut().zip(join_all(watched.iter_mut().map(Watched::again)).await) {
            match read {
                Ok(status) => *picture = Picture { status, trouble: None },
                Err(why) => picture.trouble = Some(format!("the last read failed: {why}")),
            }
        }
    }
}

struct Watched {
    session: Session,
    read_in_full: Instant,
}

impl Watched {
    fn new(session: Session) -> Self {
        Self { session, read_in_full: Instant::now() }
    }

    async fn again(&mut self) -> std::result::Result<ClusterStatus, String> {
        let read = async {
            self.read_groups().await?;
            self.status().await
        };
        let late = |_| format!("no answer came within {}", words::span(READ_WITHIN.as_secs()));
        timeout(READ_WITHIN, read).await.map_err(late)?.map_err(|error| error.to_string())
    }

    async fn read_groups(&mut self) -> Result<()> {
        let session = &mut self.session;
        if self.read_in_full.elapsed() < ALL_EVERY {
            let known = &session.observed.live.groups;
            let declared = session.observed.pools.iter().map(|pool| &pool.names.group);
            let names = known.keys().chain(declared).map(ToString::to_string).collect();
            let groups = session.cloud.groups(&Select::Named(names)).await?;
            let is_as_known = |group: &Group| known.get(&group.name).is_some_and(|old| only_members_differ(old, group));
            if groups.len() == known.len() && groups.iter().all(is_as_known) {
                session.observed.live.groups = groups.into_iter().map(|group| (group.name.clone(), group)).collect();
                return Ok(());
            }
        } else if session.cluster.is_none() {
            // The status says that nodes are not shown, for as long as this fails.
            _ = timeout(READ_WITHIN / 4, session.cluster()).await;
        }
        session.plan_again().await?;
        self.read_in_full = Instant::now();
        Ok(())
    }

    async fn status(&mut self) -> Result<ClusterStatus> {
        let session = &mut self.session;
        let notices = read_nodes(session).await?;
        let observed = &mut session.observed;
        let index = NodeIndex::new(observed.nodes.as_deref().unwrap_or_default());
        let (groups, machines) = (observed.live.groups.values(), &observed.live.machines);
        let wanted: BTreeSet<_> = groups
            .flat_map(Group::running)
            .filter(|it| {
                machines
                    .get(&it.id)
                    .is_none_or(|known| known.private_ip.is_none() && index.node(&it.id, machines).is_none())
            })
            .map(|instance| instance.id.clone())
            .collect();
        if !wanted.is_empty() {
            observed.live.machines.extend(session.cloud.machines(&wanted).await?);
        }
        let (status, now) = (describe(session, notices), session.clock.now());
        let Some(cluster) = &session.cluster else { return Ok(status) };
        // A user who may not read the Lease can still follow the nodes.
        let lease = cluster.lease(&session.observed.scope.lease_name()).await.ok().map(|lease| {
            let lasts = i64::from(lease.seconds) + SKEW_SECONDS;
            let is_renewed = lease.renewed.is_some_and(|at| now.duration_since(at).as_secs() <= lasts);
            LeaseStatus { holder: lease.holder.filter(|holder| !holder.is_empty() && is_renewed) }
        });
        Ok(ClusterStatus { lease, ..status })
    }
}

/// Whether all else that was read along with `old` still holds for `new`.
fn only_members_differ(old: &Group, new: &Group) -> bool {
    let is_known = |launch: &Option<_>| *launch == old.launch || old.instances.iter().any(|it| it.launch == *launch);
    (&old.tags, &old.launch, &old.spec) == (&new.tags, &new.launch, &new.spec)
        && new.instances.iter().all(|instance| is_known(&instance.launch))
}
