//! However a drain ends, its node is uncordoned, or the run names it and exits with 3.

use serde_json::{Value, json};

use super::manifests::deployment;
use super::stage::{HEALTHY, Stage, together, until};
use super::story::{Story, name};
use crate::support::workspace::Outcome;

const APPLY: [&str; 4] = ["apply", "--yes", "-o", "json"];

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn no_node_is_left_cordoned_in_silence() {
    together![
        a_drain_times_out,
        every_eviction_is_forbidden,
        the_run_gets_sigterm,
        the_run_times_out,
        the_uncordon_itself_is_forbidden,
    ];
}

/// One node, whose drain can begin but never end.
fn endless_drain<'a>(stage: Stage<'a>, drain_timeout: &str) -> Story<'a> {
    let story = Story::new(stage, 1);
    story.add(deployment("checkout", 2, json!({})));
    story.begin(&[("checkout", 2)]);
    // Only these pods are slow to stop, so that those on the new node can leave it again.
    for pod in story.pods("checkout").iter().map(name) {
        let slow = json!({"metadata": {"annotations": {"stand-in/stop-seconds": "3600"}}});
        story.stage.plane.patch(&story.path("/api/v1", &format!("pods/{pod}")), slow);
    }
    story.change(HEALTHY, json!({"drainTimeout": drain_timeout, "gracePeriod": "1h"}));
    story
}

/// Rules that allow every read, but writes only to these resources and to those that a run needs to start.
fn writing(resources: &[&str]) -> Value {
    json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["*"], "resources": ([&["leases", "events"], resources].concat()), "verbs": ["*"]},
    ])
}

fn await_drain(story: &Story) {
    until("an eviction", || (story.evictions("checkout") > 0).then_some(()));
}

/// The name has to be among the run's conclusions, since its progress names every node anyway.
#[track_caller]
fn assert_accounted_for(story: &Story, outcome: &Outcome) {
    let conclusions = format!("{} {}", outcome.json()["results"], outcome.stderr.lines().last().unwrap_or_default());
    for node in story.cordoned() {
        assert!(outcome.code == Some(3) && conclusions.contains(&node), "{node} is left cordoned: {conclusions}");
    }
    assert!(story.terminations().is_empty());
}

fn a_drain_times_out(stage: Stage) {
    let story = endless_drain(stage, "10s");
    let pods = Vec::from_iter(story.pods("checkout").iter().map(name));

    let outcome = story.run(&APPLY).exits(3);
    assert!(story.evictions("checkout") > 0 && pods.iter().any(|pod| outcome.stdout.contains(pod)));
    story.assert_at_rest(&story.old);
}

fn every_eviction_is_forbidden(stage: Stage) {
    let story = endless_drain(stage, "10s");
    story.permit(writing(&["nodes", "pods"]));

    let outcome = story.run(&APPLY);
    assert!(story.stage.take_requests().iter().any(|it| it.resource == "pods/eviction" && it.code == 403));
    assert!(matches!(outcome.code, Some(1 | 3)));
    assert_accounted_for(&story, &outcome);
}

fn the_run_gets_sigterm(stage: Stage) {
    let story = endless_drain(stage, "5m");
    let running = story.spawn(&APPLY);
    await_drain(&story);
    assert_accounted_for(&story, &story.finish(running.signal("TERM")).exits(3));
}

fn the_run_times_out(stage: Stage) {
    let story = endless_drain(stage, "5m");
    let outcome = story.run(&[&APPLY[..], &["--timeout", "20s"]].concat()).exits(3);
    assert!(story.evictions("checkout") > 0, "the time was up before the drain began");
    assert_accounted_for(&story, &outcome);
}

fn the_uncordon_itself_is_forbidden(stage: Stage) {
    let story = endless_drain(stage, "12s");
    let running = story.spawn(&APPLY);
    await_drain(&story);
    story.permit(writing(&["pods", "pods/eviction"]));

    let outcome = story.finish(running);
    assert_eq!(story.cordoned().len(), 1);
    assert_accounted_for(&story, &outcome);
}
