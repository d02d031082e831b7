//! What started the job.

use serde_json::Value;

use super::{Error, Result, variable};

#[derive(Clone, Debug, Default)]
pub struct Event {
    /// As a workflow's `on` spells it.
    pub name: String,
    /// Such as `refs/heads/main`.
    pub reference: String,
    pub sha: Option<String>,
    /// The branch's tip before a push.
    pub before: Option<String>,
    /// Somebody has started this run again, perhaps long after its event.
    pub rerun: bool,
    pub default_branch: Option<String>,
    pub pull: Option<Pull>,
    /// The page that has the job's log and summary.
    pub run_url: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub number: u64,
    pub head: Option<String>,
    pub base: Option<String>,
    pub base_branch: Option<String>,
    /// From a fork or from Dependabot, whose jobs get no secrets and a read-only token.
    pub outside: bool,
}

impl Event {
    pub fn from_env() -> Result<Self> {
        let name = variable("GITHUB_EVENT_NAME").ok_or_else(|| {
            Error::new("GITHUB_EVENT_NAME is not set, so this is not a workflow's job; use plan, apply or drift here")
        })?;
        let payload = variable("GITHUB_EVENT_PATH").map(|path| read(&path)).transpose()?.unwrap_or_default();
        let reference = variable("GITHUB_REF").or_else(|| text(&payload, "/ref")).unwrap_or_default();
        // A schedule's payload may not name the repository, but it only ever runs on the default branch.
        let scheduled = reference.strip_prefix("refs/heads/").filter(|_| name == "schedule").map(str::to_owned);
        Ok(Self {
            default_branch: text(&payload, "/repository/default_branch").or(scheduled),
            pull: pull(&payload),
            sha: variable("GITHUB_SHA").or_else(|| text(&payload, "/after")),
            before: text(&payload, "/before").filter(|id| name == "push" && id.bytes().any(|digit| digit != b'0')),
            rerun: variable("GITHUB_RUN_ATTEMPT").is_some_and(|attempt| attempt != "1"),
            run_url: run_url(),
            name,
            reference,
        })
    }

    /// Whether the job holds the repository's secrets while it looks at a pull request.
    pub fn is_target(&self) -> bool {
        self.name == "pull_request_target"
    }

    pub fn is_on(&self, branch: &str) -> bool {
        self.reference.strip_prefix("refs/heads/") == Some(branch)
    }
}

fn read(path: &str) -> Result<Value> {
    let failed = |cause: String| Error::new(format!("could not read the event at {path} (GITHUB_EVENT_PATH): {cause}"));
    let bytes = std::fs::read(path).map_err(|cause| failed(cause.to_string()))?;
    serde_json::from_slice(&bytes).map_err(|cause| failed(cause.to_string()))
}

fn text(payload: &Value, pointer: &str) -> Option<String> {
    payload.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn pull(payload: &Value) -> Option<Pull> {
    let pull = payload.get("pull_request")?;
    let ours = text(pull, "/base/repo/full_name").or_else(|| variable("GITHUB_REPOSITORY"));
    // `fork` is also true within a repository that is itself a fork, so the names decide where there are any.
    let fork = match text(pull, "/head/repo/full_name").zip(ours) {
        Some((theirs, ours)) => !theirs.eq_ignore_ascii_case(&ours),
        None => pull.pointer("/head/repo").is_some_and(|repo| repo.is_null() || repo["fork"] == true),
    };
    Some(Pull {
        number: pull.get("number").or_else(|| payload.get("number"))?.as_u64()?,
        head: text(pull, "/head/sha"),
        base: text(pull, "/base/sha"),
        base_branch: text(pull, "/base/ref"),
        outside: fork || text(pull, "/user/login").is_some_and(|login| login == "dependabot[bot]"),
    })
}

pub fn run_url() -> Option<String> {
    let server = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".to_owned());
    let (repository, run) = (variable("GITHUB_REPOSITORY")?, variable("GITHUB_RUN_ID")?);
    Some(reqwest::Url::parse(&format!("{server}/{repository}/actions/runs/{run}")).ok()?.into())
}
