//! `scale`: other sizes than the file's, for a while.

use std::time::Duration;

use clap::ArgGroup;

use crate::cli::args::{FileArgs, RunArgs};
use crate::cli::ui::Ui;
use crate::cli::{execute, sources};
use crate::plan::{Options, Scale};
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::stop;

/// As for a size in the file.
const MOST_NODES: i64 = 100_000;

/// What is meant to last longer belongs in the file.
const LONGEST: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("sizes").required(true).multiple(true))]
pub struct Args {
    /// The pool, by its name in the file
    pool: String,
    /// The fewest nodes; AWS launches any that are missing at once [default: as it is]
    #[arg(long, value_name = "N", group = "sizes", value_parser = clap::value_parser!(u32).range(..=MOST_NODES))]
    min: Option<u32>,
    /// The most nodes [default: as it is, or --min if that is higher]
    #[arg(long, value_name = "N", group = "sizes", value_parser = clap::value_parser!(u32).range(..=MOST_NODES))]
    max: Option<u32>,
    /// How long every run respects these sizes, unless a commit changes the pool's own
    #[arg(long = "for", value_name = "DURATION", default_value = "4h", value_parser = lasts)]
    lasts: Duration,
    /// Go back to the file's sizes now
    #[arg(long, group = "sizes", conflicts_with_all = ["min", "max", "lasts"])]
    clear: bool,
    #[command(flatten)]
    pub file: FileArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    run: RunArgs,
}

fn lasts(text: &str) -> std::result::Result<Duration, String> {
    let lasts = stop::parse_duration(text)?;
    if lasts > LONGEST { Err("write at most 720h, or put the sizes in the file".to_owned()) } else { Ok(lasts) }
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let Args { min, max, lasts, .. } = *args;
    if let Some((min, max)) = min.zip(max).filter(|(min, max)| min > max) {
        return Err(Error::with_hint(format!("--min {min} is above --max {max}"), "raise --max, or leave it out"));
    }
    let deadline = args.run.deadline();
    let scale = Some(if args.clear { Scale::Clear } else { Scale::Set { min, max, lasts } });
    let options = Options { only: [args.pool.as_str().into()].into(), scale, ..Options::default() };
    let mut sessions = sources::open_all(&args.file, &args.access, &options, ui).await?;
    sessions.retain(|session| session.observed.pools.iter().any(|pool| options.includes(&pool.names.pool)));
    let [session] = sessions.as_mut_slice() else {
        return Err(match sessions.len() {
            0 => Error::with_hint(
                format!("{} is not a pool of the file", args.pool),
                "resize a discovered group with its own tool",
            ),
            _ => Error::with_hint(format!("several files have a pool {}", args.pool), "name one of them with -f"),
        });
    };
    // An incident may be that the API server is down, and only a drain needs it.
    if session.program.needs_lease() && session.try_cluster().await.is_err() {
        session.options.skip_rollout = true;
        session.program = session.plan()?;
    }
    let removes_nodes = session.program.plan.summary.nodes_removed > 0;
    execute::all(sessions, None, args.run.yes || !removes_nodes, deadline, args.file.output, ui).await
}
