//! `pin`: the published images, or another cluster's, written to the lock file.

mod other;

use futures::future::try_join_all;

use self::other::Other;
use crate::aws::Aws;
use crate::cli::args::{ConfigArgs, Output};
use crate::cli::ui::Ui;
use crate::config::lock::Lock;
use crate::diagnostic::Diagnostic;
use crate::image::observe;
use crate::image::pin::{self, Pinning};
use crate::image::promote::Promotion;
use crate::model::image::Pins;
use crate::render;
use crate::run::resolve::{Purpose, resolve};
use crate::session::clouds::Clouds;
use crate::session::error::{Error, Exit, Result};
use crate::session::source::Source;
use crate::session::{self, lock_file};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    /// The AWS profile [default: the standard AWS_* variables and files]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Write nothing, and exit with 2 if the lock file would change
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    promotion: other::Args,
    /// Take the newest images, though the cluster's are promoted from another
    #[arg(long, conflicts_with_all = ["from", "soaked", "no_soak", "from_profile", "from_role_arn", "allow_older"])]
    newest: bool,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let sources = Source::load_all(&args.config.files, ui)?;
    refuse_shared_lock(&sources)?;
    let names = sources.iter().flat_map(|Source { config, .. }| {
        let locked = config.lock.entries().map(|(entry, _)| &entry.pool);
        config.file.worker.node_pools.iter().map(|pool| &pool.name).chain(locked)
    });
    session::check_pools(&args.config.options(), names.map(|name| name.as_str().into()))?;

    // Every look-up comes before the first write.
    let pinnings = try_join_all(sources.iter().map(|source| look_up(source, args, ui))).await?;
    let mut exit = Exit::Done;
    for (source, Pinning { entries, pools }) in sources.iter().zip(pinnings) {
        let path = lock_file::path_for(&source.path);
        let changed = pools.iter().any(|pin| pin.state.is_change());
        let waits = Vec::from_iter(pools.iter().filter_map(|pin| {
            Some(Diagnostic::warning(format!("pool {} has to wait: {}", pin.pool, pin.unsoaked.as_ref()?.message)))
        }));
        ui.diagnostics(&waits);
        let written = changed && !args.check && waits.is_empty();
        if written {
            lock_file::write(&path, &Lock::text(&entries))?;
        } else if changed {
            exit = exit.max(if waits.is_empty() { Exit::Differences } else { Exit::WorkLeft });
        }
        let pins = Pins { format_version: FORMAT_VERSION, file: path.display().to_string(), changed, written, pools };
        ui.result(&match args.config.output {
            Output::Text => render::pins::text(&pins),
            Output::Json => render::json(&pins),
            Output::Markdown => render::pins::markdown(&pins),
        })?;
    }
    Ok(exit)
}

async fn look_up(source: &Source, args: &Args, ui: &Ui) -> Result<Pinning> {
    let (config, only) = (&source.config, &args.config.pools);
    let other = if args.newest { None } else { Other::of(source, &args.promotion, args.profile.as_deref(), ui)? };
    if other.is_none() && !args.newest {
        pin::refuse_promoted(config, only)?;
    }
    let cloud =
        Clouds::without_gce(&source.config.file, Aws::connect(&session::settings(source, args.profile.as_deref())))
            .await?;
    let mut facts = resolve(&cloud, config, Purpose::Other).await?;
    let Some(other) = other else { return Ok(pin::pin(config, &facts, only)?) };

    let mut promotion = Promotion::new(config, &facts, &other.source.config, only)?;
    promotion.allow_older = args.promotion.allow_older;
    observe::releases(&cloud, config, &mut facts, &mut promotion).await?;
    let mut pinning = pin::promote(config, &facts, only, &promotion)?;
    ui.diagnostics(&promotion.warnings);
    other.check_soak(&promotion, &mut pinning.pools).await?;
    Ok(pinning)
}

/// `prod.yaml` and `prod.json` would overwrite each other's entries.
fn refuse_shared_lock(sources: &[Source]) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    match sources.iter().map(|source| lock_file::path_for(&source.path)).find(|path| !seen.insert(path.clone())) {
        None => Ok(()),
        Some(path) => Err(Error::with_hint(
            format!("two of the files would share the lock file {}", path.display()),
            "give them names that differ before the extension",
        )),
    }
}
