//! `--against` and `--base`: what to compare a file with in place of the cloud.

use std::path::PathBuf;

use clap::ValueHint;

use crate::session::error::{Error, Result};
use crate::session::simulate::World;
use crate::session::source::{self, Files, Source};

/// What to compare with in place of the cloud.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(multiple = false)]
pub struct BaseArgs {
    /// Use the world that this config describes, in place of the cloud; needs no credentials
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub against: Option<PathBuf>,
    /// The same, with the config as it was at this git revision
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
}

impl BaseArgs {
    pub fn given(&self) -> bool {
        self.against.is_some() || self.base.is_some()
    }

    /// The world to compare `source` with, out of `files` in all.
    pub fn world(&self, source: &Source, files: usize) -> Result<World> {
        let (name, files) = match (&self.against, &self.base, &source.checkout) {
            (Some(_), _, _) if files > 1 => {
                return Err(Error::with_hint(
                    "--against names one file, and --file several",
                    "compare one at a time, or use --base",
                ));
            }
            (Some(path), _, _) => (path.display().to_string(), Some(Files::read(path)?)),
            (None, Some(revision), Some(checkout)) => {
                let mut files = Files::at(checkout, revision)?;
                for base in files.iter_mut().flat_map(|files| &mut files.chain.bases) {
                    base.name = format!("{revision}:{}", base.name);
                }
                (format!("{revision}:{}", source.path.display()), files)
            }
            (None, _, _) => {
                return Err(Error::with_hint(
                    format!("{} is not in a git repository", source.path.display()),
                    "use --against FILE",
                ));
            }
        };
        let config = files.map(|files| source::check(&name, &files)).transpose()?;
        Ok(World::Described { config: config.map(|(config, _)| Box::new(config)), name })
    }
}
