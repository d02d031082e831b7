//! A team's own checks.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DURATION;
use crate::model::check::{self, Endpoint, Limits, Probe, Text, When};
use crate::model::duration;

const TIMEOUT: Duration = Duration::from_mins(5);
const INTERVAL: Duration = Duration::from_secs(10);

/// A signal of your own that has to agree before a rollout goes on. Give exactly one of `command`, `http`,
/// `prometheus` and `cloudWatchAlarm`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Check {
    /// What plans and messages call it, such as `in-sync`.
    #[schemars(regex(pattern = "^[0-9A-Za-z][0-9A-Za-z_.-]{0,62}$"))]
    pub name: String,
    /// The moments at which it is asked, such as `[BeforeDrain, Soak]`.
    pub when: Vec<CheckMoment>,
    /// A program and its arguments, run without a shell. It passes by exiting with 0.
    #[schemars(length(max = 100))]
    pub command: Option<Vec<String>>,
    /// The environment variables that hold the secrets which `command` reads, such as `[KAFKA_PASSWORD]`.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub secrets_from_env: Vec<String>,
    /// A request that passes with a 2xx status.
    pub http: Option<HttpCheck>,
    /// A query that passes if it has values and all are within the limits.
    pub prometheus: Option<PrometheusCheck>,
    /// The name of a metric or composite alarm in the file's account and region. It passes in the state OK.
    #[schemars(length(min = 1, max = 255))]
    pub cloud_watch_alarm: Option<String>,
    /// How long it is repeated before it has failed, such as `5m` (the default).
    #[schemars(regex(pattern = DURATION))]
    pub timeout: Option<String>,
    /// The pause between two attempts, such as `10s` (the default).
    #[schemars(regex(pattern = DURATION))]
    pub interval: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum CheckMoment {
    /// A new node is Ready, and no old one has been drained for it.
    NodeReady,
    /// A node is about to be drained.
    BeforeDrain,
    /// A node has been drained, and is not yet terminated.
    AfterDrain,
    /// Throughout the canary's soak.
    Soak,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct HttpCheck {
    #[serde(flatten)]
    pub endpoint: CheckEndpoint,
    /// How it is asked.
    pub method: CheckMethod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum CheckMethod {
    /// With the cluster, pool, node, instance and zone as JSON.
    #[default]
    Post,
    /// With no body.
    Get,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PrometheusCheck {
    #[serde(flatten)]
    pub endpoint: CheckEndpoint,
    /// PromQL that gives a scalar or an instant vector. Inside its quotes, `{{node}}` stands for the node's name.
    #[schemars(length(max = 4096))]
    pub query: String,
    /// Every value has to be less than this.
    pub below: Option<f64>,
    /// Every value has to be more than this.
    pub above: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckEndpoint {
    /// An `http` or `https` URL with no secret in it.
    pub url: Option<String>,
    /// In place of `url`: the environment variable that holds it.
    pub url_from_env: Option<String>,
    /// The environment variable that holds a bearer token.
    pub bearer_token_from_env: Option<String>,
    /// Headers that are no secret, such as `X-Scope-OrgID: team-a`.
    pub headers: BTreeMap<String, String>,
    /// For each header, the environment variable that holds its value.
    pub headers_from_env: BTreeMap<String, String>,
}

impl Check {
    /// `None` for a check that validation rejects.
    pub fn to_model(&self) -> Option<check::Check> {
        let moment = |moment: &CheckMoment| match moment {
            CheckMoment::NodeReady => When::NodeReady,
            CheckMoment::BeforeDrain => When::BeforeDrain,
            CheckMoment::AfterDrain => When::AfterDrain,
            CheckMoment::Soak => When::Soak,
        };
        Some(check::Check {
            name: self.name.clone(),
            when: self.when.iter().map(moment).collect(),
            probe: self.probe()?,
            secrets: self.secrets_from_env.iter().cloned().collect(),
            timeout: self.timeout.as_deref().and_then(duration::parse).unwrap_or(TIMEOUT),
            interval: self.interval.as_deref().and_then(duration::parse).unwrap_or(INTERVAL),
        })
    }

    fn probe(&self) -> Option<Probe> {
        if let Some(HttpCheck { endpoint, method }) = &self.http {
            return Some(Probe::Http { endpoint: endpoint.to_model()?, posts: *method == CheckMethod::Post });
        }
        if let Some(PrometheusCheck { endpoint, query, below, above }) = &self.prometheus {
            let limits = Limits { above: *above, below: *below };
            return Some(Probe::Prometheus { endpoint: endpoint.to_model()?, query: query.clone(), limits });
        }
        self.command.clone().map(Probe::Command).or(self.cloud_watch_alarm.clone().map(Probe::Alarm))
    }
}

impl CheckEndpoint {
    fn to_model(&self) -> Option<Endpoint> {
        let written = self.headers.iter().map(|(name, value)| (name.clone(), Text::Written(value.clone())));
        let named = self.headers_from_env.iter().map(|(name, it)| (name.clone(), Text::FromEnv(it.clone())));
        Some(Endpoint {
            url: self.url.clone().map(Text::Written).or(self.url_from_env.clone().map(Text::FromEnv))?,
            headers: written.chain(named).collect(),
            token: self.bearer_token_from_env.clone(),
        })
    }
}
