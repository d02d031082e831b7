//! `status`: pools and their nodes.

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

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let options = Options { all_warm_instances: true, pools_only: true, only_read: true, ..args.config.options() };
    for mut session in sources::open_all(&args.config, &args.access, &options, ui).await? {
        let status = read(&mut session).await?;
        ui.result(&match args.config.output {
            Output::Text => render::status::text(&status),
            Output::Json => render::json(&status),
            Output::Markdown => render::status::markdown(&status),
        })?;
    }
    Ok(Exit::Done)
}

async fn read(session: &mut Session) -> Result<ClusterStatus> {
    let mut notices = Vec::new();
    match session.try_cluster().await {
        Ok(kube) => session.observed.nodes = Some(kube.nodes().await?),
        Err(why) => notices.push(format!("nodes are not shown: {why}")),
    }
    let live = &mut session.observed.live;
    let instances = live.groups.values().flat_map(|it| it.running()).chain(live.warm_instances.values().flatten());
    let ids = instances.map(|instance| instance.id.clone()).collect();
    live.machines = session.cloud.machines(&ids).await?;
    let observed = &session.observed;
    let index = NodeIndex::new(observed.nodes.as_deref().unwrap_or_default());
    let seen = status::Seen { live: &observed.live, index: &index };
    let (pools, leaving) = observed
        .with_inputs(None, &session.options, |inputs| (status::of_all(inputs, seen), status::of_leaving(inputs, seen)));
    Ok(ClusterStatus {
        format_version: FORMAT_VERSION,
        cluster: observed.scope.cluster.clone(),
        region: observed.scope.region.clone(),
        pools,
        leaving,
        notices,
    })
}
