//! The secret variables that a file's checks and notifications name.

use std::collections::BTreeSet;

use crate::config::Config;
use crate::config::file::{Notification, NotificationEvent};
use crate::model::check::Check;
use crate::session::error::{Error, Result};

/// By the job that reads them. A plan reads none.
#[derive(Default)]
pub struct Secrets {
    pub apply: BTreeSet<String>,
    pub drift: BTreeSet<String>,
}

impl Secrets {
    pub fn of(config: &Config) -> Result<Self> {
        let checks = Vec::from_iter(config.checks().filter_map(|(_, check)| check.to_model()));
        let of_checks = checks.iter().flat_map(Check::variables);
        let hooks = |is_told: fn(&Notification) -> bool| {
            config.file.notifications.iter().filter(move |it| is_told(it)).map(|it| it.url_from_env.as_str())
        };
        let of_runs =
            hooks(|it| it.events.as_ref().is_none_or(|all| all.iter().any(|it| *it != NotificationEvent::Drift)));
        Ok(Self {
            apply: of_checks.chain(of_runs).map(secret).collect::<Result<_>>()?,
            drift: hooks(|it| it.wants(NotificationEvent::Drift)).map(secret).collect::<Result<_>>()?,
        })
    }
}

/// `name`, if a workflow can pass a secret of that name to the Action.
fn secret(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_taken = ["GITHUB_", "RUNNER_", "INPUT_"].iter().any(|prefix| name.to_ascii_uppercase().starts_with(prefix));
    if is_plain && (!is_taken || name == "GITHUB_TOKEN") {
        return Ok(name.to_owned());
    }
    let hint = "rename the variable in the file; GitHub keeps GITHUB_*, RUNNER_* and INPUT_* for itself";
    Err(Error::with_hint(format!("a workflow cannot pass a secret named {name}"), hint))
}
