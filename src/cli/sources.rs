//! Reading the files that a command names, with their warnings on the terminal.

use std::path::{Path, PathBuf};

use futures::future::try_join_all;

use super::args::FileArgs;
use super::ui::Ui;
use crate::plan::Options;
use crate::render::escape;
use crate::session::access::AccessArgs;
use crate::session::error::Result;
use crate::session::source::{self, Files, Source};
use crate::session::{Session, check_pools, open};

impl Source {
    pub fn load(path: &Path, ui: &Ui) -> Result<Self> {
        Self::from_files(path, &Files::read(path)?, ui)
    }

    fn from_files(path: &Path, files: &Files, ui: &Ui) -> Result<Self> {
        let (source, warnings) = Self::of(path, files)?;
        ui.diagnostics(&warnings);
        Ok(source)
    }

    /// Every file, or the problems of them all: none is acted on while another is broken.
    pub fn load_all(paths: &[PathBuf], ui: &Ui) -> Result<Vec<Self>> {
        let (read, bases) = source::read_all(paths);
        for base in bases {
            ui.status(&escape::line(&source::passed_over(&base)));
        }
        Self::gather(read, |(path, files), others| Self::from_files(&path, &files?, ui)?.apart_from(others))
    }
}

/// A session for each file, in the order given.
pub async fn open_all(config: &FileArgs, access: &AccessArgs, options: &Options, ui: &Ui) -> Result<Vec<Session>> {
    let sources = Source::load_all(&config.files, ui)?;
    let sessions = try_join_all(sources.into_iter().map(|source| open(source, access, options))).await?;
    check_pools(options, sessions.iter().flat_map(|session| session.observed.pool_names()))?;
    Ok(sessions)
}
