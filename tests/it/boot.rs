//! User data as it reaches EC2, handed to the real parsers and shells in `tests/boot`.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::state::launch_data;
use crate::support::workspace::Running;

const CONFIG: &str = include_str!("../boot/cluster.yaml");

#[test]
#[cfg_attr(feature = "without-boot", ignore = "needs tests/boot")]
fn every_familys_user_data_parses_and_joins_once_in_service() {
    let cluster = Cluster::from_text(CONFIG);
    cluster.apply(&[]).exits(0);
    let config: Value = serde_saphyr::from_str(CONFIG).unwrap();
    for name in config["worker"]["nodePools"].as_array().unwrap().iter().map(|pool| pool["name"].as_str().unwrap()) {
        let data = launch_data(&cluster.aws, &cluster.group(&format!("prod-{name}")));
        cluster.workspace.write(name, STANDARD.decode(data["UserData"].as_str().unwrap()).unwrap());
    }
    let mut checks = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/boot/run"));
    let outcome = Running::start(checks.arg(cluster.workspace.folder())).finish().exits(0).says("\nOK");
    eprint!("{}", outcome.stderr);
}
