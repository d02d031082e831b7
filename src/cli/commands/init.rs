//! `init`: a commented starter file.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::ValueHint;
use serde_json::json;

use crate::cli::error::{Error, Exit, Result};
use crate::cli::ui::Ui;
use crate::config;
use crate::diagnostic::Diagnostic;
use crate::render::escape;

const STARTER: &str = include_str!("starter.yaml");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write
    #[arg(short, long, default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// The name of the EKS cluster
    #[arg(long, value_name = "NAME", default_value = "my-cluster")]
    cluster_name: String,
    /// The cluster's AWS region
    #[arg(long, default_value = "us-west-2")]
    region: String,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let name = args.file.display().to_string();
    let text = starter(args);
    let loaded = config::load(&name, text.as_bytes());
    if loaded.has_errors() {
        // The flags are at fault, and there is no file yet to point into.
        let unplaced = loaded.diagnostics.into_iter().map(|problem| Diagnostic { location: None, ..problem });
        return Err(unplaced.collect::<Vec<_>>().into());
    }
    let file = if args.force { File::create(&args.file) } else { File::create_new(&args.file) };
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::with_hint(
            format!("{name} already exists"),
            "name another file with -f, or overwrite it with --force",
        ),
        _ => Error::with_hint(format!("could not write {name}: {cause}"), "name a file in a folder that you can write"),
    })?;
    ui.result(&format!("Wrote {}. Put your subnet ids in it, then run `poolwright plan`.", escape::line(&name)))?;
    Ok(Exit::Done)
}

/// A JSON string is a YAML one too, so no flag can change the file's structure.
fn starter(args: &Args) -> String {
    STARTER.replacen("{region}", &json!(args.region).to_string(), 1).replacen(
        "{clusterName}",
        &json!(args.cluster_name).to_string(),
        1,
    )
}
