//! The GitHub Action, which is the command `github`. It plans a pull request, applies a merge, or looks for drift.

mod ancestry;
mod apply;
mod choice;
mod drift;
mod history;
mod inputs;
mod job;
mod log;
mod merges;
mod orphans;
mod outputs;
mod review;
mod trail;

use self::choice::Task;
use self::inputs::Inputs;
use self::job::{MergedPulls, WorkflowJob};
use self::log::Log;
use self::outputs::{Outputs, Verdict};
use crate::github::event::Event;
use crate::github::{self, Repository};
use crate::render::escape;
use crate::session::error::{Error, Exit, Result};
use crate::session::source;

pub async fn run() -> Result<Exit> {
    let event = Event::from_env()?;
    let log = Log::default();
    let mut outputs = Outputs::default();
    if let Err(error) = Box::pin(work(event, &log, &mut outputs)).await {
        log.failure("The job failed.", None, &error);
        outputs.conclude(Verdict::Failed, Exit::Error);
    }
    Ok(outputs.publish(&log))
}

async fn work(event: Event, log: &Log, outputs: &mut Outputs) -> Result<()> {
    let mut inputs = Inputs::from_env()?;
    let (_, bases) = source::read_all(&inputs.files);
    for base in &bases {
        log.text(&escape::line(&source::passed_over(base)));
    }
    inputs.files.retain(|path| !bases.contains(path));
    let repository = Repository::from_env(inputs.token.clone())?;
    let mut branch = inputs.branch.clone().or_else(|| event.default_branch.clone());
    if branch.is_none() && event.pull.is_none() {
        branch = Some(repository.default_branch().await.map_err(|error| {
            Error::with_hint(format!("could not learn the default branch: {error}"), "set the input `branch`")
        })?);
    }
    let branch = branch.unwrap_or_default();
    let task = choice::task(inputs.command, &event, &branch)?;
    choice::check_approval(&inputs.options, task, &event)?;
    let job = WorkflowJob { inputs, event, repository, log, merged: MergedPulls::default() };
    if let Err(error) = job.inputs.unmatched() {
        // The change may have deleted the last such file.
        orphans::of_missing_files(&job).await;
        return Err(error);
    }
    match task {
        Task::Plan => review::run(&job, outputs).await,
        Task::Apply => apply::run(&job, &branch, outputs).await,
        Task::Drift => drift::run(&job, &branch, outputs).await,
    }
}

impl From<github::Error> for Error {
    fn from(error: github::Error) -> Self {
        Self::new(error.message)
    }
}
