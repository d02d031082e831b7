//! The step's outputs and its exit code, over all files.

use super::log::Log;
use crate::github::runner;
use crate::model::plan::{Plan, Summary};
use crate::render;
use crate::session::error::Exit;

/// The output `outcome`, in the order in which one cluster's outranks another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    #[default]
    Unchanged,
    Planned,
    Drifted,
    Applied,
    Deferred,
    Stopped,
    Failed,
}

/// The result over all files.
#[derive(Default)]
pub struct Outputs {
    plans: Vec<Plan>,
    changes: bool,
    verdict: Verdict,
    exit: Option<Exit>,
}

impl Outputs {
    pub fn add(&mut self, plan: &Plan, changes: bool) {
        self.plans.push(plan.clone());
        self.changes |= changes;
    }

    pub fn conclude(&mut self, verdict: Verdict, exit: Exit) {
        self.verdict = self.verdict.max(verdict);
        self.exit = self.exit.max(Some(exit));
    }

    /// Sets the step's outputs, and gives its exit code.
    pub fn publish(self, log: &Log) -> Exit {
        let total =
            |part: fn(&Summary) -> u32| self.plans.iter().map(|plan| part(&plan.summary)).sum::<u32>().to_string();
        let mut outputs = vec![
            ("changes", self.changes.to_string()),
            ("create", total(|it| it.create)),
            ("update", total(|it| it.update)),
            ("delete", total(|it| it.delete)),
            ("nodes-replaced", total(|it| it.nodes_replaced)),
            ("outcome", format!("{:?}", self.verdict).to_lowercase()),
        ];
        if !self.plans.is_empty() {
            match runner::keep_file(
                "json",
                &self.plans.iter().map(|plan| render::json(plan) + "\n").collect::<String>(),
            ) {
                Ok(path) => outputs.push(("plan-file", path.display().to_string())),
                Err(error) => log.warn(error.message),
            }
        }
        if let Err(error) = runner::set_outputs(&outputs) {
            log.warn(error.message);
        }
        self.exit.unwrap_or(Exit::Done)
    }
}
