//! A team's own checks: what is asked, when, about which node, and what came back.

pub mod placeholders;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::ids::{GroupName, InstanceId, NodeName, PoolName};

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Unique in its pool.
    pub name: String,
    pub when: BTreeSet<When>,
    pub probe: Probe,
    /// The environment variables that a command reads its secrets from.
    pub secrets: BTreeSet<String>,
    /// How long it is repeated before it has failed.
    pub timeout: Duration,
    /// The pause between the end of one attempt and the next.
    pub interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    NodeReady,
    BeforeDrain,
    AfterDrain,
    Soak,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// The program, then its arguments.
    Command(Vec<String>),
    Http {
        endpoint: Endpoint,
        /// A POST with the subject as JSON; otherwise a GET.
        posts: bool,
    },
    Prometheus {
        endpoint: Endpoint,
        query: String,
        limits: Limits,
    },
    /// A CloudWatch alarm's name.
    Alarm(String),
}

/// Where a request goes, and what it carries. It names secrets and holds none.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub url: Text,
    pub headers: BTreeMap<String, Text>,
    /// The environment variable that holds a bearer token.
    pub token: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Text {
    Written(String),
    /// The name of an environment variable.
    FromEnv(String),
}

/// What every value of a query has to be strictly within.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub above: Option<f64>,
    pub below: Option<f64>,
}

impl Limits {
    /// NaN is within no limits.
    pub fn allow(self, value: f64) -> bool {
        self.above.is_none_or(|above| value > above) && self.below.is_none_or(|below| value < below) && !value.is_nan()
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = [("above", self.above), ("below", self.below)];
        f.write_str(
            &Vec::from_iter(each.iter().filter_map(|(word, it)| Some(format!("{word} {}", (*it)?)))).join(" and "),
        )
    }
}

impl Check {
    /// The environment variables that it names.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.probe.endpoint().into_iter().flat_map(Endpoint::variables).chain(self.secrets.iter().map(String::as_str))
    }
}

impl Endpoint {
    /// The environment variables that it reads.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let named = self.headers.values().chain([&self.url]).filter_map(|text| match text {
            Text::Written(_) => None,
            Text::FromEnv(name) => Some(name.as_str()),
        });
        named.chain(self.token.as_deref())
    }
}

/// The URL without its user, password and query, or else the name of its variable.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = match &self.url {
            Text::FromEnv(name) => return write!(f, "${name}"),
            Text::Written(url) => url.split(['?', '#']).next().unwrap_or_default(),
        };
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        write!(f, "{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
    }
}

impl Probe {
    /// One line for a plan, with no secret in it. It is a user's text, and leaves out some of what tells two probes
    /// apart, so compare the probes themselves.
    pub fn describe(&self) -> String {
        let text = match self {
            Self::Command(words) => {
                let quoted = |word: &String| match word.is_empty() || word.contains(char::is_whitespace) {
                    true => format!("{word:?}"),
                    false => word.clone(),
                };
                format!("command {}", Vec::from_iter(words.iter().map(quoted)).join(" "))
            }
            Self::Http { endpoint, posts } => format!("{} {endpoint}", if *posts { "POST" } else { "GET" }),
            Self::Prometheus { endpoint, query, limits } => {
                format!("Prometheus at {endpoint}: {} is {limits}", one_line(query, 160))
            }
            Self::Alarm(name) => format!("CloudWatch alarm {name} is OK"),
        };
        one_line(&text, 400)
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Http { endpoint, .. } | Self::Prometheus { endpoint, .. } => Some(endpoint),
            Self::Command(_) | Self::Alarm(_) => None,
        }
    }
}

/// At most `most` characters of `text`, with one space for each run of blanks and control characters.
pub fn one_line(text: &str, most: usize) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|word| !word.is_empty());
    let line = Vec::from_iter(words).join(" ");
    match line.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// The node that an attempt is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub when: When,
    pub pool: PoolName,
    pub group: GroupName,
    pub node: NodeName,
    pub instance: InstanceId,
    pub zone: String,
}

/// The result of one attempt. Its text is one short line with no secret in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Passed,
    /// It answered, and said no.
    Failed(String),
    /// It could not be asked, timed out, or had no data.
    Unknown(String),
}

/// A CloudWatch alarm, in CloudWatch's own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub state: String,
    pub reason: String,
}
