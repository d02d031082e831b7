//! Where the config comes from, and the loop that looks there for a new revision.

use std::convert::Infallible;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::args::Args;
use super::pace::{self, Pace};
use super::revision::Revision;
use super::telemetry::Telemetry;
use crate::git::remote::{Credentials, Mirror, Remote};
use crate::model::error_type::ErrorType;
use crate::model::words;
use crate::session::error::{Error, Result};

const READ_WITHIN: Duration = Duration::from_mins(5);

/// A hung read cannot be cancelled, only abandoned. At this many, the process needs a restart to free their threads.
const MOST_HUNG: usize = 4;

/// Files on disk have to stay the same for this long.
const SETTLE: Duration = Duration::from_secs(1);

/// Each fetch of something new adds a pack, and libgit2 never merges them.
const REVISIONS_PER_MIRROR: u32 = 200;

/// `None` while the origin cannot be read, since its last revision may have been reverted meanwhile.
pub type Newest = Option<Arc<Revision>>;

pub struct Origin<'a> {
    args: &'a Args,
    paths: Vec<PathBuf>,
    remote: Option<Remote>,
    mirror: Option<Mirror>,
    revisions: u32,
    hung: Vec<JoinHandle<Result<Revision>>>,
}

impl<'a> Origin<'a> {
    pub fn of(args: &'a Args) -> Result<Self> {
        let remote = args.repo.as_deref().map(|url| Remote::new(url, &args.branch)).transpose()?;
        let path = |path: &PathBuf| if remote.is_some() { in_repository(path) } else { Ok(path.clone()) };
        let paths = args.files.iter().map(path).collect::<Result<_>>()?;
        Ok(Self { args, paths, remote, mirror: None, revisions: 0, hung: Vec::new() })
    }

    pub async fn follow(mut self, publish: &watch::Sender<Newest>, telemetry: &Telemetry) -> Infallible {
        let mut pace = Pace::new(self.args.interval);
        loop {
            self.hung.retain(|read| !read.is_finished());
            if self.hung.len() >= MOST_HUNG {
                // Stop reporting to `health`, so that the liveness probe fails and the process is restarted.
                sleep(SETTLE).await;
                continue;
            }
            telemetry.health.expect_look_within(READ_WITHIN * 2);
            let known = publish.borrow().clone();
            let looked = self.look(known.as_deref()).await;
            let pause = pace::spread(pace.after_look(looked.is_ok()), fastrand::f64());
            match looked {
                Ok(None) => {}
                Ok(Some(revision)) => {
                    tracing::info!(revision = revision.id, "read a revision");
                    telemetry.health.config_was_read();
                    publish.send_replace(Some(Arc::new(revision)));
                }
                Err(error) => {
                    telemetry.metrics.report(&error.diagnostics, |_| ErrorType::Source);
                    publish.send_if_modified(|newest| newest.take().is_some());
                    // The fault may be the clone's own, and a new one costs only a fetch.
                    self.mirror = None;
                }
            }
            telemetry.health.expect_look_within(pause);
            sleep(pause).await;
        }
    }

    /// The newest revision, or `None` if that is still `known`.
    async fn look(&mut self, known: Option<&Revision>) -> Result<Option<Revision>> {
        let revision = self.read().await?;
        if known.is_some_and(|known| known.is(&revision)) {
            return Ok(None);
        }
        if self.remote.is_none() {
            sleep(SETTLE).await;
            if !self.read().await?.is(&revision) {
                return Err(Error::new("the files changed while they were read, and will be read again"));
            }
        }
        self.revisions += 1;
        if self.revisions >= REVISIONS_PER_MIRROR {
            (self.mirror, self.revisions) = (None, 0);
        }
        Ok(Some(revision))
    }

    async fn read(&mut self) -> Result<Revision> {
        let paths = self.paths.clone();
        let mut read = match self.remote.clone() {
            None => spawn_blocking(move || Revision::on_disk(&paths)),
            Some(remote) => {
                let mirror = self.mirror.take().map_or_else(Mirror::new, Ok)?;
                self.mirror = Some(mirror.clone());
                let (token_file, ssh_key) = (self.args.token_file.clone(), self.args.ssh_key.clone());
                spawn_blocking(move || {
                    let commit =
                        remote.fetch(&mirror, &Credentials { token: token(token_file.as_deref())?, ssh_key })?;
                    Revision::at(mirror, commit, &paths)
                })
            }
        };
        if let Ok(ended) = timeout(READ_WITHIN, &mut read).await {
            return ended.map_err(|cause| Error::new(format!("could not read the config: {cause}")))?;
        }
        self.hung.push(read);
        // The abandoned fetch may still write to the mirror, so use a new one.
        self.mirror = None;
        Err(Error::new(format!("gave up on reading the config after {}", words::span(READ_WITHIN.as_secs()))))
    }
}

fn in_repository(path: &Path) -> Result<PathBuf> {
    let parts = || path.components().filter(|part| *part != Component::CurDir);
    if parts().next().is_some() && parts().all(|part| matches!(part, Component::Normal(_))) {
        return Ok(parts().collect());
    }
    Err(Error::with_hint(
        format!("{} is not a path inside the repository", path.display()),
        "with --repo, give -f a path from the repository's top, such as clusters/prod.yaml",
    ))
}

/// Read each time, because a mounted Secret is replaced when its token is.
fn token(file: Option<&Path>) -> Result<Option<String>> {
    let text = match file {
        // The path is left out, in case the token was given in its place.
        Some(file) => std::fs::read_to_string(file).map_err(|cause| {
            Error::with_hint(format!("could not read the --token-file: {cause}"), "name a file that holds the token")
        })?,
        None => std::env::var("POOLWRIGHT_GIT_TOKEN").unwrap_or_default(),
    };
    Ok(Some(text.trim().to_owned()).filter(|token| !token.is_empty()))
}
