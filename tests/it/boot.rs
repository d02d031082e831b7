//! User data as it reaches EC2, handed to the real parsers, shells and cloud-init in `tests/boot`.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::state::launch_data;
use crate::support::workspace::Running;

/// Gives the script `run` a folder that has the user data of each pool of `config`.
fn check(config: &str, run: &str) {
    let cluster = Cluster::from_text(config);
    cluster.apply(&[]).exits(0);
    let config: Value = serde_saphyr::from_str(config).unwrap();
    for name in config["worker"]["nodePools"].as_array().unwrap().iter().map(|pool| pool["name"].as_str().unwrap()) {
        let data = launch_data(&cluster.aws, &cluster.group(&format!("prod-{name}")));
        cluster.workspace.write(name, STANDARD.decode(data["UserData"].as_str().unwrap()).unwrap());
    }
    let mut checks = Command::new(format!("{}/{run}", env!("CARGO_MANIFEST_DIR")));
    let outcome = Running::start(checks.arg(cluster.workspace.folder())).finish().exits(0).says("\nOK");
    eprint!("{}", outcome.stderr);
}

#[test]
#[cfg_attr(feature = "without-boot", ignore = "needs tests/boot")]
fn every_familys_user_data_parses_and_joins_once_in_service() {
    check(include_str!("../boot/cluster.yaml"), "tests/boot/run");
}

#[test]
#[cfg_attr(feature = "without-nodes", ignore = "needs tests/nodes")]
fn real_cloud_init_boots_amazon_linux_user_data() {
    check(include_str!("../boot/cloud-init/cluster.yaml"), "tests/boot/cloud-init/run");
}
