//! `init`: a commented starter file, and the GitHub workflows that run it.

mod workflows;

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use serde_json::json;

pub use self::workflows::branch;
use crate::cli::ui::Ui;
use crate::config;
use crate::diagnostic::Diagnostic;
use crate::render::escape;
use crate::session::error::{Error, Exit, Result};

const STARTER: &str = include_str!("starter.yaml");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write; with --github, one that exists is kept
    #[arg(short, long, default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// The name of the EKS cluster [default: my-cluster]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// The cluster's AWS region [default: us-west-2]
    #[arg(long)]
    region: Option<String>,
    /// Also write the workflows that plan, apply and look for drift
    #[arg(long)]
    github: bool,
    /// The repository's default branch, which the workflows apply
    #[arg(long, value_name = "NAME", default_value = "main", requires = "github", value_parser = branch)]
    branch: String,
    /// Overwrite the file if it exists; with --github, overwrite only the workflows
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let name = escape::line(&args.file.display().to_string());
    let keeps_config = args.github && args.file.exists();
    if keeps_config && (args.cluster_name.is_some() || args.region.is_some()) {
        let message = format!("{name} already exists, and --github keeps it as it is");
        return Err(Error::with_hint(message, "leave out --cluster-name and --region"));
    }
    let mut files = if keeps_config { Vec::new() } else { vec![(args.file.clone(), starter(args)?)] };
    if args.github {
        files.extend(workflows::files(&args.file, &args.branch)?);
    }
    if let Some((path, _)) = files.iter().find(|(path, _)| !args.force && path.symlink_metadata().is_ok()) {
        let hint = if *path == args.file { "name another file with -f, or overwrite" } else { "overwrite" };
        return Err(Error::with_hint(format!("{} already exists", path.display()), format!("{hint} it with --force")));
    }
    for (path, text) in &files {
        write(path, text, *path != args.file)?;
        let next = if *path == args.file { " Put your subnet ids in it, then run `poolwright plan`." } else { "" };
        ui.result(&format!("Wrote {}.{next}", escape::line(&path.display().to_string())))?;
    }
    if args.github {
        ui.result(workflows::NEXT_STEPS)?;
    }
    Ok(Exit::Done)
}

fn write(path: &Path, text: &str, with_folder: bool) -> Result<()> {
    let folder = path.parent().filter(|_| with_folder);
    folder.map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)).map_err(|cause| {
        let message = format!("could not write {}: {cause}", path.display());
        Error::with_hint(message, "name a file in a folder that you can write")
    })
}

fn starter(args: &Args) -> Result<String> {
    // A JSON string is a YAML one too, so no flag can change the file's structure.
    let region = json!(args.region.as_deref().unwrap_or("us-west-2")).to_string();
    let cluster = json!(args.cluster_name.as_deref().unwrap_or("my-cluster")).to_string();
    let text = STARTER.replacen("{region}", &region, 1).replacen("{clusterName}", &cluster, 1);
    let loaded = config::load(&args.file.display().to_string(), text.as_bytes());
    if loaded.has_errors() {
        // The flags are at fault, and there is no file yet to point into.
        let unplaced = loaded.diagnostics.into_iter().map(|problem| Diagnostic { location: None, ..problem });
        return Err(unplaced.collect::<Vec<_>>().into());
    }
    Ok(text)
}
