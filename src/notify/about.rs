//! The run that messages are about, and the commands that go on from it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::Config;
use crate::config::file::Notification;
use crate::desired;
use crate::model::digest;
use crate::model::ids::PoolName;
use crate::model::marks::Scope;
use crate::model::plan::Commit;
use crate::plan::Options;
use crate::session::access::AccessArgs;

#[derive(Clone)]
pub struct About {
    /// Empty for a run that tells nobody.
    pub hooks: Vec<Notification>,
    pub scope: Scope,
    /// The account that the file is for, if it says.
    pub account: Option<String>,
    pub uses_aws: bool,
    /// As the reader of a message has to name it.
    pub file: String,
    /// Changes with what the file says.
    pub revision: String,
    pub commit: Option<Commit>,
    pub options: Options,
    pub access: AccessArgs,
}

/// What to run next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    Status,
    Approve,
    Retry,
    /// The command that this run is.
    Again,
    AllowDelete,
}

impl About {
    pub fn new(config: &Config, file: &Path, commit: Option<&Commit>, options: &Options) -> Self {
        // These see only a part of each pool's work, so they cannot tell when it starts or is finished.
        let is_partial = options.only_grow || options.release || options.scale.is_some();
        Self {
            hooks: if is_partial { Vec::new() } else { config.file.notifications.clone() },
            scope: desired::scope(config),
            account: config.file.account_id.clone(),
            uses_aws: config.file.uses_aws(),
            file: file.display().to_string(),
            revision: digest::of_value(&config.file, 16),
            commit: commit.cloned(),
            options: options.clone(),
            access: AccessArgs::default(),
        }
    }

    pub fn is_roll(&self) -> bool {
        self.options.pools_only || self.options.request.is_some()
    }

    /// For a POSIX shell. With no `pools` it is for those of this run. It has no `--yes`, so it shows its plan first.
    pub fn command(&self, next: Next, pools: &BTreeSet<PoolName>) -> String {
        let Options { allow_delete, skip_rollout, only, request, .. } = &self.options;
        let mut words = vec!["poolwright"];
        match next {
            Next::Status => words.push("status"),
            Next::Approve => words.extend(["roll", "--approve"]),
            Next::Retry => words.extend(["roll", "--retry"]),
            Next::Again if self.is_roll() => {
                words.push("roll");
                words.extend(request.as_ref().filter(|it| it.abort).map(|_| "--abort"));
            }
            Next::Again | Next::AllowDelete => {
                words.push("apply");
                words.extend((*allow_delete || next == Next::AllowDelete).then_some("--allow-delete"));
                // A pool that stopped under it may well need its nodes drained.
                words.extend((*skip_rollout && pools.is_empty()).then_some("--skip-rollout"));
            }
        }
        let mut words: Vec<String> = words.into_iter().map(str::to_owned).collect();
        let mut flag = |name: &str, value: &str| {
            let joint = if value.starts_with('-') { '=' } else { ' ' };
            words.extend(shlex::try_quote(value).map(|value| format!("{name}{joint}{value}")));
        };
        flag("-f", &self.file);
        for pool in if pools.is_empty() { only } else { pools } {
            flag("--pool", pool.as_str());
        }
        if let Some(request) = request.as_ref().filter(|_| next == Next::Again) {
            request.spared.iter().for_each(|node| flag("--skip-node", node.as_str()));
        }
        let kubeconfig = self.access.kubeconfig.as_ref().map(|path| path.display().to_string());
        for (name, value) in
            [("--profile", &self.access.profile), ("--kubeconfig", &kubeconfig), ("--context", &self.access.context)]
        {
            value.iter().for_each(|value| flag(name, value));
        }
        words.join(" ")
    }
}
