//! `roll`, against moto and a real control plane.

use serde_json::json;

use crate::support::cluster::tag;
use crate::support::configs::{GROUP, file};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, HELD, IMAGES, Site, web};
use crate::support::state::launch_data;

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn nodes_are_chosen_and_spared_and_a_rollout_is_paused_resumed_and_aborted() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(2, 0, json!({}))]), json!({}), 2);
    let roll = |flags: &[&str]| site.run(&[&["roll", "--yes"], flags].concat());

    roll(&[]).exits(0).prints("2 nodes").prints("none is to be replaced");
    roll(&["--node", "nobody"]).exits(1).says("no pool has a node or an instance named nobody");
    roll(&["--abort"]).exits(1).says("no rollout is under way");
    site.run(&["roll", "--all"]).exits(1).says("--yes");
    site.assert_no_writes();

    let nodes = site.status()["nodes"].take();
    let field = |node: usize, key: &str| nodes[node][key].as_str().unwrap();
    roll(&["--node", field(0, "instance")]).exits(0);
    let before = site.instances();
    assert!(!before.contains(field(0, "instance")) && before.contains(field(1, "instance")));
    roll(&["--all", "--skip-node", field(1, "node")]).exits(0);
    assert_eq!(Vec::from_iter(site.instances().intersection(&before)), [field(1, "instance")]);
    site.assert_settled();

    let before = site.instances();
    site.cluster.configure(&file([web(2, 1, json!({}))]));
    roll(&["--pause"]).exits(0).says("paused in cluster prod: web");
    site.run(&APPLY).exits(0).prints("paused");
    roll(&["--resume", "--node", "nobody"]).exits(1);
    assert_eq!(site.status()["rollout"], "paused, 2 of 2 outdated");
    assert_eq!(site.instances(), before);
    roll(&["--resume"]).exits(0);
    assert!(site.instances().is_disjoint(&before));
    site.assert_settled();

    site.cluster.configure(&file([web(2, 2, json!({}))]));
    site.allow_disruptions(0);
    site.spawn(&APPLY).until_it_says(HELD).signal("INT").finish().exits(3);
    site.allow_disruptions(1);
    roll(&["--abort"]).exits(0).says("aborted in cluster prod: web");
    let group = site.cluster.group(GROUP);
    assert_eq!(launch_data(&site.cluster.aws, &group)["ImageId"], IMAGES[1]);
    assert!(tag(&group, "poolwright/failed").is_some());
    site.assert_unharmed();
    site.run(&APPLY).exits(3).says("roll --retry");
}
