//! `export`: the pools as a CloudFormation template.

use std::path::PathBuf;

use clap::ValueHint;

use crate::cli::ui::Ui;
use crate::diagnostic::Diagnostic;
use crate::plan::Options;
use crate::run::observed_state::ObservedState;
use crate::session::error::{Error, Exit, Result};
use crate::session::source::Source;
use crate::{aws, export, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The config file
    #[arg(short, long, default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Only this pool; repeat it for several
    #[arg(long = "pool", value_name = "NAME")]
    pools: Vec<String>,
    /// The AWS profile [default: the standard AWS_* variables and files]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let source = Source::load(&args.file, ui)?;
    let options = Options { only: args.pools.iter().map(|name| name.as_str().into()).collect(), ..Options::default() };
    let file = &source.config.file;
    session::check_pools(&options, file.worker.node_pools.iter().map(|pool| pool.name.as_str().into()))?;
    if file.worker.node_pools.is_empty() {
        return Err(Error::with_hint("the file has no pools to export", "discovered groups are not exported"));
    }
    let cloud = aws::Aws::connect(&session::settings(&source, args.profile.as_deref())).await?;
    // The live groups are read too, since a pool keeps the image that it was last given.
    let observed = ObservedState::take(&cloud, &source.config, &options, jiff::Timestamp::now()).await?;
    let pools: Vec<_> = observed.pools.iter().filter(|pool| options.includes(&pool.names.pool)).collect();
    let mut exported = export::template(&observed.scope, &pools)?;
    if file.addons.cluster_autoscaler.enabled && file.addons.cluster_autoscaler.deploy {
        exported.warnings.push(Diagnostic::warning("cluster-autoscaler's deployment and own role are not exported"));
    }
    ui.diagnostics(&exported.warnings);
    ui.result(&exported.text)?;
    Ok(Exit::Done)
}
