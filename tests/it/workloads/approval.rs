//! A canary that waits for a person, beside the node that it replaced.

use serde_json::json;

use super::manifests::deployment;
use super::stage::{HEALTHY, OLD, Stage, together};
use super::story::Story;
use crate::support::configs::{file, patched};
use crate::support::site::APPLY;

const APPROVE: [&str; 3] = ["roll", "--approve", "--yes"];

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_canary_waits_for_approval() {
    together![an_approval_finishes_the_rollout, an_abort_in_its_place_boots_nothing];
}

fn waiting(stage: Stage) -> Story {
    let story = Story::new(stage, 2);
    story.add(deployment("checkout", 4, json!({})));
    story.begin(&[("checkout", 4)]);
    story.change(HEALTHY, json!({"approveAfterCanary": true, "soak": "1s"}));
    story.run(&APPROVE).exits(1);
    story.cluster.assert_no_writes();

    story.run(&APPLY).exits(0).names("roll --approve --pool");
    let states = story.states();
    let kept = Vec::from_iter(story.old.iter().filter(|id| states[*id] == "Standby"));
    assert_eq!((kept.len(), states.len(), story.cordoned().len(), story.image().as_str()), (1, 3, 1, OLD));
    story
}

fn an_approval_finishes_the_rollout(stage: Stage) {
    let story = waiting(stage);
    story.cluster.aws.take_calls();
    story.stage.take_requests();
    for command in [&["plan"][..], &["status"], &["drift"], &APPLY] {
        story.run(command).exits(0).names("roll --approve --pool");
    }
    story.assert_no_writes();

    story.run(&APPROVE).exits(0);
    assert_eq!(story.image(), HEALTHY);
    assert!(story.lowest("checkout") >= 3);
    story.assert_replaced();
}

fn an_abort_in_its_place_boots_nothing(stage: Stage) {
    let story = waiting(stage);
    let later = patched(file([]), json!({"owner": "later"}));
    story.cluster.workspace.write("later.yaml", later.to_string());
    story.cluster.aws.take_calls();
    story
        .run(&["apply", "--yes", "-f", "cluster.yaml", "-f", "later.yaml"])
        .exits(0)
        .says("later.yaml was not applied");
    story.cluster.assert_no_writes();

    story.run(&["roll", "--abort", "--yes"]).exits(0);
    story.run(&APPROVE).exits(1).names("no pool waits for approval");
    assert!(story.lowest("checkout") >= 3);
    story.assert_went_back();
}
