//! What a pull request or a merge leaves behind, by deleting a file or making it describe something else.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::history::History;
use super::job::WorkflowJob;
use crate::config::Config;
use crate::desired;
use crate::diagnostic::Diagnostic;
use crate::git::Checkout;
use crate::model::plan::Notice;
use crate::render::{comment, phrases};
use crate::run::left_behind;
use crate::session::error::Result;
use crate::session::source::{self, Files, Source};

/// For a job that cannot go on because a file is not there. The others still say what is not left behind.
pub async fn of_missing_files(job: &WorkflowJob<'_>) {
    let present = job.inputs.files.iter().filter_map(|path| Some((path, Files::read(path).ok()?)));
    let now: Result<Vec<_>> = present.map(|(path, files)| Ok(Source::of(path, &files)?.0.config)).collect();
    if let Ok(now) = now {
        report(job, &now, None).await;
    }
}

/// Names each resource that the event's commits leave without a file. `now` has the files that are left.
/// `since` is the commit that was last applied, if merges whose runs were dropped have followed it.
pub async fn report(job: &WorkflowJob<'_>, now: &[Config], since: Option<&String>) {
    let event = &job.event;
    let (base, head) = event.pull.as_ref().map_or((&event.before, &event.sha), |pull| (&pull.base, &pull.head));
    let (Some(base), Some(head), false) = (since.or(base.as_ref()), head, job.inputs.options.only_grow) else { return };
    let before = match files_before(job, base, head).await {
        Ok(before) => before,
        Err(error) => return job.log.text(&format!("Deleted files were not looked for: {error}")),
    };
    let mut orphans = Vec::new();
    for (source, commit) in before.values().filter(|(source, _)| left_behind::is_orphaned(&source.config, now)) {
        orphans.push((&source.config, commit, resources(job, source).await));
    }
    // An earlier commit of a pull request may have left behind what one of these files describes again.
    for (config, commit, notices) in orphans.into_iter().chain(now.iter().map(|config| (config, head, Vec::new()))) {
        let scope = desired::scope(config);
        job.log.diagnostics(&Vec::from_iter(notices.iter().map(|it| Diagnostic::warning(phrases::notice(it)))));
        let marker = job.marker(if job.event.pull.is_some() { "left-by-plan" } else { "left-by-apply" }, config);
        if !notices.is_empty() {
            job.log.summary(&comment::left_behind(&scope, &notices, job.summary_page()));
        }
        let pull = match &event.pull {
            Some(pull) => Some(pull.number),
            None if notices.is_empty() => None,
            None => job.merged_pull(commit).await,
        };
        if let Some(pull) = pull {
            let text = comment::left_behind(&scope, &notices, job.page(&marker));
            job.comment(pull, &marker, &text, |existing| existing.is_some() || !notices.is_empty()).await;
        }
    }
}

/// The job's files as they were at `base`, of those that have changed since, themselves or in a base, or are gone.
/// Each has the commit that changed it last.
async fn files_before(job: &WorkflowJob<'_>, base: &str, head: &str) -> Result<BTreeMap<PathBuf, (Source, String)>> {
    let mut here = Checkout::around(Path::new("."))?;
    let folder = here.as_ref().map(|checkout| checkout.file().to_owned()).unwrap_or_default();
    let mut changed = match here.as_ref().and_then(|checkout| checkout.changed_files(base, head)) {
        Some(changed) => changed,
        None => job.repository.changed_files(base, head).await?,
    };
    let through_base = job.inputs.files.iter().filter_map(|path| {
        let is_changed = |base: &PathBuf| changed.iter().any(|it| Path::new(it) == base);
        Files::read(path).ok()?.chain.paths.iter().any(is_changed).then_some(())?;
        let checkout = Checkout::around(path).ok().flatten();
        Some(checkout.as_ref().map_or(path.as_path(), Checkout::file).display().to_string())
    });
    let through_base: Vec<_> = through_base.filter(|inside| !changed.contains(inside)).collect();
    changed.extend(through_base);
    let mut sources = BTreeMap::new();
    for inside in changed {
        let Some(path) = job.inputs.name_for(&folder, Path::new(&inside)) else { continue };
        let checkout = here.map(|checkout| checkout.for_file(Path::new(&inside)));
        let history = History { job, checkout, path: inside };
        let files = history.file_at(base).await?;
        here = history.checkout;
        let Some(files) = files else { continue };
        // A file with errors may never have been applied, and says nothing that can be trusted.
        if let Ok((config, _)) = source::check(&path.display().to_string(), &files) {
            let commit = here.as_ref().and_then(|it| it.last_change(&files.chain.paths));
            let commit = commit.unwrap_or_else(|| head.to_owned());
            sources.insert(path.clone(), (Source { path, config, checkout: None, commit: None }, commit));
        }
    }
    Ok(sources)
}

async fn resources(job: &WorkflowJob<'_>, source: &Source) -> Vec<Notice> {
    let outside = job.event.pull.as_ref().is_some_and(|pull| pull.outside);
    let live = async { left_behind::observe(&job.connect(source).await?, &desired::scope(&source.config)).await };
    let live = if outside { None } else { live.await.ok() };
    live.unwrap_or_else(|| left_behind::by_file(&source.config))
}
