use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::Running;
use crate::config::file::File;
use crate::import::{Imported, Source, from_source};
use crate::model::live::{Group, Live};
use crate::model::spec::GroupTag;
use crate::{config, desired};

const HEAD: &str = "kind: ClusterConfig\nmetadata: {name: prod, region: us-west-2}\n";
const VPC: &str = "vpc: {subnets: {public: {us-west-2a: {id: subnet-a}}}}\n";

struct Outcome(Imported);

fn import_in(running: Option<&Running>, text: &str) -> Outcome {
    Outcome(from_source(Source::read("in.yaml", text.as_bytes()).unwrap(), running).unwrap())
}

fn import(rest: &str) -> Outcome {
    import_in(None, &format!("{HEAD}{VPC}{rest}"))
}

fn group(keys: &str) -> Outcome {
    import(&format!("nodeGroups: [{{name: a, {keys}}}]"))
}

fn managed(keys: &str) -> Outcome {
    import(&format!("managedNodeGroups: [{{name: a, {keys}}}]"))
}

impl Outcome {
    /// The file as `validate` reads it, which has to be with nothing left to do.
    #[track_caller]
    fn ready(&self) -> File {
        let mut loaded = config::load("cluster.yaml", self.0.text.as_bytes());
        loaded.check(desired::check);
        assert!(self.0.to_do.is_empty() && !loaded.has_errors(), "{}", self.0.text);
        loaded.config.unwrap().file
    }

    fn at(&self, pointer: &str) -> Value {
        let document = config::read_foreign("out.yaml", self.0.text.as_bytes()).unwrap();
        document.pointer(pointer).cloned().unwrap_or_default()
    }

    /// Of the only pool, by a dotted path.
    fn key(&self, path: &str) -> Value {
        self.at(&format!("/worker/nodePools/0/{}", path.replace('.', "/")))
    }

    #[track_caller]
    fn asks(&self, word: &str) {
        assert!(self.0.to_do.iter().any(|line| line.contains(word)), "{word}: {}", self.0.text);
    }

    fn role_policies(&self) -> Vec<String> {
        self.ready();
        let config = config::load("cluster.yaml", self.0.text.as_bytes()).config.unwrap();
        let built = desired::build(&config, &desired::assumed_facts(&config), &Live::default());
        let arns = &built.pools[0].role.as_ref().unwrap().managed_policies;
        arns.iter().map(|arn| arn.rsplit('/').next().unwrap().to_owned()).collect()
    }
}

#[test]
fn a_key_or_a_default_of_eksctls_becomes_ours() {
    let block = "capacityReservation: {capacityReservationTarget: {capacityReservationID: cr-1}}, \
                 instanceMarketOptions: {marketType: capacity-block}, efaEnabled: true";
    let selector = "instanceSelector: {vCPUs: 2, memory: 4GiB}";
    let admin = "bottlerocket.settings.host-containers.admin.enabled";
    for (outcome, path, value) in [
        (group("volumeType: io1"), "rootVolume.iops", json!(100)),
        (group("volumeType: gp2, volumeIOPS: 3000, volumeThroughput: 125"), "rootVolume.iops", json!(null)),
        (group("volumeSize: 0, volumeName: /dev/xvda"), "rootVolume.size", json!(20)),
        (group("amiFamily: Bottlerocket, ssh: {publicKeyName: ops}"), admin, json!(true)),
        (group("amiFamily: Bottlerocket, ssh: {allow: false, publicKeyName: ops}"), admin, json!(null)),
        (group("ebsOptimized: true, enclaveEnabled: true"), "enclaveOptions.enabled", json!(true)),
        (group("enableDetailedMonitoring: true"), "detailedMonitoring", json!(true)),
        (group("instanceType: t3.large, cpuCredits: Unlimited"), "cpuCredits", json!("unlimited")),
        (group(block), "instanceMarketOptions.marketType", json!("capacity-block")),
        (group("instancePrefix: eu, instanceName: web"), "instanceTags.Name", json!("eu-web")),
        (group("clusterDNS: 169.254.20.10"), "kubelet.flags", json!(["--cluster-dns=169.254.20.10"])),
        (group("amiFamily: AmazonLinux2023, ami: 'resolve:ssm:/golden'"), "image.ssmParameter", json!("/golden")),
        (group(selector), "autoScalingGroup.mixedInstances.instanceRequirements.memoryMiB.max", json!(4096)),
        (
            group("securityGroups: {withShared: no, withLocal: no, attachIds: [sg-1]}"),
            "clusterSecurityGroup",
            json!(false),
        ),
        (group("desiredcapacity: 4, nodeRepairConfig: {enabled: false}"), "autoScalingGroup.minSize", json!(4)),
        (managed("releaseVersion: 1.31.2-20241115"), "image.version", json!("v20241115")),
        (managed("amiFamily: Bottlerocket, releaseVersion: 1.26.2-360b7a38"), "image.version", json!("1.26.2")),
        (managed("releaseVersion: 1.31.2-20241115"), "kubernetesVersion", json!("1.31")),
        (managed("releaseVersion: 1.27.9-20240202"), "image.family", json!("AL2")),
        (managed("updateConfig: {maxUnavailable: 2}"), "rollout", json!({"maxSurge": 2})),
        (managed("updateConfig: {maxUnavailablePercentage: 50}"), "rollout", json!({"maxSurge": "50%"})),
        (
            group("kubeletExtraConfig: {a: yes, b: 'no', c: 0.50}"),
            "kubelet.config",
            json!({"a": true, "b": "no", "c": 0.5}),
        ),
        (managed(""), "replaces", json!({"nodeGroup": "a"})),
    ] {
        outcome.ready();
        assert_eq!(outcome.key(path), value, "{}", outcome.0.text);
    }
}

