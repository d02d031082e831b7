//! `import` of another tool's file, through the binary, and what `validate` says of such files.

use std::net::TcpListener;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::import::{pools, with_role};
use crate::support::cluster::Cluster;
use crate::support::configs::{file, pool};
use crate::support::moto::{ACCOUNT, SUBNETS};
use crate::support::workspace::{Running, Workspace};

const BARE: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: prod, region: us-west-2}\n\
                    nodeGroups: [{name: web, privateNetworking: true, tags: {CostCenter: 42}}]\n";

#[test]
fn an_eksctl_file_becomes_a_valid_one_with_its_defaults_written_out() {
    let workspace = Workspace::new();
    workspace.write("eksctl.yaml", include_str!("../fixtures/import/eksctl.yaml"));
    let outcome = workspace.run(&["import", "eksctl.yaml", "-f", "cluster.yaml"]).exits(0);
    let text = workspace.read("cluster.yaml");
    assert!(!outcome.stderr.contains("looked up"), "{outcome}");
    workspace.run(&["validate"]).exits(0);
    for key in ["`cloudWatch`", "the group's 3 nodes", "port 22"] {
        assert!(outcome.stderr.contains(key) && text.contains(key), "{key}");
    }
    assert!(text.contains("    enabled: true\n    deploy: false\n"), "{text}");
    assert!(text.contains("kubernetesVersion: \"1.30\""), "{text}");
    let pools = pools(&text);
    for (pointer, value) in [
        ("/0/instanceType", json!("m5.large")),
        ("/0/rootVolume", json!({"size": 80, "encrypted": false})),
        ("/0/metadataOptions/httpPutResponseHopLimit", json!(2)),
        ("/0/taints", json!([{"key": "dedicated", "value": "web", "effect": "NoSchedule"}])),
        ("/0/iam/policy/statements/0/actions", json!(["s3:GetObject"])),
        ("/1/subnets", json!([{"name": "private-second"}])),
        ("/1/autoScalingGroup/minSize", json!(2)),
        ("/1/autoScalingGroup/mixedInstances/onDemandPercentageAboveBaseCapacity", json!(100)),
        ("/2/autoScalingGroup/mixedInstances/onDemandPercentageAboveBaseCapacity", json!(0)),
        ("/2/subnets", json!([{"name": "public-us-west-2c"}])),
        ("/2/nodeLabels", json!({"team": "web", "canary": "no"})),
        ("/2/instanceTags", json!({"Env": "prod"})),
    ] {
        assert_eq!(pools.pointer(pointer), Some(&value), "{pointer}");
    }

    workspace.write("cluster.yaml", "mine");
    workspace.run(&["import", "eksctl.yaml", "-f", "cluster.yaml"]).exits(1).says("--force");
    workspace.run(&["import", "cluster.yaml"]).exits(1).says("neither an eksctl");
    assert_eq!(workspace.read("cluster.yaml"), "mine");
    workspace.run(&["import", "eksctl.yaml", "-f", "cluster.yaml", "--force"]).exits(0);
    assert_eq!(workspace.read("cluster.yaml"), text);
}

#[test]
fn a_kube_aws_file_is_valid_once_the_blanks_that_it_names_are_filled() {
    let workspace = Workspace::new();
    workspace.write("old.yaml", include_str!("../fixtures/import/kube-aws.yaml"));
    let outcome = workspace.run(&["import", "old.yaml"]).exits(3).says("subnet Subnet1: id:").says("fixed: userData:");
    let outcome = outcome.says("apiServer.certificateAuthority:").says("`customFiles`").says("`subnet`").says("`path`");
    assert!(!outcome.stdout.contains("hunter2") && !outcome.stderr.contains("hunter2"));
    let pools = pools(&outcome.stdout);
    assert_eq!(pools[0]["autoScalingGroup"]["mixedInstances"]["onDemandPercentageAboveBaseCapacity"], 0);
    assert_eq!((&pools[0]["targetGroup"], &pools[1]["autoscaling"]), (&Value::Null, &Value::Null));
    assert_eq!(pools[1]["detailedMonitoring"], true);
    assert_eq!(pools[0]["autoscaling"]["clusterAutoscaler"]["enabled"], true);
    assert_eq!((&pools[1]["instanceType"], &pools[1]["rootVolume"]["type"]), (&json!("t2.medium"), &json!("gp2")));

    let authority = format!("Authority: {}", STANDARD.encode("-----BEGIN CERTIFICATE-----"));
    let filled =
        with_role(&outcome.stdout).replace("Authority: \"<fill in>\"", &authority).replace("<fill in>", SUBNETS[1]);
    workspace.write("cluster.yaml", filled);
    workspace.run(&["validate"]).exits(0);
}

