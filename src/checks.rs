//! A team's own checks behind the port: commands, HTTP calls, Prometheus queries and CloudWatch alarms.
//!
//! Whatever a command or a server says passes through [`secrets`] before it is part of an answer.

mod alarm;
mod command;
mod environment;
mod http;
mod kubeconfig;
mod program;
mod prometheus;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;

use self::environment::Inherited;
use crate::diagnostic::Diagnostic;
use crate::model::check::placeholders::{NAMES, SAMPLE, Values};
use crate::model::check::{Answer, Check, Probe, Subject};
use crate::model::ids::PoolName;
use crate::model::words;
use crate::ports::{Alarms, AwsIdentity, Checks, KubeAccess};

/// A look-up that takes longer is made again. A command or an HTTP call may be a test that takes its time.
const LOOK_UP_WITHIN: Duration = Duration::from_secs(30);
/// Before a run, a server that is slower than this gets the benefit of the doubt.
const TRIAL_WITHIN: Duration = Duration::from_secs(10);

pub type Environment = BTreeMap<OsString, OsString>;

/// The folder in which a pool's command runs.
pub type Folders<'a> = Box<dyn Fn(&Check, &PoolName) -> Result<PathBuf, String> + Send + Sync + 'a>;

pub struct Setting<'a> {
    pub cluster: &'a str,
    pub region: &'a str,
    pub environment: Environment,
    /// The variables that the file names as secrets.
    pub secret_names: Vec<String>,
    pub folders: Folders<'a>,
    pub kube: Option<&'a KubeAccess>,
    /// `None` for a file that names nothing on AWS.
    pub aws: Option<&'a dyn AwsIdentity>,
    pub alarms: &'a dyn Alarms,
}

pub struct Asker<'a> {
    setting: Setting<'a>,
    /// Made when first needed, since that reads the system's certificates.
    client: OnceLock<Result<reqwest::Client, Obstacle>>,
}

/// Why a check cannot be asked.
#[derive(Clone, Debug)]
struct Obstacle {
    what: String,
    hint: &'static str,
}

impl From<Obstacle> for Answer {
    fn from(obstacle: Obstacle) -> Self {
        Self::Unknown(obstacle.what)
    }
}

/// What a check is told.
struct Question<'a> {
    values: Values<'a>,
    /// The values by name, and what else there is to tell.
    facts: BTreeMap<&'static str, String>,
}

impl<'a> Asker<'a> {
    pub fn new(setting: Setting<'a>) -> Self {
        Self { setting, client: OnceLock::new() }
    }

    fn question<'q>(&'q self, check: &Check, subject: &'q Subject) -> Question<'q> {
        let Subject { when, pool, group, node, instance, zone } = subject;
        let values = [self.setting.cluster, pool.in_file(), group.as_str(), node.as_str(), instance.as_str(), zone];
        let more =
            [("check", check.name.clone()), ("when", format!("{when:?}")), ("region", self.setting.region.to_owned())];
        Question { values, facts: NAMES.into_iter().zip(values.map(str::to_owned)).chain(more).collect() }
    }

    async fn ask(&self, check: &Check, subject: &Subject) -> Result<Answer, Obstacle> {
        let question = self.question(check, subject);
        match &check.probe {
            Probe::Command(words) => command::run(&self.setting, check, words, &subject.pool, &question).await,
            Probe::Http { endpoint, posts } => http::ask(self, endpoint, *posts, &question).await,
            Probe::Prometheus { endpoint, query, limits } => {
                prometheus::ask(self, endpoint, query, *limits, question.values).await
            }
            Probe::Alarm(name) => alarm::ask(&self.setting, name).await,
        }
    }

    /// Runs no command and calls no HTTP check, since either may act. A query and an alarm are only read.
    async fn try_out(&self, check: &Check, pool: &PoolName) -> Result<(), Obstacle> {
        let values = SAMPLE;
        match &check.probe {
            Probe::Command(words) => {
                program::find(&self.setting, check, words, pool)?;
                Inherited::of(&self.setting, check).await.map(drop)
            }
            Probe::Http { endpoint, .. } => http::Call::to(self, endpoint, values)?.try_certificate().await,
            Probe::Prometheus { endpoint, query, limits } => {
                prometheus::ask(self, endpoint, query, *limits, values).await.map(drop)
            }
            Probe::Alarm(name) => alarm::ask(&self.setting, name).await.map(drop),
        }
    }
}

#[async_trait]
impl Checks for Asker<'_> {
    async fn attempt(&self, check: &Check, subject: &Subject) -> Answer {
        let patience = match check.probe {
            // It has a deadline of its own, so that it can tell what the command said until then.
            Probe::Command(_) => check.timeout.saturating_add(Duration::from_secs(1)),
            Probe::Http { .. } => check.timeout,
            Probe::Prometheus { .. } | Probe::Alarm(_) => check.timeout.min(LOOK_UP_WITHIN),
        };
        match timeout(patience, self.ask(check, subject)).await {
            Ok(answer) => answer.unwrap_or_else(Answer::from),
            Err(_) => Answer::Unknown(format!("no answer within {}", words::span(patience.as_secs()))),
        }
    }

    async fn obstacle(&self, check: &Check, pool: &PoolName) -> Option<Diagnostic> {
        let Obstacle { what, hint } = timeout(TRIAL_WITHIN, self.try_out(check, pool)).await.ok()?.err()?;
        Some(Diagnostic::error(format!("check {} cannot be asked: {what}", check.name)).hint(hint))
    }
}

/// The value of a variable that a check names.
fn variable(environment: &Environment, name: &str) -> Result<String, Obstacle> {
    let value = environment.get(OsStr::new(name)).and_then(|it| it.to_str()).map(str::trim);
    value.filter(|value| !value.is_empty()).map(str::to_owned).ok_or_else(|| Obstacle {
        what: format!("the environment variable {name} is unset or empty"),
        hint: "set it where poolwright runs; in a workflow, under the step's `env`",
    })
}

/// `lead`, and after it what the other side said, if anything.
fn with_words(lead: impl Into<String>, said: &str) -> String {
    if said.is_empty() { lead.into() } else { format!("{}: {said}", lead.into()) }
}
