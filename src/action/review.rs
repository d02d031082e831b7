//! The plan task: what merging a pull request would do, as a comment for each cluster.

mod base;

use futures::future::join_all;

use self::base::{Base, Before};
use super::job::WorkflowJob;
use super::log::failure_text;
use super::orphans;
use super::outputs::{Outputs, Verdict};
use crate::config::Config;
use crate::model::plan::{Change, Level, Notice, Plan};
use crate::render::View;
use crate::render::comment::{self, Split};
use crate::run::observed_state::ObservedState;
use crate::session::access::AccessArgs;
use crate::session::error::{Error, Exit, Result};
use crate::session::simulate::{self, World};
use crate::session::source::Source;
use crate::session::{self, Session};
use crate::{desired, ports};

const FAILED: &str = "The newest commit could not be planned.";

struct Review {
    observed: ObservedState,
    plan: Plan,
    split: Split,
}

pub async fn run(job: &WorkflowJob<'_>, outputs: &mut Outputs) -> Result<()> {
    let (mut sources, mut bases, mut is_known) = (Vec::new(), Vec::new(), true);
    for path in &job.inputs.files {
        let (base, merged) = base::read(job, path).await;
        // A file that can be read and not understood may yet describe what it did.
        let is_there = merged.is_ok();
        match merged.and_then(|merged| base.source(job, path, &merged)?.apart_from(&sources)) {
            Ok(source) => {
                sources.push(source);
                bases.push(base);
            }
            Err(error) => {
                let known = if let Base::Changed(config) = &base.base { Some(config.as_ref()) } else { None };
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

async fn review(job: &WorkflowJob<'_>, source: Source, before: Before) -> Result<Review> {
    let check_changes = before.check_changes(job, &source).await;
    let review = compare(job, source, before.base).await?;
    Ok(Review { plan: Plan { check_changes, ..review.plan }, ..review })
}

async fn compare(job: &WorkflowJob<'_>, source: Source, base: Base) -> Result<Review> {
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
    let is_same = matches!(base, Base::Same(_));
    let earlier = earlier(&session, base).await;
    session.forecast().await;
    let (earlier, standing) = match earlier {
        Ok(None) => Default::default(),
        // With no work, the forecast has added only what it would say of the base.
        Ok(Some(_)) if is_same && session.program.plan.changes.is_empty() => {
            (Vec::new(), session.program.plan.notices.clone())
        }
        Ok(Some(Earlier { config, observed, changes })) => (changes, session.standing_notices(&config, observed).await),
        Err(error) => {
            let hint =
                error.diagnostics.iter().find_map(|it| Some(format!("; {}", it.hint.as_ref()?))).unwrap_or_default();
            let message = format!("earlier drift is mixed in with this pull request's changes: {error}{hint}");
            session.program.plan.notices.push(Notice::warning(None, message));
            Default::default()
        }
    };
    let plan = session.program.plan;
    Ok(Review { observed: session.observed, split: Split::of(&plan.changes, &earlier).fold(&plan, &standing), plan })
}

/// The base, and what an apply would do without this pull request.
struct Earlier {
    config: Box<Config>,
    observed: ObservedState,
    changes: Vec<Change>,
}

async fn earlier(session: &Session, base: Base) -> Result<Option<Earlier>> {
    match base {
        Base::Same(config) => {
            let changes = session.program.plan.changes.clone();
            Ok(Some(Earlier { config, observed: session.observed.clone(), changes }))
        }
        Base::Changed(config) if desired::scope(&config) == session.observed.scope => {
            // The base may name subnets, images and roles that the first survey had no reason to read.
            let observed = session.observed_state_of(&config).await?;
            let changes = observed.plan(session.target.source.commit.as_ref(), &session.options)?.plan.changes;
            Ok(Some(Earlier { config, observed, changes }))
        }
        Base::Changed(_) | Base::Absent => Ok(None),
        Base::Unknown(error) => Err(error),
    }
}

fn offline(job: &WorkflowJob<'_>, source: &Source, base: Base) -> Result<Review> {
    let (config, name) = match base {
        Base::Same(config) | Base::Changed(config) => (Some(config), "the base branch".to_owned()),
        Base::Absent => (None, "an empty account".to_owned()),
        Base::Unknown(error) => (None, format!("an empty account ({error})")),
    };
    let options = &job.inputs.options;
    let (observed, program) = simulate::plan(source, &World::Described { config: config.clone(), name }, options)?;
    let mut plan = program.plan;
    let warns = plan.notices.iter().any(|notice| notice.level == Level::Warning);
    let standing = config.filter(|_| warns).map(|base| simulate::standing_notices(&base, options)).unwrap_or_default();
    let why = "this is an offline plan, since a pull request from outside gets no credentials; it cannot show drift";
    plan.notices.insert(0, Notice::warning(None, why));
    Ok(Review { observed, split: Split::of(&plan.changes, &[]).fold(&plan, &standing), plan })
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
        let is_news = split.is_news() || !plan.check_changes.is_empty();
        job.comment(pull.number, &marker, &text, |existing| existing.is_some() || is_news).await;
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
