//! A canary that waits for a person, beside the node that it replaced.

use serde_json::json;

use super::manifests::{deployment, spread};
use super::stage::{HEALTHY, OLD, Stage, until};
use super::story::Story;
use crate::support::configs::{file, patched, pool};
use crate::support::site::APPLY;

const APPROVE: [&str; 3] = ["roll", "--approve", "--yes"];

fn waiting(stage: Stage) -> Story {
    let story = Story::new(stage, 2);
    let pod = json!({"spec": {"topologySpreadConstraints": [spread("checkout", "DoNotSchedule")]}});
    story.add(deployment("checkout", 4, pod));
    story.begin(&[("checkout", 4)]);
    story.change(HEALTHY, json!({"approveAfterCanary": true, "soak": "1s"}));
    story.run(&APPLY).exits(0).names("roll --approve --pool");
    let states = story.states();
    let kept = Vec::from_iter(story.old.iter().filter(|id| states[*id] == "Standby"));
    assert_eq!((kept.len(), states.len(), story.cordoned().len(), story.image().as_str()), (1, 3, 0, OLD));
    story.await_serving(&[("checkout", 4)]);
    story
}

pub fn an_approval_finishes_the_rollout(stage: Stage) {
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

pub fn an_abort_in_its_place_boots_nothing(stage: Stage) {
    let story = waiting(stage);
    let write_later = |max_size, tier| {
        let pool = patched(pool("later", 1, max_size), json!({"nodeLabels": {"tier": tier}}));
        story.cluster.workspace.write("later.yaml", patched(file([pool]), json!({"owner": "later"})).to_string());
    };
    write_later(1, "old");
    story.cluster.apply(&["-f", "later.yaml"]).exits(0);
    until("its node", || story.stage.plane.list("/api/v1/nodes?labelSelector=tier=old").pop());
    write_later(2, "new");
    story.run(&["apply", "--yes", "-f", "cluster.yaml", "-f", "later.yaml"]).exits(0).names("has yet to be approved");
    let later = story.cluster.group("prod-later");
    assert_eq!((&later["MaxSize"], &later["LaunchTemplate"]["Version"]), (&json!(2), &json!("1")));

    story.run(&["roll", "--abort", "--yes"]).exits(0);
    story.run(&APPROVE).exits(1).names("no pool waits for approval");
    assert!(story.lowest("checkout") >= 3);
    story.assert_went_back();
}
