//! The branch's commits, and which of them no apply had reached before this run.
//!
//! GitHub drops a waiting run when a newer one queues, so that can be more than the event's own commits.

use std::path::Path;

use super::history::History;
use super::job::WorkflowJob;
use crate::config::Config;
use crate::config::lock::Lock;
use crate::git::Checkout;
use crate::github::Note;
use crate::model::history::{Applied, History as _};
use crate::session::source::Files;

/// `only-grow` records its commit on the groups too, over the record of the last whole apply. So its comment ends with
/// the commit that it found there, until an apply has caught up.
const GROWN_AFTER: &str = "\n<!-- grown after ";
const END: &str = " -->";

pub struct Trail<'a> {
    history: History<'a>,
    /// By first parents, from the commit that is checked out.
    pub commits: Vec<String>,
    /// The place in `commits` of the newest that had been applied. `None` if the groups do not tell.
    pub applied: Option<usize>,
    /// The comments of `only-grow` that wait for an apply, by pull request.
    grown: Vec<(u64, Note)>,
}

impl<'a> Trail<'a> {
    /// `records` are those that the cluster of the file at `path` had before the run.
    pub async fn read(job: &'a WorkflowJob<'a>, path: &Path, config: &Config, records: &[Applied]) -> Self {
        let checkout = Checkout::around(path).ok().flatten();
        let mut commits = checkout.as_ref().map(Checkout::first_parents).unwrap_or_default();
        if commits.is_empty() {
            commits.extend(job.event.sha.clone());
        }
        let is_shallow = checkout.as_ref().is_some_and(Checkout::is_shallow);
        let path = checkout.as_ref().map_or(path, Checkout::file).display().to_string();
        let mut trail = Self { history: History { job, checkout, path }, commits, applied: None, grown: Vec::new() };
        if records.is_empty() {
            return trail;
        }
        let is_recorded = |commit: &str| {
            records.iter().any(|it| it.id == commit || it.earlier.iter().any(|start| commit.starts_with(start)))
        };
        trail.applied = trail.find(is_shallow, is_recorded).await;
        while let Some(place) = trail.applied.filter(|_| !job.inputs.options.only_grow)
            && let Some(commit) = trail.commits.get(place)
            && let Some(pull) = job.merged_pull(commit).await
            && trail.grown.iter().all(|(seen, _)| *seen != pull)
            && let Ok(Some(note)) = job.repository.comment(pull, &job.marker("grow", config)).await
            && let Some(after) = split(note.body()).map(|(_, after)| after.to_owned())
            && let Some(earlier) = trail.find(is_shallow, |commit| commit == after).await
        {
            trail.applied = Some(earlier.max(place));
            trail.grown.push((pull, note));
        }
        trail
    }

    /// The place of the newest commit that `matches`. GitHub has what a shallow clone lacks.
    async fn find(&mut self, is_shallow: bool, matches: impl Fn(&str) -> bool) -> Option<usize> {
        let job = self.history.job;
        if is_shallow && job.inputs.comment && !self.commits.iter().any(|it| matches(it)) {
            let listed = job.repository.first_parents(self.commits.first()?).await;
            let log = |error: &_| job.log.text(&format!("Merges before this one were not looked for: {error}"));
            self.commits = listed.inspect_err(log).ok()?;
        }
        self.commits.iter().position(|it| matches(it))
    }

    pub fn is_new(&self, place: usize) -> bool {
        self.applied.is_some_and(|applied| place < applied)
    }

    /// The newest commit that had been applied, if this run brings later ones.
    pub fn since(&self) -> Option<&String> {
        self.commits.get(self.applied.filter(|place| *place > 0)?)
    }

    /// The same, if the run brings more than the commits of its own push.
    pub fn since_before_event(&self) -> Option<&String> {
        let is_new =
            |before: &String| self.commits.iter().position(|it| it == before).is_some_and(|at| self.is_new(at));
        self.since().filter(|_| self.history.job.event.before.as_ref().is_none_or(is_new))
    }

    /// Whether the commit at `place` changed the config, a base or the lock file. Only a new one is worth asking
    /// GitHub about.
    pub async fn changes_file(&self, place: usize) -> bool {
        let Some(commit) = self.commits.get(place) else { return false };
        let known = self.history.checkout.as_ref().and_then(|checkout| {
            let bases = Files::at(checkout, commit).ok().flatten().map(|files| files.chain.paths).unwrap_or_default();
            let own = [checkout.file().to_owned(), Lock::path_for(checkout.file())];
            own.iter().chain(&bases).try_fold(false, |so_far, path| Some(so_far || checkout.changes(commit, path)?))
        });
        match (known, self.commits.get(place + 1)) {
            (Some(changes), _) => changes,
            (None, Some(parent)) if self.is_new(place) => {
                self.history.file_at(commit).await.ok() != self.history.file_at(parent).await.ok()
            }
            (None, _) => false,
        }
    }

    /// What the comment of `only-grow` ends with.
    pub fn grown_after(&self) -> String {
        self.since().map(|commit| format!("{GROWN_AFTER}{commit}{END}")).unwrap_or_default()
    }

    /// Notes that an apply has reported on the merges that had only grown their pools.
    pub async fn catch_up(&self) {
        let job = self.history.job;
        for (pull, note) in &self.grown {
            if let Some((text, _)) = split(note.body())
                && let Err(error) = job.repository.put_comment(*pull, Some(note), text).await
            {
                job.could_not("comment on the pull request", "pull-requests", &error);
            }
        }
    }
}

/// The text of a comment of `only-grow`, and the commit that it ends with.
fn split(body: &str) -> Option<(&str, &str)> {
    body.trim_end().strip_suffix(END)?.rsplit_once(GROWN_AFTER)
}
