//! Rollouts of real kubelets and containers, which `tests/nodes` runs in namespaces of its own.

use std::process::Command;

#[test]
#[cfg_attr(feature = "without-nodes", ignore = "needs tests/nodes")]
fn real_pods_keep_serving_while_real_nodes_are_replaced() {
    let mut stories = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nodes/run"));
    // Not through `Running`, whose deadline would count the wait for other tests' control planes.
    let ran = stories.arg(env!("CARGO_BIN_EXE_poolwright")).output().unwrap();
    let said = String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success(), "{}\n{said}", ran.status);
    eprint!("{said}");
}
