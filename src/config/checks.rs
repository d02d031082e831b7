//! Finding a file's checks, wherever they are written.

use super::Config;
use super::file::{Check, pool_path};

impl Config {
    /// The checks of the pools, of `discover` and of `defaults`, each with its path.
    pub fn checks(&self) -> impl Iterator<Item = (String, &Check)> {
        let pools = self.file.worker.node_pools.iter().enumerate().map(|(index, it)| (pool_path(index), &it.rollout));
        let entries = self.file.discover.iter().enumerate();
        let entries = entries.filter_map(|(index, it)| Some((format!("discover[{index}]"), it.rollout.as_ref()?)));
        let rollouts = pools.chain(entries).chain([("worker.defaults".to_owned(), &self.default_rollout)]);
        rollouts.flat_map(|(path, rollout)| {
            rollout.checks.iter().enumerate().map(move |(index, it)| (format!("{path}.rollout.checks[{index}]"), it))
        })
    }
}

/// For a `command` that is written as a line for a shell. It quotes none of the line, which may hold a secret.
pub fn command_hint(line: &str) -> String {
    let way = match line.contains(['|', '&', ';', '<', '>', '$', '`', '\n']) {
        true => "put the line in a script, or write `command: [sh, -c, 'THE LINE']`",
        false => "list the program and each argument, as in `command: [kubectl, get, pods]`",
    };
    format!("there is no shell: {way}")
}
