//! `init`: a commented starter file, and the GitHub workflows that run it.

mod cluster;
mod secrets;
mod workflows;

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use serde_json::json;

use self::secrets::Secrets;
use self::workflows::Workflows;
pub use self::workflows::branch;
use crate::aws::{Aws, Settings};
use crate::cli::ui::Ui;
use crate::config;
use crate::diagnostic::Diagnostic;
use crate::render::escape;
use crate::session::error::{Error, Exit, Result};
use crate::session::source::Source;

const STARTER: &str = include_str!("starter.yaml");
const REGION: &str = "us-west-2";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write; with --github, one that exists is kept, and several are applied in the order given
    #[arg(short, long = "file", value_name = "FILE", default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// The name of the EKS cluster, whose account, version and subnets are filled in if there are credentials [default: my-cluster]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// The cluster's AWS region [default: that of your AWS settings if the cluster is found there, else us-west-2]
    #[arg(long)]
    region: Option<String>,
    /// The AWS profile to look the cluster up with [default: the standard AWS_* variables and files]
    #[arg(long, value_name = "NAME", requires = "cluster_name")]
    profile: Option<String>,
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

impl Args {
    /// The one that may have to be written.
    fn file(&self) -> &Path {
        self.files.first().map_or(Path::new(""), PathBuf::as_path)
    }
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    if args.files.len() > 1 {
        if !args.github {
            return Err(Error::with_hint("`init` writes one config file", "name one, or add --github for workflows"));
        }
        if let Some(missing) = args.files.iter().find(|file| !file.exists()) {
            let hint = format!("write it first, as with `poolwright init -f {}`", missing.display());
            return Err(Error::with_hint(format!("{} does not exist", missing.display()), hint));
        }
    }
    let file = args.file();
    let name = escape::line(&file.display().to_string());
    let keeps_config = args.github && file.exists();
    if keeps_config && (args.cluster_name.is_some() || args.region.is_some()) {
        let message = format!("{name} already exists, and --github keeps it as it is");
        return Err(Error::with_hint(message, "leave out --cluster-name and --region"));
    }
    let example = starter(args, args.region.as_deref().unwrap_or(REGION), cluster::EXAMPLE)?;
    let mut files = if keeps_config { Vec::new() } else { vec![(file.to_owned(), example)] };
    let clusters = if keeps_config { clusters(&args.files, ui)? } else { vec![(file.to_owned(), Secrets::default())] };
    let workflows = args.github.then(|| Workflows::new(clusters)).transpose()?;
    files.extend(workflows.iter().flat_map(|workflows| workflows.files(&args.branch)));
    if let Some((path, _)) = files.iter().find(|(path, _)| !args.force && path.symlink_metadata().is_ok()) {
        let hint = if path == file { "name another file with -f, or overwrite" } else { "overwrite" };
        return Err(Error::with_hint(format!("{} already exists", path.display()), format!("{hint} it with --force")));
    }
    let filled_in = filled_in(args, ui).await?;
    for (path, text) in &files {
        let (text, next) = match &filled_in {
            _ if path != file => (text, ""),
            Some(text) => (text, " It has the cluster's account, version and subnets. Next, run `poolwright plan`."),
            None => (text, " Put your subnet ids in it, then run `poolwright plan`."),
        };
        write(path, text, path != file)?;
        ui.result(&format!("Wrote {}.{next}", escape::line(&path.display().to_string())))?;
    }
    if let Some(workflows) = workflows {
        ui.result(&workflows.next_steps())?;
    }
    Ok(Exit::Done)
}

/// Each file that is more than a base, with its secrets. A file that is alone may be a draft yet, so its
/// errors hold nothing up.
fn clusters(files: &[PathBuf], ui: &Ui) -> Result<Vec<(PathBuf, Secrets)>> {
    match Source::load_all(files, ui) {
        Ok(sources) => sources.iter().map(|it| Ok((it.path.clone(), Secrets::of(&it.config)?))).collect(),
        Err(error) if files.len() > 1 => Err(error),
        Err(_) => {
            let warning = Diagnostic::warning("the file has errors, so the workflows pass it no secrets");
            ui.diagnostics(&[warning.hint("once `poolwright validate` passes, run this again with --force")]);
            Ok(files.iter().map(|file| (file.clone(), Secrets::default())).collect())
        }
    }
}

fn write(path: &Path, text: &str, with_folder: bool) -> Result<()> {
    let folder = path.parent().filter(|_| with_folder);
    folder.map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)).map_err(|cause| {
        let message = format!("could not write {}: {cause}", path.display());
        Error::with_hint(message, "name a file in a folder that you can write")
    })
}

/// The starter file for the cluster that `--cluster-name` names, if it can be looked up.
async fn filled_in(args: &Args, ui: &Ui) -> Result<Option<String>> {
    let Some(name) = &args.cluster_name else { return Ok(None) };
    let region = match &args.region {
        Some(region) => region.clone(),
        None => Aws::configured_region(args.profile.as_deref()).await.unwrap_or_else(|| REGION.to_owned()),
    };
    let settings = Settings { region, profile: args.profile.clone(), assume_role_arn: None };
    match cluster::look_up(name, &settings).await {
        Ok(cluster) => starter(args, &settings.region, &cluster).map(Some),
        Err(why) => {
            let message = format!("cluster {name} was not looked up: {why}");
            if args.profile.is_some() {
                return Err(Error::with_hint(message, "check --profile and --region, or leave --profile out"));
            }
            let hint = "to fill in its account and subnets, run this again with credentials, --region and --force";
            ui.diagnostics(&[Diagnostic::notice(message).hint(hint)]);
            Ok(None)
        }
    }
}

fn starter(args: &Args, region: &str, cluster: &str) -> Result<String> {
    // A JSON string is a YAML one too, so no flag can change the file's structure.
    let name = json!(args.cluster_name.as_deref().unwrap_or("my-cluster")).to_string();
    let text = STARTER.replacen("{cluster}", cluster, 1).replacen("{region}", &json!(region).to_string(), 1);
    let text = text.replacen("{clusterName}", &name, 1);
    let loaded = config::load(&args.file().display().to_string(), text.as_bytes());
    if loaded.has_errors() {
        // The flags are at fault, and there is no file yet to point into.
        let unplaced = loaded.diagnostics.into_iter().map(|problem| Diagnostic { location: None, ..problem });
        return Err(unplaced.collect::<Vec<_>>().into());
    }
    Ok(text)
}
