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
    let (nodes, notices) = match session.try_cluster().await {
        Ok(kube) => (kube.nodes().await?, Vec::new()),
        Err(why) => (Vec::new(), vec![format!("nodes are not shown: {why}")]),
    };
    session.observed.nodes = Some(nodes.clone());
    let observed = &session.observed;
    let instances = observed
        .live
        .groups
        .values()
        .flat_map(|group| group.running())
        .chain(observed.live.warm_instances.values().flatten());
    let machines = session.cloud.machines(&instances.map(|instance| instance.id.clone()).collect()).await?;
    let index = NodeIndex::new(&nodes);
    let seen = status::Seen { live: &observed.live, machines: &machines, index: &index };
    Ok(ClusterStatus {
        format_version: FORMAT_VERSION,
        cluster: observed.scope.cluster.clone(),
        region: observed.scope.region.clone(),
        pools: observed.with_inputs(None, &session.options, |inputs| status::of_all(inputs, seen)),
        notices,
    })
}