#[test]
fn a_kube_aws_file_from_before_pools_is_sent_to_import_which_converts_it() {
    let workspace = Workspace::new();
    let old = "clusterName: a\nregion: us-west-2\nexternalDNSName: a.example.com\nworkerCount: 4\n";
    workspace.write("cluster.yaml", old);
    workspace.run(&["validate"]).exits(1).says("is a kube-aws file").says("poolwright import");
    let outcome = workspace.run(&["import", "cluster.yaml"]).exits(3);
    assert_eq!(pools(&outcome.stdout)[0]["autoScalingGroup"]["minSize"], 4);
}

#[test]
fn with_credentials_the_subnets_and_the_old_group_are_looked_up_and_the_file_applies() {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    cluster.workspace.write("eksctl.yaml", BARE);
    let ids = || {
        let outcome = cluster.run(&["import", "eksctl.yaml", "-f", "cluster.yaml", "--force"]).exits(0);
        let written: Value = serde_saphyr::from_str(&cluster.workspace.read("cluster.yaml")).unwrap();
        let ids = Value::from_iter(written["subnets"].as_array().unwrap().iter().map(|it| it["id"].clone()));
        (ids, written["worker"]["nodePools"][0]["replaces"].clone(), outcome)
    };
    assert_eq!(ids().0, json!(SUBNETS));
    cluster.aws.seed(json!({"exports": {"eksctl-prod-cluster::SubnetsPrivate": SUBNETS[..2].join(",")}}));
    assert_eq!(ids().0, json!(SUBNETS[..2]));
    cluster.assert_no_writes();
    cluster.apply(&[]).exits(0);
    let launched = crate::support::state::launch_data(&cluster.aws, &cluster.group("prod-web"));
    let volumes = launched["TagSpecifications"].as_array().unwrap().iter().find(|it| it["ResourceType"] == "volume");
    assert!(volumes.unwrap()["Tags"].as_array().unwrap().contains(&json!({"Key": "CostCenter", "Value": "42"})));

    let launch = json!({"LaunchTemplateName": cluster.group("prod-web")["LaunchTemplate"]["LaunchTemplateName"]});
    let old = json!({"LaunchTemplate": launch, "MinSize": 0, "MaxSize": 1, "VPCZoneIdentifier": SUBNETS[2]});
    cluster.edit_group("old", "CreateAutoScalingGroup", old);
    cluster.tag_group("old", "alpha.eksctl.io/cluster-name", "prod");
    cluster.tag_group("old", "alpha.eksctl.io/nodegroup-name", "web");
    let (ids, replaces, _) = ids();
    assert_eq!((ids, replaces), (json!([SUBNETS[2]]), json!("old")));

    cluster.aws.deny("DescribeCluster");
    cluster.run(&["import", "eksctl.yaml"]).exits(3).says("could not be looked up").prints("<fill in>");
}

#[test]
fn groups_that_import_with_nothing_left_to_do_apply_and_converge() {
    let cluster = Cluster::new(&file([]));
    let policies = "{autoScaler: true, albIngress: true, certManager: true, efs: true, cloudWatch: true}";
    let groups = [
        "preBootstrapCommands: ['exit 0', 'false'], maxPodsPerNode: 20".to_owned(),
        "amiFamily: Bottlerocket, bottlerocket: {enableAdminContainer: true}, volumeType: io1".to_owned(),
        "volumeSize: 0, iam: {attachPolicyARNs: ['arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy']}".to_owned(),
        format!(
            "minSize: 1, maxSize: 3, iam: {{withAddonPolicies: {policies}}}, taints: {{a: 'b:NoSchedule'}}, \
             tags: {{k8s.io/cluster-autoscaler/node-template/taint/a: b}}"
        ),
    ];
    let entry = |(index, keys)| format!("- {{name: g{index}, privateNetworking: true, {keys}}}\n");
    let groups: String = groups.iter().enumerate().map(entry).collect();
    cluster
        .workspace
        .write("eksctl.yaml", format!("{}nodeGroups:\n{groups}", BARE.split_once("nodeGroups").unwrap().0));
    cluster.run(&["import", "eksctl.yaml", "-f", "cluster.yaml", "--force"]).exits(0);
    cluster.apply(&[]).exits(0);
    cluster.assert_converged();
}

