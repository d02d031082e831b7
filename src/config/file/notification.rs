//! Where to send word of a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A webhook that is told of runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Notification {
    /// The name of the environment variable that holds the webhook's URL, such as `SLACK_WEBHOOK_URL`.
    #[schemars(regex(pattern = "^[A-Za-z_][A-Za-z0-9_]{0,127}$"))]
    pub url_from_env: String,
    /// The form of the request's body. Default: `Slack` for a URL at `hooks.slack.com`, and otherwise `Json`.
    pub format: Option<NotificationFormat>,
    /// What to tell it of. Default: everything.
    #[schemars(length(min = 1))]
    pub events: Option<Vec<NotificationEvent>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NotificationFormat {
    /// A message for one of Slack's incoming webhooks.
    Slack,
    /// poolwright's own versioned JSON.
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum NotificationEvent {
    /// A run has begun to apply a change to a pool.
    Started,
    /// A canary has passed, and the rest waits for `roll --approve`.
    WaitingForApproval,
    /// A run was refused, failed, was interrupted, or left work that somebody has to look at.
    Stopped,
    /// A version failed or was aborted, and the pool went back.
    RolledBack,
    /// A change to a pool is complete.
    Finished,
    /// The cloud differs from the file.
    Drift,
}

impl Notification {
    pub fn wants(&self, event: NotificationEvent) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&event))
    }
}
