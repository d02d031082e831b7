//! Managed instance groups, through the binary. Every group launches the template `new`.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::gce::Project;
use crate::support::kubernetes::ControlPlane;
use crate::support::site::APPLY;
use crate::support::workspace::Running;

fn zonal(name: &str, vms: Value) -> Value {
    json!({"name": name, "scope": "zones/europe-west1-b", "vms": vms})
}

fn regional(name: &str, vms: Value) -> Value {
    let policy = json!({"type": "OPPORTUNISTIC", "instanceRedistributionType": "NONE"});
    json!({"name": name, "scope": "regions/europe-west1", "vms": vms, "updatePolicy": policy})
}

#[test]
fn zonal_and_regional_groups_are_reported_and_rehearsed_without_aws() {
    let project = Project::with(json!([
        zonal("web-z", json!({"web-z-1": "old", "web-z-2": "new"})),
        zonal("batch-z", json!({"batch-z-1": "old"})),
        regional("web-r", json!({"web-r-1": "old", "web-r-2": "old"})),
    ]));
    project.tell(json!({"faults": [{"method": "aggregatedList", "status": 429}, {"method": "get", "status": 503}]}));
    let status = project.run(&["status", "-o", "json"]).exits(0).json();
    let pools = status["pools"].as_array().unwrap();
    assert_eq!(Vec::from_iter(pools.iter().map(|pool| &pool["pool"])), ["web-r", "web-z"]);
    assert_eq!(pools[1]["size"], json!({"min": 1, "desired": 2, "max": 2}));
    let node = &pools[1]["nodes"][0];
    assert_eq!(
        ["instance", "instanceType", "image", "standing"].map(|key| &node[key]),
        ["europe-west1-b/web-z-1", "e2-medium", "old-image", "outdated"]
    );
    project.run(&["drift"]).exits(2).prints("2 nodes and 2 outdated").prints("2 nodes and 1 outdated");
    project.run(&["rehearse"]).exits(0).prints("never fewer than 2");
    project.run(&["pin"]).exits(0);
    assert_eq!(project.writes(), [""; 0]);
}

#[test]
fn a_size_outside_the_bounds_is_drift() {
    let project = Project::with(json!([zonal("web-z", json!({"web-z-1": "new"}))]));
    project.run(&["drift"]).exits(0);
    project.tell(json!({"groups": [zonal("web-empty", json!({}))]}));
    project.run(&["drift"]).exits(2).prints("outside 1 to 2");
}

#[test]
fn a_group_that_cannot_be_rolled_safely_is_refused() {
    let template = |name: &str| format!("projects/shop/global/instanceTemplates/{name}");
    let canary = json!({"instanceTemplate": template("next"), "targetSize": {"fixed": 1}});
    let cases = [
        (json!({"updatePolicy": {"type": "PROACTIVE"}}), "PROACTIVE"),
        (json!({"scope": "regions/europe-west1"}), "instanceRedistributionType"),
        (json!({"status": {"autoscaler": "projects/shop/zones/europe-west1-b/autoscalers/web"}}), "autoscaler"),
        (json!({"versions": [{"instanceTemplate": template("new")}, canary]}), "several versions"),
        (json!({"statefulPolicy": {"preservedState": {"disks": {"data": {"autoDelete": "NEVER"}}}}}), "stateful"),
        (json!({"standbyPolicy": {"mode": "SCALE_OUT_POOL"}, "targetStoppedSize": 1}), "standby pool"),
    ];
    let groups = cases.iter().enumerate().map(|(index, (settings, _))| {
        patched(zonal(&format!("web-{index}"), json!({format!("web-{index}-1"): "old"})), settings.clone())
    });
    let project = Project::with(groups.collect());
    let changes = project.run(&["plan", "-o", "json"]).changes();
    for (index, (_, why)) in cases.iter().enumerate() {
        let change = changes.iter().find(|it| it["pool"] == format!("web-{index}")).unwrap().to_string();
        assert!(change.contains("blocked") && change.contains(why), "{change}");
    }
    assert_ne!(project.run(&APPLY).code, Some(0));
    assert_eq!(project.writes(), [""; 0]);
}

#[test]
fn a_read_that_fails_is_not_taken_for_absence() {
    let project = Project::with(json!([zonal("web-z", json!({"web-z-1": "new"}))]));
    let fault = |fault: Value| project.tell(json!({"faults": [fault]}));
    fault(json!({"method": "aggregatedList", "reply": {"unreachables": ["zones/europe-west1-c"]}}));
    project.run(&["drift"]).exits(1).says("incomplete: zones/europe-west1-c");
    fault(json!({"method": "listManagedInstances", "status": 403}));
    project.run(&["drift"]).exits(1).says("allow compute.instanceGroupManagers.list");
    project.sign_in("dummy-revoked");
    project.run(&["drift"]).exits(1).says("invalid_grant").says("gcloud auth application-default login");
}