#[test]
fn what_the_file_does_not_say_is_a_blank_and_never_a_guess() {
    for (outcome, path) in [
        (group("efaEnabled: true"), "placement.groupName"),
        (group("ami: ami-1"), "image.family"),
        (group("amiFamily: Ubuntu2204"), "amiId"),
        (group("amiFamily: Ubuntu2204, ami: ami-1"), "userData"),
        (group("ssh: {allow: true}"), "keyName"),
        (group("maxSize: 010"), "autoScalingGroup.maxSize"),
        (group("amiFamily: AmazonLinux2023, ami: ami-1, volumeSize: 0"), "rootVolume.size"),
        (group("iam: {attachPolicyARNs: ['arn:aws:iam::aws:policy/A', null]}"), "iam.role.managedPolicies.0.arn"),
        (managed("iam: {instanceRoleARN: 'arn:aws:iam::123456789012:role/n'}"), "iam.instanceProfile.arn"),
        (managed("launchTemplate: {id: lt-1}"), "instanceType"),
        (managed("launchTemplate: {id: lt-1}"), "rootVolume.size"),
    ] {
        assert_eq!(outcome.key(path), "<fill in>", "{}", outcome.0.text);
        assert!(!outcome.0.to_do.is_empty() && config::load("c.yaml", outcome.0.text.as_bytes()).has_errors());
    }
}

#[test]
fn a_dropped_key_that_changes_nodes_is_work_left() {
    for (outcome, key) in [
        (managed("nodeRepairConfig: {enabled: true}"), "`nodeRepairConfig`"),
        (group("connectionTracking: {udpTimeout: 30}"), "`connectionTracking`"),
        (group("containerRuntime: dockerd"), "`containerRuntime`"),
        (group("volumeName: /dev/sdf"), "`volumeName`"),
        (group("securityGroups: {withShared: false}"), "`securityGroups.withShared"),
        (group("iam: {instanceRoleName: nodes}"), "`iam.instanceRoleName`"),
        (group("iam: {withAddonPolicies: {future: true}}"), "`iam.withAddonPolicies.future`"),
        (group("instanceSelector: {vCPUs: 2, deny: 't.*'}"), "`instanceSelector.deny`"),
        (group("amiFamily: Bottlerocket, preBootstrapCommands: [date]"), "`preBootstrapCommands`"),
        (group("amiFamily: AmazonLinux2, overrideBootstrapCommand: ./join"), "`overrideBootstrapCommand`"),
        (group("labels: {alpha.eksctl.io/nodegroup-name: a}"), "alpha.eksctl.io/nodegroup-name"),
        (group("tags: {Team: '${TEAM}'}"), "${TEAM}"),
    ] {
        outcome.asks(key);
    }
}