#[test]
fn a_managed_group_becomes_a_pool_of_its_running_size_that_the_plan_drains_it_into() {
    let cluster = Cluster::new(&file([]));
    let request = json!({
        "clusterName": "prod", "nodegroupName": "web", "subnets": SUBNETS[..2],
        "nodeRole": format!("arn:aws:iam::{ACCOUNT}:role/eks-nodes"),
        "scalingConfig": {"minSize": 1, "maxSize": 4, "desiredSize": 3},
    });
    cluster.aws.call("eks", "CreateNodegroup", request);
    let theirs = BARE.replace("nodeGroups: [{", "managedNodeGroups: [{minSize: 1, maxSize: 4, ");
    cluster.workspace.write("eksctl.yaml", theirs);
    cluster.run(&["import", "eksctl.yaml", "-f", "cluster.yaml", "--force"]).exits(0);
    let text = cluster.workspace.read("cluster.yaml");
    let pool = &pools(&text)[0];
    assert_eq!(pool["replaces"], json!({"nodeGroup": "web"}));
    assert_eq!(pool["autoScalingGroup"], json!({"minSize": 3, "maxSize": 4}));
    assert!(pool["subnets"].as_array().unwrap().len() == 2 && !text.contains("addons:"), "{text}");
    cluster.run(&["plan"]).exits(0).prints("managed node group web, replaced by this pool");
}

#[test]
fn without_credentials_the_instance_metadata_is_not_asked() {
    let (workspace, metadata) = (Workspace::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    workspace.write("eksctl.yaml", BARE);
    let mut command = workspace.command(&["import", "eksctl.yaml"]);
    command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{}", metadata.local_addr().unwrap()));
    let outcome = Running::start(command.env_remove("AWS_EC2_METADATA_DISABLED")).finish().exits(3);
    assert!(!outcome.stderr.contains("could not be looked up"), "{outcome}");
    metadata.set_nonblocking(true).unwrap();
    assert!(metadata.accept().is_err());
}

#[test]
fn a_file_that_is_not_a_config_is_named_with_the_way_in() {
    let workspace = Workspace::new();
    let kops = "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\n---\napiVersion: kops.k8s.io/v1alpha2\n";
    for (text, what, way) in [
        (kops.to_owned(), "a kops spec", "import --cluster-name"),
        ("apiVersion: cluster.x-k8s.io/v1beta1\n".to_owned(), "a Cluster API manifest", "import --cluster-name"),
        ("AWSTemplateFormatVersion: 2010-09-09\n".to_owned(), "a CloudFormation template", "import --cluster-name"),
        ("resource \"aws_autoscaling_group\" \"a\" {\n}\n".to_owned(), "a Terraform configuration", "import --cluster"),
        (
            BARE.replace("prod", "{{ .Values.name }}").replace("metadata: {", "a: {{ .A }}\nb: {"),
            "a Go template",
            "render it",
        ),
        (format!("{{% set a = 1 %}}\n{BARE}"), "a Jinja template", "render it"),
        ("clusterName: \"{{ name }}\"\ns3URI: s3://a\n".to_owned(), "a Jinja or Go template", "render it"),
    ] {
        workspace.write("cluster.yaml", text);
        for command in [&["validate"][..], &["import", "cluster.yaml"]] {
            workspace.run(command).exits(1).says(what).says(way);
        }
    }
    let as_json = serde_saphyr::from_str::<Value>(BARE).unwrap().to_string();
    for text in [BARE, BARE.split_once('\n').unwrap().1, &as_json] {
        workspace.write("cluster.yaml", text);
        let outcome = workspace.run(&["validate"]).exits(1).says("an eksctl ClusterConfig").says("poolwright import");
        assert!(!outcome.stderr.contains("unknown key"), "{outcome}");
    }

    workspace.write("cluster.yaml", BARE.replace("apiVersion: ", "apiVersion:\u{a0}"));
    workspace.run(&["import", "cluster.yaml"]).exits(1).says("no-break space");

    let script = "      preBootstrapCommands:\n        - |\n          {{ .Id }}\n        - \"echo '{{.Id}}'\"\n";
    workspace.write(
        "cluster.yaml",
        format!("clusterName: a\nregion: us-west-2\nworker:\n  nodePools:\n    - nam: a\n{script}"),
    );
    workspace.run(&["validate"]).exits(1).says("unknown key `nam`");
}
