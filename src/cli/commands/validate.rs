//! `validate`: every problem of each file, without credentials or a network.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use serde::Serialize;
use serde_json::json;

use crate::cli::args::{ConfigArgs, Output};
use crate::cli::ui::Ui;
use crate::diagnostic::{self, Diagnostic, Severity};
use crate::model::words;
use crate::render::escape;
use crate::session::error::{Error, Exit, Result};
use crate::session::source::{self, Files, Read};
use crate::session::{self, file};
use crate::{config, desired};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub config: ConfigArgs,
    /// A JSON Schema, in JSON or YAML, that the resolved config must meet; repeat it for several
    #[arg(long = "policy", value_name = "FILE", value_hint = ValueHint::FilePath)]
    policies: Vec<PathBuf>,
}

/// What was found in one file.
#[derive(Serialize)]
struct Report {
    file: String,
    valid: bool,
    pools: Vec<String>,
    /// How many `discover` entries it has.
    discover: usize,
    diagnostics: Vec<Diagnostic>,
}

pub fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let policies = args.policies.iter().map(|path| Ok((path.display().to_string(), file::read(path)?)));
    let policies = policies.collect::<Result<Vec<_>>>()?;
    let clusters = clusters(&args.config.files, ui);
    let mut reports: Vec<_> = clusters.into_iter().map(|(path, files)| examine(&path, files, &policies)).collect();
    let valid = reports.iter().all(|report| report.valid);
    // A broken file may hold the pool that was asked for.
    if valid {
        select(&mut reports, &args.config)?;
    }
    if args.config.output != Output::Text {
        reports
            .iter_mut()
            .for_each(|it| it.diagnostics = diagnostic::shown(&it.diagnostics, args.config.show_user_data));
    }
    match args.config.output {
        Output::Json => ui.result(&format!("{:#}", json!({"formatVersion": 1, "valid": valid, "files": reports})))?,
        Output::Markdown => ui.result(&reports.iter().map(markdown).collect::<Vec<_>>().join("\n"))?,
        Output::Text => {
            for report in &reports {
                ui.diagnostics(&report.diagnostics);
                let line = format!("{} {}", escape::line(&report.file), verdict(report));
                if report.valid { ui.result(&line)? } else { ui.status(&format!("\n{line}")) }
            }
        }
    }
    Ok(if valid { Exit::Done } else { Exit::Error })
}

/// The files to check. A base means something only under the files that extend it, so those stand in for it.
fn clusters(paths: &[PathBuf], ui: &Ui) -> Vec<Read> {
    let (read, mut bases) = source::read_all(paths);
    let mut seen: BTreeSet<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut clusters = Vec::new();
    for (path, files) in read {
        // A file whose own chain is broken, as in a cycle, reports that itself.
        let may_be_base = files.as_ref().is_ok_and(|files| files.chain.fault.is_none() && files.is_partial());
        let extenders = if may_be_base { source::extenders(&path) } else { Vec::new() };
        if extenders.is_empty() {
            clusters.push((path, files));
            continue;
        }
        let (more, _) = source::read_all(&extenders);
        clusters.extend(more.into_iter().filter(|(path, _)| path.canonicalize().is_ok_and(|it| seen.insert(it))));
        bases.push(path);
    }
    for base in bases {
        ui.status(&escape::line(&source::passed_over(&base)));
    }
    clusters
}

fn examine(path: &Path, files: Result<Files>, policies: &[(String, Vec<u8>)]) -> Report {
    let file = path.display().to_string();
    let mut loaded = match files {
        Ok(files) => files.load(&file),
        Err(Error { diagnostics }) => {
            return Report { file, valid: false, pools: Vec::new(), discover: 0, diagnostics };
        }
    };
    loaded.check(desired::check);
    loaded.check(desired::warnings);
    for (name, bytes) in policies {
        loaded.check(|config| config::check_policy(config, name, bytes));
    }
    let pools = loaded.config.iter().flat_map(|config| &config.file.worker.node_pools);
    let pools = pools.map(|pool| pool.name.clone()).collect();
    let discover = loaded.config.as_ref().map_or(0, |config| config.file.discover.len());
    Report { file, valid: !loaded.has_errors(), pools, discover, diagnostics: loaded.diagnostics }
}

/// `--pool` narrows the report but not the check, since `plan` refuses a file with an error anywhere.
fn select(reports: &mut [Report], config: &ConfigArgs) -> Result<()> {
    let known = reports.iter().flat_map(|report| &report.pools);
    session::check_pools(&config.options(), known.map(|name| name.as_str().into()))?;
    let wanted = &config.pools;
    for report in reports {
        report.pools.retain(|name| wanted.is_empty() || wanted.contains(name));
    }
    Ok(())
}

fn verdict(report: &Report) -> String {
    let count = |severity| report.diagnostics.iter().filter(|problem| problem.severity == severity).count();
    let warnings = match count(Severity::Warning) {
        0 => String::new(),
        warnings => format!(", {}", words::count(warnings, "warning")),
    };
    let (pools, rules) = (words::count(report.pools.len(), "pool"), words::count(report.discover, "discovery rule"));
    match (report.pools.len(), report.discover) {
        _ if !report.valid => format!("has {}{warnings}", words::count(count(Severity::Error), "error")),
        (_, 0) => format!("is valid: {pools}{warnings}"),
        (0, _) => format!("is valid: {rules}{warnings}"),
        _ => format!("is valid: {pools}, {rules}{warnings}"),
    }
}

fn markdown(report: &Report) -> String {
    let mut text = format!("### {} {}\n", escape::code(&report.file), verdict(report));
    if !report.diagnostics.is_empty() {
        text.push_str("\n| severity | where | problem | hint |\n|---|---|---|---|\n");
    }
    for Diagnostic { severity, message, location, hint, .. } in &report.diagnostics {
        let place = location.as_ref().map(|location| match location.line {
            0 => escape::code(&location.file),
            line => escape::code(&format!("{}:{line}", location.file)),
        });
        let (message, hint) = (escape::prose(message), escape::prose(hint.as_deref().unwrap_or_default()));
        let severity = config::file::spelling(severity);
        text.push_str(&format!("| {severity} | {} | {message} | {hint} |\n", place.unwrap_or_default()));
    }
    text
}
