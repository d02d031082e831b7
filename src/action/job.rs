//! What the three tasks share: the way to the cloud and to GitHub.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;

use super::inputs::Inputs;
use super::log::Log;
use crate::aws::{Aws, WebIdentity};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::github::event::Event;
use crate::github::{self, Marker, Note, Repository, runner, variable};
use crate::model::plan::Plan;
use crate::notify::{self, Local, Notifier};
use crate::plan::Options;
use crate::render::comment::Page;
use crate::session::access::AccessArgs;
use crate::session::clouds::Clouds;
use crate::session::error::{Error, Result};
use crate::session::source::{self, Files, Source};
use crate::session::{self, Session};
use crate::{desired, ports};

pub struct WorkflowJob<'a> {
    pub inputs: Inputs,
    pub event: Event,
    pub repository: Repository,
    pub log: &'a Log,
    pub merged: MergedPulls,
}

/// What GitHub has said of each commit, so that it is asked once.
#[derive(Default)]
pub struct MergedPulls {
    by_commit: RefCell<BTreeMap<String, Option<u64>>>,
    /// The next question would meet the same refusal, or wait as long.
    has_failed: Cell<bool>,
}

impl WorkflowJob<'_> {
    /// `files` as the config at `path`, with its warnings annotated.
    pub fn source(&self, path: &Path, files: &Files, others: &[Source]) -> Result<Source> {
        let (source, warnings) = Source::of(path, files)?;
        self.log.diagnostics(&warnings);
        source.apart_from(others)
    }

    /// The files as they are checked out, or the problems of them all.
    pub fn sources(&self) -> Result<Vec<Source>> {
        Source::gather(&self.inputs.files, |path, others| self.source(path, &read(path)?, others))
    }

    pub async fn connect(&self, source: &Source) -> ports::Result<Clouds> {
        Clouds::connect(&source.config.file, self.connect_to_aws(source)).await
    }

    async fn connect_to_aws(&self, source: &Source) -> ports::Result<Aws> {
        let settings = session::settings(source, None);
        let Some(role_arn) = self.inputs.role_arn.clone() else { return Aws::connect(&settings).await };
        let request = variable("ACTIONS_ID_TOKEN_REQUEST_URL").zip(variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"));
        let (request_url, request_token) = request.ok_or_else(|| {
            ports::Error::new(ports::ErrorKind::Credentials, "getting AWS credentials", "the job has no OIDC token")
        })?;
        let run = variable("GITHUB_RUN_ID").and_then(|id| id.parse::<u64>().ok());
        let session_name = run.map_or_else(|| "poolwright".to_owned(), |run| format!("poolwright-{run}"));
        Aws::connect_as(&settings, Some(&WebIdentity { role_arn, session_name, request_url, request_token })).await
    }

    /// With the way out that a workflow has, in place of a terminal's.
    pub fn unconnected(&self, error: ports::Error) -> Error {
        let hint = match (error.kind, &self.inputs.role_arn) {
            _ if error.is_from_google() => return error.into(),
            (ports::ErrorKind::Credentials, Some(_)) => {
                "give the job `permissions: id-token: write`, and check that the role's trust policy allows this \
                 repository and event"
            }
            (ports::ErrorKind::Credentials, None) => {
                "set the input `role-arn` and give the job `permissions: id-token: write`, or set the AWS_* variables \
                 in an earlier step"
            }
            _ => return error.into(),
        };
        Error::with_hint(error.to_string(), hint)
    }

    /// It names a file by its path from the top of the repository. The webhooks' URLs are masked from here on.
    pub fn notifier(&self, sources: &[Source]) -> Notifier<'_> {
        let hooks = sources.iter().flat_map(|source| &source.config.file.notifications);
        hooks.filter_map(notify::written_url).for_each(|url| self.log.mask(&url));
        let mut notifier = Notifier::new(Local::on_disk(), |warning| self.log.diagnostics(&[warning]));
        notifier.run_url.clone_from(&self.event.run_url);
        notifier.file_name = Box::new(|it| it.checkout.as_ref().map_or(it.path.as_path(), |it| it.file()).to_owned());
        notifier
    }

    pub async fn open(&self, source: Source, options: &Options) -> Result<Session> {
        let cloud = self.connect(&source).await.map_err(|error| self.unconnected(error))?;
        session::over(cloud, source, &AccessArgs::default(), options).await
    }

    pub fn check_pools<'s>(&self, sessions: impl Iterator<Item = &'s Session>) -> Result<()> {
        session::check_pools(&self.inputs.options, sessions.flat_map(|session| session.observed.pool_names()))
    }

    /// Jobs that look at different things must not overwrite each other's comment or close each other's issue.
    pub fn marker(&self, purpose: &str, config: &Config) -> Marker {
        let scope = desired::scope(config);
        let subject = [&*scope.cluster, &scope.region, &scope.owner, source::account(config).unwrap_or_default()];
        Marker::new(purpose, subject.into_iter().chain(self.inputs.options.only.iter().map(|pool| pool.as_str())))
    }

    /// The plan, under the commit that a reader knows.
    pub fn public(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        // The merge commit that a pull request's job checks out is in no history that a reviewer knows.
        if let Some((commit, head)) = plan.commit.as_mut().zip(self.event.pull.as_ref().and_then(|it| it.head.clone()))
        {
            commit.id = head;
        }
        plan
    }

    /// One cluster's share of the step summary, with some kept back for errors.
    pub fn summary_page(&self) -> Page<'static> {
        Page { limit: runner::SUMMARY_LIMIT / 16 * 15 / self.inputs.files.len().max(1), run_url: None }
    }

    pub fn page(&self, marker: &Marker) -> Page<'_> {
        Page { limit: marker.room(), run_url: self.event.run_url.as_deref() }
    }

    /// Puts `text` in our comment, if that is `wanted` given the one that is there now.
    pub async fn comment(&self, pull: u64, marker: &Marker, text: &str, wanted: impl Fn(Option<&Note>) -> bool) {
        let put = async {
            let existing = self.repository.comment(pull, marker).await?;
            if wanted(existing.as_ref()) {
                self.repository.put_comment(pull, existing.as_ref(), &marker.over(text)).await?;
            }
            Ok(())
        };
        if !self.inputs.comment {
            return;
        }
        match put.await {
            Ok(()) => {}
            Err::<_, github::Error>(error)
                if error.is_refusal() && self.event.pull.as_ref().is_some_and(|it| it.outside) =>
            {
                self.log.text("This pull request's token is read-only, so the result is in the step summary alone.");
            }
            Err(error) => self.could_not("comment on the pull request", "pull-requests", &error),
        }
    }

    /// The pull request to tell of an apply of `commit`.
    pub async fn merged_pull(&self, commit: &str) -> Option<u64> {
        let known = self.merged.by_commit.borrow().get(commit).copied();
        if known.is_some() || !self.inputs.comment || self.merged.has_failed.get() {
            return known.flatten();
        }
        let pull = self.repository.merged_pull(commit).await.unwrap_or_else(|error| {
            self.could_not("find the pull request that was merged", "pull-requests", &error);
            self.merged.has_failed.set(true);
            None
        });
        self.merged.by_commit.borrow_mut().insert(commit.to_owned(), pull);
        pull
    }

    pub fn could_not(&self, what: &str, permission: &str, error: &github::Error) {
        let hint = error.is_refusal().then(|| format!("give the job `permissions: {permission}: write`"));
        let message = format!("could not {what}, so see the step summary: {error}");
        self.log.diagnostics(&[Diagnostic { hint, ..Diagnostic::warning(message) }]);
    }
}

pub fn read(path: &Path) -> Result<Files> {
    Files::read(path).map_err(|mut error| {
        for diagnostic in &mut error.diagnostics {
            diagnostic.hint =
                Some("check the input `file`, and that actions/checkout runs before this step".to_owned());
        }
        error
    })
}