#[test]
fn what_validate_would_refuse_is_left_out_or_blank() {
    let outcome = group("labels: {node-role.kubernetes.io/web: '', team: a}, tags: {'aws:x': b, Team: a}");
    outcome.asks("node-role.kubernetes.io/web");
    assert_eq!((outcome.key("nodeLabels"), outcome.key("instanceTags")), (json!({"team": "a"}), json!({"Team": "a"})));
    assert!(!config::load("cluster.yaml", outcome.0.text.as_bytes()).has_errors(), "{}", outcome.0.text);

    let outcome = group("volumeType: floppy, taints: [{key: a, effect: Never}]");
    outcome.asks("floppy");
    assert_eq!([outcome.key("rootVolume.type"), outcome.key("taints.0.effect")], ["<fill in>"; 2]);
}

#[test]
fn each_command_runs_by_itself_whatever_the_one_before_it_did() {
    let entries =
        json!(["#!/bin/bash\n[ -b /none ] || exit 0\necho no", "false\necho 'one'", "A=1; cd /; false", "echo two$A"]);
    for family in ["AmazonLinux2023", "AmazonLinux2"] {
        let file = managed(&format!("amiFamily: {family}, preBootstrapCommands: {entries}")).ready();
        let script = file.worker.node_pools[0].pre_bootstrap_commands.join("\n");
        let ran = Command::new("bash").args(["-o", "errexit", "-c", &script]).env_remove("A").output().unwrap();
        assert_eq!((ran.status.code(), ran.stdout.as_slice()), (Some(0), b"one\ntwo\n".as_slice()), "{script}");
    }
}

#[test]
fn an_overridden_bootstrap_becomes_keys() {
    let call =
        json!("#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--register-with-taints=a=b:NoSchedule'");
    let outcome = managed(&format!("ami: ami-1, overrideBootstrapCommand: {call}"));
    outcome.ready();
    assert_eq!(
        [outcome.key("image.family"), outcome.key("amiId"), outcome.key("taints.0.value")],
        ["AL2", "ami-1", "b"]
    );

    let call = json!(
        "#!/bin/bash\nsource /var/lib/cloud/scripts/eksctl/bootstrap.helper.sh\n\
         /etc/eks/bootstrap.sh ${CLUSTER_NAME} --kubelet-extra-args \"--node-labels=${NODE_LABELS} --v=4\"\n"
    );
    let pool =
        group(&format!("labels: {{a: b}}, overrideBootstrapCommand: {call}")).ready().worker.node_pools.remove(0);
    assert_eq!(
        json!([pool.kubelet.flags, pool.node_labels, pool.pre_bootstrap_commands]),
        json!([["--v=4"], {"a": "b"}, []])
    );

    let spec = json!({"kubelet": {"config": {"maxPods": 9}, "flags": ["--node-labels=c=d"]}});
    let config = json!(json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}).to_string());
    let outcome =
        group(&format!("kubeletExtraConfig: {{cpuManagerPolicy: static}}, overrideBootstrapCommand: {config}"));
    outcome.ready();
    assert_eq!(outcome.key("kubelet.config"), json!({"cpuManagerPolicy": "static", "maxPods": 9}));
    assert_eq!(outcome.key("nodeLabels"), json!({"c": "d"}));
}

