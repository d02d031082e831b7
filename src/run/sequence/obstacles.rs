//! Checks that cannot be asked. They are found before the first write, so that no version is blamed for them.

use futures::future::join_all;

use super::{Run, Target};
use crate::diagnostic::Diagnostic;
use crate::model::check::Check;
use crate::model::ids::PoolName;
use crate::model::work::{Program, Work};
use crate::run::observed_state::Error;

impl<T: Target> Run<T> {
    pub(super) async fn require_checks(&self) -> Result<(), Error> {
        let needed = needed(&self.program);
        // Nothing may hold up a rollback.
        if needed.is_empty() || self.options.requests(|it| it.abort) || self.program.work.iter().any(Work::is_rollback)
        {
            return Ok(());
        }
        let checks = self.target.checks(&self.cloud, self.cluster.as_deref());
        let mut problems: Vec<Diagnostic> = Vec::new();
        for found in join_all(needed.iter().map(|(pool, check)| checks.obstacle(check, pool))).await {
            problems.extend(found.filter(|found| !problems.contains(found)));
        }
        if problems.is_empty() {
            return Ok(());
        }
        problems.push(Diagnostic::notice("nothing was applied"));
        Err(Error::Refused(problems))
    }
}

/// The checks that the program is going to ask.
fn needed(program: &Program) -> Vec<(&PoolName, &Check)> {
    let due = program.steps().filter(|(change, _)| change.pending.is_none() && change.nodes.is_some());
    let jobs = due.filter_map(|(_, work)| work.job.as_ref()).filter(|job| !job.keeps_nodes);
    let checks = jobs.flat_map(|job| job.policy.checks.iter().map(move |check| (job, check)));
    let asked = checks.filter(|(job, check)| check.when.iter().any(|when| job.asks(check, *when)));
    asked.map(|(job, check)| (&job.pool, check)).collect()
}
