//! `config`: a file with its bases and `defaults` merged in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{ValueEnum, ValueHint};

use crate::cli::ui::{self, Ui};
use crate::config::{Config, printable};
use crate::diagnostic::Diagnostic;
use crate::session::error::{Exit, Result};
use crate::session::source::{self, Files};
use crate::{import, render};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The config file
    #[arg(short, long, default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Show your own boot text, which can hold secrets, also where the output is not YAML on a terminal
    #[arg(long)]
    pub show_user_data: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Yaml,
    Json,
}

pub fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let (name, files) = (args.file.display().to_string(), Files::read(&args.file)?);
    let (config, mut warnings) = source::check(&name, &files)?;
    let is_private = args.output == Format::Yaml && ui::is_private(&std::io::stdout());
    let merged = config.merged(args.show_user_data || is_private);
    if merged.hides_boot_text {
        let warning = Diagnostic::warning("boot text is hidden, so the result cannot be used as a config");
        warnings.push(warning.hint("pass --show-user-data to print it"));
    }
    warnings.extend(commands_from_elsewhere(&config, &args.file));
    ui.diagnostics(&warnings);
    ui.result(&match args.output {
        Format::Json => render::json(&merged.document).lines().map(printable).collect::<Vec<_>>().join("\n"),
        Format::Yaml => {
            let bases = files.chain.bases.iter().map(|base| base.name.as_str());
            let names = std::iter::once(name.as_str()).chain(bases).collect::<Vec<_>>().join(", over ");
            // The comment also keeps the blank lines at the end of a last script from being trimmed.
            format!("{}# From {}.", import::yaml::write(&merged.document)?, render::escape::line(&names))
        }
    })?;
    Ok(Exit::Done)
}

/// A check's command runs in the folder of the file that has it, and one document cannot say so.
fn commands_from_elsewhere(config: &Config, path: &Path) -> Vec<Diagnostic> {
    let folder = |file: &Path| Some(file.canonicalize().ok()?.parent()?.to_owned());
    let commands = config.checks().filter(|(_, check)| check.command.is_some());
    let places: BTreeSet<_> = commands.map(|(path, _)| config.locate(&format!("{path}.command"))).collect();
    let warning = Diagnostic::warning("this command runs in its base's folder, and is printed as it is written")
        .hint("to apply the printed file, keep it in that folder or change the command's paths");
    places
        .into_iter()
        .filter(|at| folder(Path::new(&at.file)) != folder(path))
        .map(|at| warning.clone().at(at))
        .collect()
}
