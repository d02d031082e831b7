//! `plan`: the dry run.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use futures::executor::block_on;
use futures::future::join_all;

use crate::cli::args::{ConfigArgs, ScopeArgs};
use crate::cli::base::BaseArgs;
use crate::cli::sources;
use crate::cli::ui::Ui;
use crate::model::plan::Plan;
use crate::model::plan::checks::CheckChange;
use crate::plan::{Options, checks};
use crate::render::{self, View};
use crate::run::observed_state::ObservedState;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::simulate::World;
use crate::session::source::Source;
use crate::session::source::bases::AtCommit;
use crate::session::{self, Session, scripts, simulate};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// Exit with 2 if there are changes
    #[arg(long)]
    exit_code: bool,
    /// Also write the plan as JSON, for `apply --plan`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    save: Option<PathBuf>,
    #[command(flatten)]
    base: BaseArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let options = args.scope.options(&args.config);
    let plans = if args.base.given() { offline(args, &options, ui)? } else { live(args, &options, ui).await? };
    if let Some(path) = &args.save {
        let saved = |plan: &Plan| if args.config.show_user_data { plan.clone() } else { plan.clone().concealed() };
        let text: String = plans.iter().map(|plan| render::json(&saved(plan)) + "\n").collect();
        write_privately(path, &text).map_err(|cause| {
            Error::with_hint(
                format!("could not write {}: {cause}", path.display()),
                "give --save a path that you can write",
            )
        })?;
    }
    for plan in &plans {
        ui.result(&args.config.output.plan(plan, View::Plan))?;
    }
    let differs = plans.iter().any(|plan| !plan.changes.is_empty());
    Ok(if args.exit_code && differs { Exit::Differences } else { Exit::Done })
}

/// For this user alone, whatever mode a file of that name had. It may be a pipe or a device, which keeps its own.
fn write_privately(path: &Path, text: &str) -> std::io::Result<()> {
    const MODE: u32 = 0o600;
    let mut file = File::options().write(true).create(true).truncate(true).mode(MODE).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(MODE))?;
    }
    file.write_all(text.as_bytes())
}

async fn live(args: &Args, options: &Options, ui: &Ui) -> Result<Vec<Plan>> {
    let mut sessions = sources::open_all(&args.config, &args.access, options, ui).await?;
    join_all(sessions.iter_mut().map(Session::forecast)).await;
    Ok(sessions.into_iter().map(|session| session.program.plan).collect())
}

fn offline(args: &Args, options: &Options, ui: &Ui) -> Result<Vec<Plan>> {
    let sources = Source::load_all(&args.config.files, ui)?;
    let planned = sources.iter().map(|source| {
        let world = args.base.world(source, sources.len())?;
        let (observed, mut program) = simulate::plan(source, &world, options)?;
        program.plan.check_changes = check_changes(source, &world, args.base.base.as_deref(), options);
        Ok((observed, program))
    });
    let (surveys, programs): (Vec<_>, Vec<_>) = planned.collect::<Result<_>>()?;
    session::check_pools(options, surveys.iter().flat_map(ObservedState::pool_names))?;
    Ok(programs.into_iter().map(|program| program.plan).collect())
}

/// `revision` is that of `--base`.
fn check_changes(source: &Source, world: &World, revision: Option<&str>, options: &Options) -> Vec<CheckChange> {
    let World::Described { config: base, name: base_name } = world else { return Vec::new() };
    let sides = match source.checkout.as_ref().zip(revision) {
        None => [base.as_deref().map(scripts::on_disk), Some(scripts::on_disk(&source.config))],
        Some((checkout, revision)) => {
            let path_of = |name: &str| match name == base_name {
                true => checkout.file().to_owned(),
                false => name.strip_prefix(&format!("{revision}:")).unwrap_or(name).into(),
            };
            let tree = AtCommit { checkout, revision };
            [
                base.as_deref().map(|base| block_on(scripts::in_tree(base, &tree, path_of))),
                Some(scripts::tracked(source)),
            ]
        }
    };
    let [before, after] = sides.map(|side| scripts::chosen(side.unwrap_or_default(), options));
    checks::changes(&before, &after)
}