#[test]
fn a_cluster_from_before_al2023_stays_on_al2_with_its_kubelet_settings() {
    let head = HEAD.replace("name: prod", "name: prod, version: '1.22'");
    let outcome = import_in(None, &format!("{head}{VPC}nodeGroups: [{{name: a, kubeletExtraConfig: {{maxPods: 9}}}}]"));
    assert!(outcome.ready().worker.node_pools[0].pre_bootstrap_commands[0].contains(r#"{"maxPods":9}"#));
    assert_eq!(outcome.key("image.family"), "AL2");
}

#[test]
fn a_role_has_the_cnis_policy_only_where_eksctls_had() {
    let has = |outcome: Outcome| {
        let policies = outcome.role_policies();
        ["AmazonEKS_CNI_Policy", "AmazonSSMManagedInstanceCore"].map(|name| policies.iter().any(|it| it == name))
    };
    let listing = |name: &str| group(&format!("iam: {{attachPolicyARNs: ['arn:aws:iam::aws:policy/{name}']}}"));
    assert_eq!(has(group("")), [true, true]);
    assert_eq!(has(import("iam: {withOIDC: true}\nnodeGroups: [{name: a}]")), [false, true]);
    assert_eq!(has(listing("AmazonEKSWorkerNodePolicy")), [false, false]);
    assert_eq!(has(listing("AmazonEKS_CNI_Policy")), [true, false]);
}

#[test]
fn every_addon_policy_grants_something_and_all_fit_one_role() {
    let grants = [
        ("imageBuilder", "AmazonEC2ContainerRegistryPowerUser"),
        ("cloudWatch", "CloudWatchAgentServerPolicy"),
        ("ebs", "service-role/AmazonEBSCSIDriverPolicy"),
        ("externalDNS", "route53:ListTagsForResource"),
        ("certManager", "arn:aws:route53:::change/*"),
        ("appMesh", "appmesh:*"),
        ("appMeshPreview", "servicediscovery:GetOperation"),
        ("fsx", "fsx:*"),
        ("efs", "ec2:DescribeSubnets"),
        ("xRay", "xray:PutTraceSegments"),
        ("albIngress", "elasticloadbalancing:CreateTargetGroup"),
        ("awsLoadBalancerController", "wafv2:GetWebACL"),
        ("autoScaler", "NodeRole"),
    ];
    let with = |keys: String| group(&format!("iam: {{withAddonPolicies: {{{keys}}}}}"));
    for (key, grant) in grants {
        assert_eq!([true, false].map(|on| with(format!("{key}: {on}")).0.text.contains(grant)), [true, false], "{key}");
    }
    with(grants.map(|(key, _)| format!("{key}: true")).join(", ")).ready();
}

#[test]
fn a_group_is_autoscaled_only_where_the_file_shows_an_autoscaler() {
    let sized = "minSize: 0, desiredCapacity: 6, maxSize: 8";
    let file = managed(sized).ready();
    assert_eq!((file.addons.cluster_autoscaler.enabled, file.worker.node_pools[0].sizes()), (false, (6, 8)));

    let file = managed(&format!("{sized}, iam: {{withAddonPolicies: {{autoScaler: true}}}}")).ready();
    let pool = &file.worker.node_pools[0];
    assert!(pool.is_autoscaled() && file.lends_role_to_autoscaler(pool) && !file.addons.cluster_autoscaler.deploy);
    assert_eq!(pool.sizes(), (1, 8));

    let hidden = managed(&format!("{sized}, disablePodIMDS: true, iam: {{withAddonPolicies: {{autoScaler: true}}}}"));
    hidden.asks("iam.roleArn");
    assert!(hidden.0.notes.iter().any(|note| note.contains("autoScaler` does not give")), "{}", hidden.0.text);

    let role = "arn:aws:iam::123456789012:role/scaler";
    let account = format!("{{metadata: {{name: cluster-autoscaler}}, attachRoleARN: '{role}'}}");
    let file =
        import(&format!("iam: {{serviceAccounts: [{account}]}}\nmanagedNodeGroups: [{{name: a, {sized}}}]")).ready();
    assert!(file.worker.node_pools[0].is_autoscaled());
    assert_eq!(file.addons.cluster_autoscaler.iam.role_arn.as_deref(), Some(role));
}

#[test]
fn the_autoscalers_tags_become_keys() {
    let tags = [
        ("enabled", "true"),
        ("prod", "owned"),
        ("node-template/label/team", "a"),
        ("node-template/taint/gpu", "true"),
        ("node-template/taints/old", "x"),
        ("node-template/resources/nvidia.com/gpu", "1"),
    ];
    let tags = Value::from_iter(tags.map(|(key, value)| (format!("k8s.io/cluster-autoscaler/{key}"), value)));
    let outcome = group(&format!(
        "minSize: 0, maxSize: 5, labels: {{team: a}}, taints: {{gpu: 'true:NoSchedule'}}, tags: {tags}"
    ));
    assert_eq!(
        outcome.key("autoscaling.clusterAutoscaler"),
        json!({"enabled": true, "resources": {"nvidia.com/gpu": "1"}})
    );
    assert_eq!((outcome.key("instanceTags"), outcome.0.to_do.len()), (Value::Null, 1), "{}", outcome.0.text);
    outcome.asks("iam.roleArn");
}

fn running() -> Running {
    let subnets =
        [("subnet-a", "a", false), ("subnet-b", "b", false), ("subnet-c", "a", true), ("subnet-d", "b", true)];
    Running {
        account: "123456789012".into(),
        version: Some("1.34".into()),
        public: subnets.map(|(id, _, public)| (id.to_owned(), public)).into(),
        zones: subnets.map(|(id, zone, _)| (id.to_owned(), format!("us-west-2{zone}"))).into(),
        ..Running::default()
    }
}

#[test]
fn a_group_keeps_its_zones_with_and_without_a_look_up() {
    const BLANK: &str = "<fill in>";
    let unzoned = "vpc: {subnets: {private: {one: {id: subnet-a}, two: {id: subnet-b}}}}\n";
    for (top, keys, without, with) in [
        ("", "", vec![BLANK; 3], vec!["subnet-c", "subnet-d"]),
        (
            "availabilityZones: [us-west-2a, us-west-2b]\n",
            "privateNetworking: true",
            vec![BLANK; 2],
            vec!["subnet-a", "subnet-b"],
        ),
        (unzoned, "privateNetworking: true, availabilityZones: [us-west-2b]", vec![BLANK], vec!["subnet-b"]),
        (unzoned, "privateNetworking: true, efaEnabled: true", vec![BLANK], vec![BLANK]),
        ("vpc: {subnets: {public: {us-west-2b: {cidr: 10.0.0.0/19}}}}\n", "", vec![BLANK], vec!["subnet-d"]),
        ("", "subnets: [subnet-gone]", vec!["subnet-gone"], vec![BLANK]),
    ] {
        for (running, ids) in [(None, without), (Some(&running()), with)] {
            let outcome = import_in(running, &format!("{HEAD}{top}nodeGroups: [{{name: a, {keys}}}]"));
            let subnets = outcome.at("/subnets");
            assert_eq!(
                Value::from_iter(subnets.as_array().unwrap().iter().map(|it| it["id"].clone())),
                json!(ids),
                "{top}{keys}"
            );
        }
    }
}

#[test]
fn a_group_that_runs_gives_its_name_size_and_subnets_and_the_cluster_its_version() {
    let tags = BTreeMap::from([("alpha.eksctl.io/nodegroup-name".to_owned(), GroupTag::propagated("a"))]);
    let mut live = Group { name: "eksctl-prod-a-X1".into(), desired_capacity: 7, tags, ..Group::default() };
    live.spec.subnets = ["subnet-d".to_owned()].into();
    let head = HEAD.replace("name: prod", "name: prod, version: '1.27'");
    let outcome =
        import_in(Some(&Running { groups: vec![live], ..running() }), &format!("{head}nodeGroups: [{{name: a}}]"));
    assert_eq!(outcome.ready().worker.node_pools[0].sizes(), (7, 7));
    let found = [outcome.key("replaces"), outcome.at("/subnets/0/id"), outcome.at("/kubernetesVersion")];
    assert_eq!(found, ["eksctl-prod-a-X1", "subnet-d", "1.34"]);
}

#[test]
fn an_image_that_the_running_cluster_has_outgrown_is_work_left() {
    let import = |keys: &str| import_in(Some(&running()), &format!("{HEAD}managedNodeGroups: [{{name: a, {keys}}}]"));
    import("amiFamily: AmazonLinux2").asks("AL2");
    import("amiFamily: AmazonLinux2023, releaseVersion: 1.30.4-20240928").asks("`releaseVersion`");
    import("amiFamily: AmazonLinux2023, releaseVersion: 1.31.2-20241115").ready();
}

#[test]
fn a_limit_of_pods_that_eks_worked_out_is_asked_for() {
    let cni = |values: &str| format!("addons: [{{name: vpc-cni, configurationValues: {}}}]\n", json!(values));
    let prefixes = cni(r#"{"env": {"ENABLE_PREFIX_DELEGATION": "true"}}"#);
    let custom = cni("env:\n  AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG: 'true'\n");
    for top in [prefixes.as_str(), &custom, "kubernetesNetworkConfig: {ipFamily: IPv6}\n"] {
        import(&format!("{top}managedNodeGroups: [{{name: a}}]")).asks("kubelet.config.maxPods");
        import(&format!("{top}managedNodeGroups: [{{name: a, maxPodsPerNode: 110}}]")).ready();
        import(&format!("{top}nodeGroups: [{{name: a}}]")).ready();
    }
    import(&(prefixes.replace("true", "false") + "managedNodeGroups: [{name: a}]")).ready();
}

#[test]
fn a_value_that_one_pool_may_not_have_stays_with_the_others() {
    let windows = "amiFamily: WindowsServer2022CoreContainer";
    let groups = [("a", ""), ("b", windows), ("c", ""), ("d", windows), ("e", "")];
    let groups = groups.map(|(name, keys)| format!("- {{name: {name}, volumeSize: 30, {keys}}}\n")).concat();
    let outcome = import(&format!("nodeGroups:\n{groups}"));
    let sizes =
        ["defaults", "nodePools/0", "nodePools/1"].map(|it| outcome.at(&format!("/worker/{it}/rootVolume/size")));
    assert_eq!(json!(sizes), json!([30, null, "<fill in>"]));
    assert!(matches!(&outcome.0.to_do[..], [only] if only.starts_with("pools b, d: ")), "{}", outcome.0.text);
}

#[test]
fn a_pool_gets_the_system_and_the_version_that_its_group_runs() {
    let import = |images: [&str; 2], keys: &str| {
        let mut running = Running { version: Some("1.32".into()), ..running() };
        for (name, image) in ["a", "b"].into_iter().zip(images) {
            let tags = BTreeMap::from([("eks:nodegroup-name".to_owned(), GroupTag::propagated(name))]);
            running.groups.push(Group { name: name.into(), tags, ..Group::default() });
            running.images.insert(name.into(), image.to_owned());
        }
        let head = HEAD.replace("name: prod", "name: prod, version: '1.30'");
        import_in(Some(&running), &format!("{head}managedNodeGroups: [{{name: a, {keys}}}, {{name: b}}]"))
    };
    let (al2, al2023) = ("amazon-eks-node-1.32-v20250101", "amazon-eks-node-al2023-x86_64-standard-1.31-v20250101");
    let same = import([al2, al2], "");
    assert_eq!([same.at("/kubernetesVersion"), same.at("/worker/defaults/image/family")], ["1.32", "AL2"]);
    let pools = import([al2, al2023], "").ready().worker.node_pools;
    let found = Vec::from_iter(pools.iter().map(|it| json!([it.image.family, it.kubernetes_version])));
    assert_eq!(found, [json!(["AL2", "1.32"]), json!(["AL2023", "1.31"])]);
    import([al2, al2], "releaseVersion: 1.30.4-20240928").asks("`releaseVersion`");
}

#[test]
fn an_overridden_bootstrap_has_the_last_word() {
    let spec = json!({"kubelet": {"config": {"maxPods": 58}}});
    let config = json!(json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}).to_string());
    let outcome = group(&format!("maxPodsPerNode: 20, overrideBootstrapCommand: {config}"));
    outcome.ready();
    assert_eq!(outcome.key("kubelet"), json!({"config": {"maxPods": 58}}));

    let keys = "taints: [{key: a, effect: NoSchedule}], overrideBootstrapCommand: /etc/eks/bootstrap.sh prod";
    group(keys).asks("never gave them");
    managed(keys).ready();
}

#[test]
fn an_autoscalers_tag_that_is_false_is_not_turned_on_without_a_word() {
    group("minSize: 1, maxSize: 3, tags: {k8s.io/cluster-autoscaler/enabled: false}").asks("is false");
}
