//! The plan task: what merging a pull request would do, as a comment for each cluster.

use std::path::Path;

use futures::future::join_all;

use super::history::{self, Versions};
use super::job::{self, WorkflowJob};
use super::log::failure_text;
use super::orphans;
use super::outputs::{Outputs, Verdict};
use crate::config::Config;
use crate::model::plan::{Change, Notice, Plan};
use crate::render::View;
use crate::render::comment::{self, Split};
use crate::run::observed_state::ObservedState;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::simulate::{self, World};
use crate::session::source::{self, Files, Source};
use crate::session::{self, Session};
use crate::{desired, ports};

const FAILED: &str = "The newest commit could not be planned.";

/// The file on the base branch.
enum Base {
    /// The pull request leaves it as it is.
    Same,
    Changed(Box<Config>),
    /// It is new, or this is no pull request.
    Absent,
    Unknown(Error),
}

struct Review {
    observed: ObservedState,
    plan: Plan,
    split: Split,
}

pub async fn run(job: &WorkflowJob<'_>, outputs: &mut Outputs) -> Result<()> {
    let (mut sources, mut bases, mut is_known) = (Vec::new(), Vec::new(), true);
    for path in &job.inputs.files {
        let (base, merged) = versions(job, path).await;
        // A file that can be read and not understood may yet describe what it did.
        let is_there = merged.is_ok();
        match merged.and_then(|merged| job.source(path, &merged, &sources)) {
            Ok(source) => {
                sources.push(source);
                bases.push(base);
            }
            Err(error) => {
                let known = if let Base::Changed(config) = &base { Some(config.as_ref()) } else { None };
                is_known &= !is_there;
                fail(job, known, &error, outputs).await;
            }
        }
    }
    let configs: Vec<Config> = sources.iter().map(|source| source.config.clone()).collect();
    let reviews = join_all(sources.into_iter().zip(bases).map(|(source, base)| review(job, source, base))).await;
    if reviews.iter().flatten().count() == job.inputs.files.len() {
        session::check_pools(&job.inputs.options, reviews.iter().flatten().flat_map(|it| it.observed.pool_names()))?;
    }
    for (config, review) in configs.iter().zip(reviews) {
        match review {
            Ok(review) => publish(job, config, review, outputs).await,
            Err(error) => fail(job, Some(config), &error, outputs).await,
        }
    }
    if is_known {
        orphans::report(job, &configs, None).await;
    }
    Ok(())
}

/// The base's file, and the files to plan.
async fn versions(job: &WorkflowJob<'_>, path: &Path) -> (Base, Result<Files>) {
    let Some(pull) = &job.event.pull else { return (Base::Absent, job::read(path)) };
    let Versions { base, merged } = match history::versions(job, pull, path).await {
        Ok(versions) => versions,
        Err(error) => return (Base::Absent, Err(error)),
    };
    let base = match base {
        Ok(Some(files)) if files == merged => Base::Same,
        Ok(Some(files)) => match source::check(&path.display().to_string(), &files) {
            Ok((config, _)) => Base::Changed(Box::new(config)),
            Err(_) => Base::Unknown(Error::new("the base branch's file has errors")),
        },
        Ok(None) => Base::Absent,
        Err(error) => Base::Unknown(error),
    };
    (base, Ok(merged))
}

async fn review(job: &WorkflowJob<'_>, source: Source, base: Base) -> Result<Review> {
    let outside = job.event.pull.as_ref().is_some_and(|pull| pull.outside);
    // A stranger's file must not choose what this job's credentials read and publish.
    if outside && job.event.is_target() {
        return offline(job, &source, base);
    }
    let cloud = match job.connect(&source).await {
        Ok(cloud) => cloud,
        Err(error) if outside && error.kind == ports::ErrorKind::Credentials => return offline(job, &source, base),
        Err(error) => return Err(job.unconnected(error)),
    };
    let mut session = session::over(cloud, source, &AccessArgs::default(), &job.inputs.options).await?;
    let earlier = earlier_changes(&session, base).await;
    session.forecast().await;
    let mut plan = session.program.plan;
    let earlier = earlier.unwrap_or_else(|error| {
        let hint = error.diagnostics.iter().find_map(|it| Some(format!("; {}", it.hint.as_ref()?))).unwrap_or_default();
        let message = format!("earlier drift is mixed in with this pull request's changes: {error}{hint}");
        plan.notices.push(Notice::warning(None, message));
        Vec::new()
    });
    Ok(Review { observed: session.observed, split: Split::of(&plan.changes, &earlier), plan })
}

/// What an apply would do without this pull request.
async fn earlier_changes(session: &Session, base: Base) -> Result<Vec<Change>> {
    match base {
        Base::Same => Ok(session.program.plan.changes.clone()),
        Base::Changed(config) if desired::scope(&config) == session.observed.scope => {
            // The base may name subnets, images and roles that the first survey had no reason to read.
            let observed = session.observed_state_of(&config).await?;
            Ok(observed.plan(session.target.source.commit.as_ref(), &session.options)?.plan.changes)
        }
        Base::Changed(_) | Base::Absent => Ok(Vec::new()),
        Base::Unknown(error) => Err(error),
    }
}

fn offline(job: &WorkflowJob<'_>, source: &Source, base: Base) -> Result<Review> {
    let (config, name) = match base {
        Base::Same => (Some(Box::new(source.config.clone())), "the base branch".to_owned()),
        Base::Changed(config) => (Some(config), "the base branch".to_owned()),
        Base::Absent => (None, "an empty account".to_owned()),
        Base::Unknown(error) => (None, format!("an empty account ({error})")),
    };
    let (observed, program) = simulate::plan(source, &World::Described { config, name }, &job.inputs.options)?;
    let mut plan = program.plan;
    let why = "this is an offline plan, since a pull request from outside gets no credentials; it cannot show drift";
    plan.notices.insert(0, Notice::warning(None, why));
    Ok(Review { observed, split: Split::of(&plan.changes, &[]), plan })
}

async fn publish(job: &WorkflowJob<'_>, config: &Config, Review { plan, split, .. }: Review, outputs: &mut Outputs) {
    let changes = !plan.changes.is_empty();
    outputs.add(&plan, changes);
    outputs.conclude(if changes { Verdict::Planned } else { Verdict::Unchanged }, Exit::Done);
    let plan = job.public(&plan);
    job.log.plan(&plan, View::Plan);
    job.log.summary(&comment::plan(&plan, job.event.pull.as_ref().map(|_| &split), job.summary_page()));
    if let Some(pull) = &job.event.pull {
        let marker = job.marker("plan", config);
        let text = comment::plan(&plan, Some(&split), job.page(&marker));
        job.comment(pull.number, &marker, &text, |existing| existing.is_some() || split.is_news()).await;
    }
}

/// An earlier comment must not go on showing the plan of an earlier commit.
async fn fail(job: &WorkflowJob<'_>, config: Option<&Config>, error: &Error, outputs: &mut Outputs) {
    let scope = config.map(desired::scope);
    outputs.conclude(Verdict::Failed, Exit::Error);
    job.log.failure(FAILED, scope.as_ref(), error);
    if let Some((pull, config)) = job.event.pull.as_ref().zip(config) {
        let marker = job.marker("plan", config);
        let text = failure_text(FAILED, scope.as_ref(), error, job.page(&marker));
        job.comment(pull.number, &marker, &text, |existing| existing.is_some()).await;
    }
}