#[test]
fn a_read_outlasts_a_dropped_connection_an_empty_page_and_a_token_that_ends_early() {
    let project = Project::with(json!([zonal("web-z", json!({"web-z-1": "new", "web-z-2": "old"}))]));
    let faults = json!([
        {"method": "aggregatedList", "status": 0},
        {"method": "aggregatedList", "reply": {"items": {}, "nextPageToken": "0"}},
        {"method": "listManagedInstances", "status": 401},
        {"method": "listManagedInstances", "reply": {"managedInstances": [], "nextPageToken": "0"}},
    ]);
    project.tell(json!({ "faults": faults }));
    project.run(&["drift"]).exits(2).prints("2 nodes and 1 outdated");
    let expired = json!({"method": "aggregatedList", "status": 401});
    project.tell(json!({"faults": [expired, expired]}));
    project.run(&["drift"]).exits(1).says("gcloud auth application-default login");
}

#[test]
fn google_credentials_are_read_only_for_a_file_with_a_mig_match() {
    let project = Project::with(json!([zonal("web-z", json!({"web-z-1": "old"}))]));
    let config = file([pool("api", 1, 1)]);
    let aws = Cluster::applied(&config);
    let status = |config: &Value| {
        project.workspace.write("cluster.yaml", config.to_string());
        Running::start(project.command(&["status"]).envs(aws.aws.env())).finish()
    };
    let both = patched(config.clone(), json!({"discover": [{"match": "mig:namePrefix=web,max=2", "project": "shop"}]}));
    status(&both).exits(0).prints("prod-api").prints("web-z-1");
    project.workspace.write("google.json", "not JSON");
    status(&both).exits(1).says("getting Google credentials");
    status(&config).exits(0);
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_rollout_drains_each_vm_keeps_the_size_and_resumes() {
    let plane = ControlPlane::start();
    let mut project = Project::with(json!([
        zonal("web-z", json!({"web-z-1": "old"})),
        regional("web-r", json!({"web-r-1": "old", "web-r-2": "broken"})),
    ]));
    project.kubeconfig = Some(plane.admin.kubeconfig.clone());
    project.tell(json!({"kubelets": plane.kubelets(json!({"never_join": ["broken"]}))}));
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}});
    plane.apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 4, "selector": {"matchLabels": labels}, "template": pod},
    }));
    plane.wait_for("/apis/apps/v1/namespaces/default/deployments/web", |it| it["status"]["readyReplicas"] == 4);

    // The first reply is lost, and then the old VM may not be deleted, so its replacement goes instead.
    let lost = json!({"method": "createInstances", "status": 503, "late": true});
    project.tell(json!({"faults": [lost, {"method": "deleteInstances", "status": 403}]}));
    project.run(&["apply", "--yes", "--pool", "web-z"]).exits(1).says("compute.instanceGroupManagers.update");
    let status = project.run(&["status", "--pool", "web-z", "-o", "json"]).exits(0).json();
    assert_eq!(status["pools"][0]["size"]["desired"], 1);
    assert_eq!(status["pools"][0]["nodes"][0]["state"], "InService");
    assert_eq!(
        Vec::from_iter(status["pools"][0]["nodes"].as_array().unwrap().iter().map(|it| &it["cordoned"])),
        [false]
    );
    assert_eq!(project.writes(), ["createInstances", "createInstances", "deleteInstances", "deleteInstances"]);

    project.run(&APPLY).exits(0);
    let state = project.tell(json!({}));
    let mut vms = Vec::from_iter(state["vms"].as_object().unwrap().values().map(|vm| [&vm["group"], &vm["template"]]));
    vms.sort_by_key(|[group, _]| group.to_string());
    assert_eq!(vms, [["web-r", "new"], ["web-r", "new"], ["web-z", "new"]]);
    assert_eq!(project.writes().len(), 10);
    assert_eq!(plane.lost_undrained(), [""; 0]);
    assert!(plane.take_writes().iter().any(|it| it.resource == "pods/eviction"));
    for node in plane.list("/api/v1/nodes") {
        let marks = json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]).to_string();
        assert!(!marks.contains("poolwright/") && !marks.contains("unschedulable"), "{marks}");
    }
    project.run(&["drift"]).exits(0);

    // An operation that is done proves nothing, and a connection may drop after its write.
    let skipped = |method| json!({"method": method, "skipped": true});
    let dropped = |method| json!({"method": method, "status": 0, "late": true});
    let (create, delete) = ("createInstances", "deleteInstances");
    project.tell(json!({"faults": [skipped(create), dropped(create), skipped(delete), dropped(delete)]}));
    let roll = ["roll", "--all", "--yes", "--pool", "web-z"];
    project.run(&roll).exits(0).says("has no replacement").says("is not being deleted");
    assert_eq!(project.writes()[10..], [create, create, create, delete, delete, delete]);
    let vms = project.tell(json!({}))["vms"].take();
    let is_new = |name: &&String| state["vms"].get(name).is_none();
    assert_eq!((vms.as_object().unwrap().len(), vms.as_object().unwrap().keys().filter(is_new).count()), (3, 1));

    // With no machine to be had, the old node is left serving.
    let failed = json!({"error": {"errors": [{"code": "INTERNAL_ERROR", "message": "The operation broke"}]}});
    let faults =
        json!([{"method": "createInstances", "stockout": true}, {"method": "Operations.get", "reply": failed}]);
    project.tell(json!({ "faults": faults }));
    let rolling = Running::start(&mut project.command(&roll));
    drop(rolling.until_it_says("The operation broke").until_it_says("The zone has no such machine"));
    assert_eq!(project.writes()[16..], ["createInstances"]);
}
