//! What a job does, and where it may apply.

use crate::github::event::Event;
use crate::plan::Options;
use crate::session::error::{Error, Result};

/// Other events, such as a comment or another workflow's end, can be set off by anybody and still name the default
/// branch as their ref.
const APPLY_EVENTS: [&str; 4] = ["push", "schedule", "workflow_dispatch", "repository_dispatch"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Plan,
    Apply,
    Drift,
}

/// `branch` is the one that may be applied.
pub fn task(command: Option<Task>, event: &Event, branch: &str) -> Result<Task> {
    match command {
        None if event.name == "push" && event.is_on(branch) => Ok(Task::Apply),
        None if event.name == "schedule" => Ok(Task::Drift),
        None => Ok(Task::Plan),
        Some(Task::Apply) if !APPLY_EVENTS.contains(&event.name.as_str()) => Err(Error::with_hint(
            format!("apply never runs on a {} event, so nothing was applied", event.name),
            format!("apply from a workflow that runs on one of: {}", APPLY_EVENTS.join(", ")),
        )),
        Some(Task::Apply) if !event.is_on(branch) => Err(Error::with_hint(
            format!(
                "apply runs only on branch {branch} and this job is on {}, so nothing was applied",
                event.reference
            ),
            "merge first, or name another branch with the input `branch`",
        )),
        Some(task) => Ok(task),
    }
}

/// An approval that a push or a schedule could give would be given in advance, to every later version.
pub fn check_approval(options: &Options, task: Task, event: &Event) -> Result<()> {
    let is_asked_for = task == Task::Apply && event.name.ends_with("_dispatch");
    if is_asked_for || (!options.approve_all && options.approve.is_empty()) {
        return Ok(());
    }
    Err(Error::with_hint(
        "the input `approve` works only in an apply that was started by a dispatch, so nothing was done",
        "pass it on from an input of `workflow_dispatch`, and leave it empty otherwise",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(command: Option<Task>, name: &str, reference: &str) -> Option<Task> {
        task(command, &Event { name: name.into(), reference: reference.into(), ..Event::default() }, "main").ok()
    }

    #[test]
    fn only_a_push_to_the_branch_applies_unasked() {
        assert_eq!(chosen(None, "push", "refs/heads/main"), Some(Task::Apply));
        assert_eq!(chosen(None, "schedule", "refs/heads/main"), Some(Task::Drift));
        for (name, reference) in [
            ("push", "refs/heads/topic"),
            ("push", "refs/tags/main"),
            ("workflow_dispatch", "refs/heads/main"),
            ("pull_request_target", "refs/heads/main"),
        ] {
            assert_eq!(chosen(None, name, reference), Some(Task::Plan), "{name} {reference}");
        }
    }

    #[test]
    fn only_a_dispatched_apply_approves() {
        let event = |name: &str| Event { name: name.into(), ..Event::default() };
        let named = Options { approve: ["web".into()].into(), ..Options::default() };
        for options in [named, Options { approve_all: true, ..Options::default() }] {
            assert!(check_approval(&options, Task::Apply, &event("workflow_dispatch")).is_ok());
            for (task, name) in [(Task::Apply, "push"), (Task::Apply, "schedule"), (Task::Plan, "workflow_dispatch")] {
                assert!(check_approval(&options, task, &event(name)).is_err(), "{name}");
                assert!(check_approval(&Options::default(), task, &event(name)).is_ok(), "{name}");
            }
        }
    }

    #[test]
    fn asking_does_not_apply_a_pull_request_or_another_branch() {
        for name in ["pull_request", "pull_request_target", "issue_comment", "workflow_run"] {
            assert_eq!(chosen(Some(Task::Apply), name, "refs/heads/main"), None, "{name}");
        }
        assert_eq!(chosen(Some(Task::Apply), "workflow_dispatch", "refs/heads/topic"), None);
        assert_eq!(chosen(Some(Task::Apply), "schedule", "refs/heads/main"), Some(Task::Apply));
    }
}
