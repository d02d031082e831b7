//! `import`: a `cluster.yaml` from live groups, or from eksctl's or kube-aws's file.

mod cluster;
mod launches;

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;

use crate::aws::{self, Aws};
use crate::cli::ui::Ui;
use crate::diagnostic::Diagnostic;
use crate::import::live::Fleet;
use crate::import::{self, Imported};
use crate::model::discovery::{Search, TagTest};
use crate::ports::Select;
use crate::render::escape;
use crate::run::fleet;
use crate::session::error::{Error, Exit, Result};
use crate::session::{file, lock_file};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An eksctl ClusterConfig or a kube-aws file [default: read live groups]
    #[arg(value_name = "SOURCE", value_hint = ValueHint::FilePath)]
    source: Option<PathBuf>,
    /// The cluster whose live groups to read
    #[arg(long, value_name = "NAME", required_unless_present = "source", conflicts_with = "source")]
    cluster_name: Option<String>,
    /// The cluster's AWS region
    #[arg(long, required_unless_present = "source", conflicts_with = "source")]
    region: Option<String>,
    /// This group; repeat it for several [default: those tagged kubernetes.io/cluster/NAME]
    #[arg(long = "group", value_name = "NAME", conflicts_with = "source")]
    groups: Vec<String>,
    /// The groups with all of these tags; repeat it for several matches
    #[arg(long = "match", value_name = "asg:tag=KEY[=VALUE],...", value_parser = tag_match, conflicts_with = "source")]
    matches: Vec<TagMatch>,
    /// The AWS profile [default: the standard AWS_* variables and files]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The file to write, with a lock file of the running images beside it [default: standard output]
    #[arg(short, long, value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Overwrite the file and its lock file if they exist
    #[arg(long, requires = "file")]
    force: bool,
}

#[derive(Clone, Debug)]
struct TagMatch(Vec<TagTest>);

fn tag_match(text: &str) -> std::result::Result<TagMatch, String> {
    match text.parse::<Search>().map_err(|fault| fault.to_string())? {
        Search::Tags(tags) => Ok(TagMatch(tags)),
        Search::Name(_) | Search::Prefix { .. } => Err("only Auto Scaling groups can be imported".to_owned()),
    }
}

pub async fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let imported = match &args.source {
        Some(path) => from_file(path, args, ui).await?,
        None => from_groups(args).await?,
    };
    match &args.file {
        Some(path) => {
            let written = save(path, &imported, args.force)?;
            let names: Vec<_> = written.iter().map(|path| escape::line(&path.display().to_string())).collect();
            ui.result(&format!("Wrote {}.", names.join(" and ")))?;
        }
        None => ui.result(&imported.text)?,
    }
    for (title, lines) in
        [("Not carried over, or different now", &imported.notes), ("To fill in or correct", &imported.to_do)]
    {
        if !lines.is_empty() {
            ui.status(&format!("{title}:"));
            lines.iter().for_each(|line| ui.status(&format!("  - {}", escape::line(line))));
        }
    }
    Ok(if imported.to_do.is_empty() { Exit::Done } else { Exit::WorkLeft })
}

async fn from_file(path: &Path, args: &Args, ui: &Ui) -> Result<Imported> {
    let source = import::Source::read(&path.display().to_string(), &file::read(path)?)?;
    let running = cluster::look_up(&source, args.profile.as_ref()).await.unwrap_or_else(|why| {
        ui.status(&format!(
            "Going by the file alone, since the cluster could not be looked up: {}",
            escape::line(&why)
        ));
        None
    });
    Ok(import::from_source(source, running.as_ref())?)
}

async fn from_groups(args: &Args) -> Result<Imported> {
    let (Some(cluster), Some(region)) = (&args.cluster_name, &args.region) else {
        return Err(Error::with_hint("there is nothing to import", "name a file, or pass --cluster-name and --region"));
    };
    let mut selections: Vec<_> = args.matches.iter().map(|TagMatch(tags)| Select::Tagged(tags.clone())).collect();
    if !args.groups.is_empty() {
        selections.push(Select::Named(args.groups.iter().cloned().collect()));
    }
    if selections.is_empty() {
        selections.push(Select::Tagged(vec![(format!("kubernetes.io/cluster/{cluster}"), None)]));
    }
    let settings = aws::Settings { region: region.clone(), profile: args.profile.clone(), assume_role_arn: None };
    let aws = Aws::connect(&settings).await?;
    let mut fleet = fleet::read(&aws, cluster, region, &selections).await?;
    launches::complete(&aws, &mut fleet).await?;
    let missing = args.groups.iter().filter(|name| fleet.groups.iter().all(|it| it.group.name.as_str() != *name));
    let missing: Vec<_> = missing
        .map(|name| {
            Diagnostic::error(format!("there is no group {name} in {region}")).hint("check --group and --region")
        })
        .collect();
    if !missing.is_empty() {
        return Err(missing.into());
    }
    // Nothing lies beside a pipe or a terminal.
    let has_lock_file = args.file.as_ref().is_some_and(|path| path.is_file() || !path.exists());
    Ok(import::live::convert(&Fleet { has_lock_file, ..fleet })?)
}

/// Gives the files that it wrote. The lock comes first: without it, the config would ask for newer images.
fn save(path: &Path, imported: &Imported, force: bool) -> Result<Vec<PathBuf>> {
    let Some(text) = &imported.lock else {
        return write(path, &imported.text, force).map(|()| vec![path.to_owned()]);
    };
    let lock = lock_file::path_for(path);
    if let Some(taken) = [path, &lock].into_iter().find(|it| !force && it.symlink_metadata().is_ok()) {
        return Err(exists(taken));
    }
    let before = std::fs::read_to_string(&lock).ok();
    lock_file::write(&lock, text)?;
    write(path, &imported.text, force).inspect_err(|_| match &before {
        Some(text) => drop(lock_file::write(&lock, text)),
        None => drop(std::fs::remove_file(&lock)),
    })?;
    Ok(vec![path.to_owned(), lock])
}

fn exists(path: &Path) -> Error {
    Error::with_hint(
        format!("{} already exists", path.display()),
        "name another file with -f, or overwrite it with --force",
    )
}

fn write(path: &Path, text: &str, force: bool) -> Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).create_new(!force).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => exists(path),
        _ => Error::with_hint(
            format!("could not write {}: {cause}", path.display()),
            "name a file in a folder that you can write",
        ),
    })
}
