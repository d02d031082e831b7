//! `status`: pools and their nodes.

mod course;
mod screen;
mod watch;

use std::time::Duration;

use crate::cli::args::{ConfigArgs, Output};
use crate::cli::sources;
use crate::cli::ui::Ui;
use crate::model::status::ClusterStatus;
use crate::plan::{Options, status};
use crate::ports::{ClusterRead, Groups};
use crate::render;
use crate::rollout::NodeIndex;
use crate::session::Session;
use crate::session::access::AccessArgs;
use crate::session::error::{Exit, Result};
use crate::session::stop::parse_duration;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// Follow the rollouts until they end; exits with 3 if one has stopped
    #[arg(short, long)]
    watch: bool,
    /// With --watch: go on when no rollout is left
    #[arg(long, requires = "watch")]
    forever: bool,
    /// With --watch: the pause between two reads
    #[arg(long, requires = "watch", value_name = "DURATION", default_value = "5s", value_parser = parse_interval)]
    interval: Duration,
    /// With --watch: stop after this long, such as 45m, and exit with 3 if work is left
    #[arg(long, requires = "watch", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

fn parse_interval(text: &str) -> std::result::Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
    Some(parse_duration(text)?).filter(|it| allowed.contains(it)).ok_or_else(|| "give from 1s to 1h".to_owned())
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    if args.watch {
        return watch::run(args, ui).await;
    }
    for mut session in open(args, ui).await? {
        let status = read(&mut session).await?;
        ui.result(&match args.config.output {
            Output::Text => render::status::text(&status),
            Output::Json => render::json(&status),
            Output::Markdown => render::status::markdown(&status),
        })?;
    }
    Ok(Exit::Done)
}

async fn open(args: &Args, ui: &Ui) -> Result<Vec<Session>> {
    let options = Options { all_warm_instances: true, pools_only: true, only_read: true, ..args.config.options() };
    sources::open_all(&args.config, &args.access, &options, ui).await
}

/// Gives the notices on what could not be read.
async fn read_nodes(session: &mut Session) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    match session.try_cluster().await {
        Ok(kube) => session.observed.nodes = Some(kube.nodes().await?),
        Err(why) => notices.push(format!("nodes are not shown: {why}")),
    }
    Ok(notices)
}

async fn read(session: &mut Session) -> Result<ClusterStatus> {
    let notices = read_nodes(session).await?;
    let live = &mut session.observed.live;
    let instances = live.groups.values().flat_map(|it| it.running()).chain(live.warm_instances.values().flatten());
    let ids = instances.map(|instance| instance.id.clone()).collect();
    live.machines = session.cloud.machines(&ids).await?;
    Ok(describe(session, notices))
}

fn describe(session: &Session, notices: Vec<String>) -> ClusterStatus {
    let observed = &session.observed;
    let index = NodeIndex::new(observed.nodes.as_deref().unwrap_or_default());
    let seen = status::Seen { live: &observed.live, index: &index, has_nodes: observed.nodes.is_some() };
    let (pools, leaving) = observed
        .with_inputs(None, &session.options, |inputs| (status::of_all(inputs, seen), status::of_leaving(inputs, seen)));
    ClusterStatus {
        format_version: FORMAT_VERSION,
        cluster: observed.scope.cluster.clone(),
        region: observed.scope.region.clone(),
        pools,
        leaving,
        notices,
        lease: None,
    }
}
