//! The outcome of an apply, as a comment on each pull request whose merge it applied.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::job::WorkflowJob;
use super::log::failure_text;
use super::trail::Trail;
use crate::config::Config;
use crate::desired;
use crate::github::Marker;
use crate::model::outcome::{Outcome, Report};
use crate::render::comment::{self, Page};
use crate::session::error::Result;

pub const NOT_APPLIED: &str = "Nothing was applied.";

/// Ends a comment whose work is not done, so that the run which finishes it knows to say so.
const UNFINISHED: &str = "\n<!-- unfinished -->";

const OVERTAKEN: &str = "This merge was overtaken, so the outcome is that of a later commit, which includes it.\n\n";

/// The search for unfinished comments ends after this many applied commits that have none. It runs every hour, and a
/// workflow's token has 1,000 requests an hour.
const MOST_SILENT: usize = 3;

/// What a pull request has been told before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Unfinished,
    Finished,
}

/// Starts a comment on the event's own merge, and on each other that changed the file and had not been applied. Carries
/// on the comments of earlier merges until their work is done.
pub async fn tell(job: &WorkflowJob<'_>, trail: &Trail<'_>, config: &Config, result: &Result<Report>) {
    let Some(head) = trail.commits.first().filter(|_| job.inputs.comment) else { return };
    let own = job.merged_pull(head).await;
    let is_push = job.event.name == "push";
    if job.inputs.options.only_grow {
        // The apply that follows a failed growth meets the same error, and reports it.
        let is_news = is_push && outcome(result) == Outcome::Applied;
        let ending = if outcome(result) == Outcome::Applied { trail.grown_after() } else { String::new() };
        if let Some(pull) = own {
            put(job, pull, Some(config), result, ("", &ending), is_news).await;
        }
        return;
    }
    let has_news = outcome(result) != Outcome::Unchanged;
    // Where the groups do not say what had been applied, only the file's last change is taken to be new.
    let mut takes_last = trail.applied.is_none() && result.is_ok();
    let (mut told, mut silent) = (BTreeMap::new(), 0);
    for (place, commit) in trail.commits.iter().enumerate() {
        let changes = trail.changes_file(place).await;
        if !changes && place != 0 && Some(place) != trail.applied {
            continue;
        }
        let is_new = changes && (std::mem::take(&mut takes_last) || trail.is_new(place));
        let is_news = has_news && (is_new || (is_push && place == 0));
        let before = match job.merged_pull(commit).await {
            None => Told::Nothing,
            // A rebase puts several commits of one pull request on the branch.
            Some(pull) if told.get(&pull).is_some_and(|was_news| *was_news || !is_news) => continue,
            Some(pull) => {
                told.insert(pull, is_news);
                let lead = if Some(pull) == own { "" } else { OVERTAKEN };
                let Some(before) = put(job, pull, Some(config), result, (lead, ""), is_news).await else { return };
                before
            }
        };
        if !trail.is_new(place) {
            silent += usize::from(before == Told::Nothing);
            if before == Told::Finished || silent == MOST_SILENT {
                break;
            }
        }
    }
    trail.catch_up().await;
}

/// For files that cannot be read, and so name no cluster. The merges before this one stay unapplied, and hear later.
pub async fn tell_of_files(job: &WorkflowJob<'_>, result: &Result<Report>) {
    if let Some(commit) = &job.event.sha
        && let Some(pull) = job.merged_pull(commit).await
    {
        put(job, pull, None, result, ("", ""), job.event.name == "push" && !job.inputs.options.only_grow).await;
    }
}

fn outcome(result: &Result<Report>) -> Outcome {
    result.as_ref().map_or(Outcome::Failed, |report| report.outcome)
}

/// Rewrites an unfinished comment, or starts one if `is_news`. `None` if the comments could not be read.
async fn put(
    job: &WorkflowJob<'_>,
    pull: u64,
    config: Option<&Config>,
    result: &Result<Report>,
    (lead, ending): (&str, &str),
    is_news: bool,
) -> Option<Told> {
    let purpose = if job.inputs.options.only_grow { "grow" } else { "apply" };
    let marker = config.map_or_else(|| Marker::new(purpose, []), |config| job.marker(purpose, config));
    let ending = if outcome(result) > Outcome::Applied { UNFINISHED } else { ending };
    let page = Page { limit: marker.room().saturating_sub(lead.len() + ending.len()), ..job.page(&marker) };
    let text = match result {
        Ok(report) => comment::report(report, page),
        Err(error) => failure_text(NOT_APPLIED, config.map(desired::scope).as_ref(), error, page),
    };
    let before = Cell::new(None);
    job.comment(pull, &marker, &format!("{lead}{text}{ending}"), |existing| {
        let told = match existing {
            None => Told::Nothing,
            Some(note) if note.body().trim_end().ends_with(UNFINISHED) => Told::Unfinished,
            Some(_) => Told::Finished,
        };
        before.set(Some(told));
        told == Told::Unfinished || (told == Told::Nothing && is_news)
    })
    .await;
    before.get()
}
