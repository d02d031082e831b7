use std::process::Command;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{read, shell};
use crate::config::lock::Lock;
use crate::desired::cluster::Cluster;
use crate::import::Imported;
use crate::import::live::{self, Fleet, Found};
use crate::model::facts::{Account, ClusterFacts, Facts, Image};
use crate::model::live::{Group, Live, WarmPool};
use crate::model::marks;
use crate::model::spec::{GroupSpec, GroupTag, MixedInstances, TemplateData, Volume, WarmPoolSpec};
use crate::testing::fuzz::seeded;
use crate::{config, desired};

const AL2: &str = "amazon-eks-node-1.32-v20250101";
const AL2023: &str = "amazon-eks-node-al2023-x86_64-standard-1.32-v20250101";
const BOTTLEROCKET: &str = "bottlerocket-aws-k8s-1.32-x86_64-v1.30.0-0123abcd";
const WINDOWS: &str = "Windows_Server-2019-English-Full-EKS_Optimized-1.32-2025.01.15";

const TERRAFORM_AL2: &str = include_str!("../../../../tests/fixtures/import/boot/terraform-al2.txt");
const EKSCTL_AL2: &str = include_str!("../../../../tests/fixtures/import/boot/eksctl-al2.txt");
const MANAGED_AL2: &str = include_str!("../../../../tests/fixtures/import/boot/managed-al2.txt");
const NODE_CONFIG: &str = include_str!("../../../../tests/fixtures/import/boot/al2023.txt");
const SETTINGS: &str = include_str!("../../../../tests/fixtures/import/boot/bottlerocket.txt");
const POWERSHELL: &str = include_str!("../../../../tests/fixtures/import/boot/windows.txt");

fn disk(size: u32) -> Volume {
    Volume { size: Some(size), kind: Some("gp3".into()), delete_on_termination: true, ..Volume::default() }
}

/// A group for each pair of an image's name and user data.
fn fleet(groups: &[(&str, &str)]) -> Fleet {
    let cluster = ClusterFacts {
        version: "1.32".into(),
        endpoint: "https://prod.example".into(),
        certificate_authority: "Q0E=".into(),
        service_cidr: Some("172.20.0.0/16".into()),
        ..ClusterFacts::default()
    };
    let account = Account { id: "123456789012".into(), partition: "aws".into() };
    let facts = Facts { account, cluster: Some(cluster), ..Facts::default() };
    let mut fleet =
        Fleet { cluster: "prod".into(), region: "us-west-2".into(), facts, has_lock_file: true, ..Fleet::default() };
    for (index, (name, user_data)) in groups.iter().enumerate() {
        let (id, root_device) = (format!("ami-0{index}"), "/dev/xvda".to_owned());
        let image =
            Image { name: (*name).into(), arch: "x86_64".into(), root_device, from_aws: true, ..Image::default() };
        fleet.facts.images.insert(id.clone(), image);
        let template = TemplateData {
            image_id: Some(id),
            instance_type: Some("m6i.large".into()),
            instance_profile: Some("arn:aws:iam::123456789012:instance-profile/nodes".into()),
            volumes: [("/dev/xvda".to_owned(), disk(60))].into(),
            user_data: Some((*user_data).into()),
            ..TemplateData::default()
        };
        let spec =
            GroupSpec { min_size: 1, max_size: 3, subnets: ["subnet-0a".to_owned()].into(), ..GroupSpec::default() };
        let group = Group { name: format!("g{index}").into(), spec, desired_capacity: 1, ..Group::default() };
        fleet.groups.push(Found { group, template: Some(template), ..Found::default() });
    }
    fleet
}

fn template(fleet: &mut Fleet) -> &mut TemplateData {
    fleet.groups[0].template.as_mut().unwrap()
}

fn document(imported: &Imported) -> Value {
    serde_saphyr::from_str(&imported.text).unwrap()
}

/// The first pool of a file that is ready to use.
fn convert(fleet: &Fleet) -> (Value, Imported) {
    let imported = live::convert(fleet).unwrap();
    assert_eq!(imported.to_do, [""; 0], "{}", imported.text);
    (document(&imported)["worker"]["nodePools"][0].clone(), imported)
}

fn pool(image: &str, user_data: &str) -> Value {
    convert(&fleet(&[(image, user_data)])).0
}

fn says(imported: &Imported, words: &str) -> bool {
    imported.notes.iter().any(|note| note.contains(words))
}

/// What a plan would make of the file and its lock.
fn built(imported: &Imported) -> desired::Built {
    let mut loaded = config::load("cluster.yaml", imported.text.as_bytes());
    imported.lock.iter().for_each(|text| loaded.add_lock(Lock::read("cluster.lock.yaml", text.as_bytes())));
    let config = loaded.config.unwrap();
    desired::build(&config, &desired::assumed_facts(&config), &Live::default())
}

/// What the commands print in a pool's shell, and whether the node would go on to join.
fn run(pool: &Value, afterwards: &str) -> (String, bool) {
    let commands: Vec<String> = serde_json::from_value(pool["preBootstrapCommands"].clone()).unwrap();
    let script = format!("{}\n[[ $? == 0 ]]\n{afterwards}", commands.join("\n"));
    let output = Command::new("bash").args(["-o", "errexit", "-c", &script]).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), output.status.success())
}

#[test]
fn the_terraform_modules_script_becomes_keys_and_its_exports_reach_the_bootstrap() {
    let pool = pool(AL2, TERRAFORM_AL2);
    assert_eq!((&pool["image"], &pool["userData"]), (&json!({"family": "AL2"}), &Value::Null));
    assert_eq!(pool["nodeLabels"], json!({"team": "web", "tier": ""}));
    assert_eq!(pool["taints"], json!([{"key": "dedicated", "value": "web", "effect": "NoSchedule"}]));
    assert_eq!(pool["kubelet"]["flags"], json!(["--eviction-hard=memory.available<5%", "--cluster-dns=169.254.20.10"]));
    let seen = run(&pool, "printenv HTTPS_PROXY USE_MAX_PODS LOCAL_DISKS; echo ${B64_CLUSTER_CA-gone}");
    assert_eq!(seen, ("it's\n/etc/eks/bootstrap.sh other\nhttp://proxy:3128\nfalse\nraid0\ngone\n".into(), true));
}

#[test]
fn a_failure_stops_the_commands_only_if_it_stopped_the_script() {
    for (head, seen) in
        [("#!/bin/bash", ("on\n", true)), ("#!/bin/bash -e", ("", false)), ("#!/bin/sh\nset -ex", ("", false))]
    {
        let pool = pool(AL2, &format!("{head}\nfalse\necho on\nfalse\n/etc/eks/bootstrap.sh prod\n"));
        assert_eq!(run(&pool, ""), (seen.0.to_owned(), seen.1), "{head}");
    }
}

#[test]
fn the_line_break_before_a_boundary_is_no_part_of_a_script() {
    for end in ["", "\n"] {
        let part = |text: &str| format!("--B\r\nContent-Type: text/x-shellscript\r\n\r\n#!/bin/bash\n{text}{end}\r\n");
        let parts = [part("echo /data"), part("/etc/eks/bootstrap.sh prod")].concat();
        let text = format!("Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\r\n\r\n{parts}--B--\r\n");
        assert_eq!(run(&pool(AL2, &text), ""), ("/data\n".to_owned(), true));
    }
}

#[test]
fn a_stacks_signal_is_left_out() {
    let signal = "/opt/aws/bin/cfn-signal --exit-code $? \\\n  --stack nodes --resource NodeGroup\n";
    let script = format!("#!/bin/bash\nset -o xtrace\n/etc/eks/bootstrap.sh prod\n{signal}");
    let beside = NODE_CONFIG.replace("echo first\nexit 1\n", signal).replace("echo second\n", "");
    for (image, text) in
        [(AL2, script.as_str()), (AL2023, &beside), (WINDOWS, &POWERSHELL.replace("$env:HTTPS_PROXY", "#"))]
    {
        let (pool, imported) = convert(&fleet(&[(image, text)]));
        assert_eq!((&pool["preBootstrapCommands"], &pool["userData"]), (&Value::Null, &Value::Null), "{image}");
        assert!(says(&imported, "cfn-signal is left out"), "{image}");
    }
}

#[test]
fn a_new_group_does_not_pass_for_the_managed_one() {
    let mut fleet = fleet(&[(AL2, MANAGED_AL2)]);
    assert_eq!(convert(&fleet).0["nodeLabels"]["eks.amazonaws.com/nodegroup"], "web");
    fleet.groups[0].group.tags.insert(marks::STACK.into(), GroupTag::propagated("nodes"));
    let (pool, imported) = convert(&fleet);
    assert_eq!(pool["nodeLabels"], json!({"eks.amazonaws.com/capacityType": "ON_DEMAND"}));
    assert!(says(&imported, "label eks.amazonaws.com/nodegroup;"));
    assert_eq!(pool["kubelet"]["flags"], json!(["--max-pods=29"]));
    assert_eq!(run(&pool, "echo ${USE_MAX_PODS-unset}"), ("mine\nunset\n".into(), true));
}

#[test]
fn eksctls_files_become_keys_and_each_command_still_runs_by_itself() {
    let mut pool = pool(AL2, EKSCTL_AL2);
    assert_eq!(pool["nodeLabels"], json!({"team": "web", "node-lifecycle": "on-demand"}));
    assert_eq!(pool["taints"], json!([{"key": "gpu", "effect": "NoExecute"}]));
    assert_eq!(pool["kubelet"]["flags"], json!(["--max-pods=40"]));

    let root = tempfile::tempdir().unwrap();
    let etc = format!("{}/", root.path().display());
    pool = serde_json::from_str(&pool.to_string().replace("/etc/", &etc)).unwrap();
    std::fs::create_dir_all(root.path().join("kubernetes/kubelet")).unwrap();
    let config = root.path().join("kubernetes/kubelet/kubelet-config.json");
    std::fs::write(&config, r#"{"kubeReserved": {"cpu": "70m", "memory": "574Mi"}}"#).unwrap();
    let systemd = format!("$(sed -n s/^ExecStartPre=//p {etc}systemd/system/kubelet.service.d/*.conf)");
    assert_eq!(run(&pool, &systemd), ("one\ntwo\n".into(), true));
    let merged: Value = serde_json::from_slice(&std::fs::read(config).unwrap()).unwrap();
    assert_eq!(merged, json!({"kubeReserved": {"cpu": "300m", "memory": "574Mi"}}));
}

#[test]
fn node_configs_are_merged_and_scripts_run_apart() {
    for text in [NODE_CONFIG.to_owned(), NODE_CONFIG.replace('\n', "\r\n")] {
        let pool = pool(AL2023, &text);
        assert_eq!(pool["nodeLabels"], json!({"team": "api", "zone": "a"}));
        assert_eq!(pool["taints"], json!([{"key": "b", "value": "2", "effect": "NoExecute"}]));
        let config =
            json!({"maxPods": 58, "serializeImagePulls": false, "kubeReserved": {"cpu": "1", "memory": "2Gi"}});
        assert_eq!(pool["kubelet"], json!({"config": config, "flags": ["--v=4"]}));
        assert_eq!(run(&pool, ""), ("first\nsecond\n".into(), true));
    }
}

#[test]
fn bottlerockets_settings_are_kept_and_its_storage_is_the_data_disk() {
    for (text, family) in [(SETTINGS.to_owned(), "Bottlerocket"), (SETTINGS.replace("prod.example", "proxy"), "Custom")]
    {
        let mut fleet = fleet(&[(BOTTLEROCKET, &text)]);
        template(&mut fleet).volumes = [("/dev/xvda".to_owned(), disk(4)), ("/dev/xvdb".to_owned(), disk(100))].into();
        fleet.groups[0].group.tags.insert(marks::AUTOSCALER_ENABLED.into(), GroupTag::propagated("true"));
        fleet.autoscaler_role = Some("arn:aws:iam::123456789012:role/autoscaler".into());
        let (pool, imported) = convert(&fleet);
        assert_eq!(pool["image"]["family"], family);
        let desired = built(&imported).pools.remove(0);
        assert_eq!(desired.tags[&format!("{}resources/ephemeral-storage", marks::NODE_TEMPLATE)].value, "100Gi");
        let sizes = Vec::from_iter(desired.template.volumes.iter().map(|(device, it)| (device.as_str(), it.size)));
        assert_eq!(sizes, [("/dev/xvda", Some(4)), ("/dev/xvdb", Some(100))]);
        let [before, after] =
            [&text, &desired.template.user_data.unwrap()].map(|it| toml::from_str::<Value>(it).unwrap());
        for path in
            ["host-containers", "kernel", "kubernetes/max-pods", "kubernetes/node-labels", "kubernetes/node-taints"]
        {
            let path = format!("/settings/{path}");
            assert_eq!(after.pointer(&path).unwrap(), before.pointer(&path).unwrap());
        }
    }
}

#[test]
fn windows_keeps_its_release_edition_and_commands() {
    let pool = pool(WINDOWS, POWERSHELL);
    assert_eq!(pool["image"], json!({"family": "Windows2019", "variant": "full"}));
    assert_eq!((&pool["nodeLabels"], &pool["taints"][0]["key"]), (&json!({"team": "win"}), &json!("os")));
    let commands = "$ErrorActionPreference = 'Continue'\n$env:HTTPS_PROXY = 'http://proxy:3128'\n";
    assert_eq!(pool["preBootstrapCommands"], json!([commands]));
}

#[test]
fn what_keys_cannot_say_stays_as_it_is_with_the_reason() {
    let script = |lines: &str| format!("#!/bin/bash\n{}\n", lines.replace("JOIN", "/etc/eks/bootstrap.sh prod"));
    for (image, text, reason) in [
        (AL2, script("JOIN\nyum install -y agent"), "commands after bootstrap.sh"),
        (AL2, script("JOIN\necho done >/etc/motd"), "commands after bootstrap.sh"),
        (AL2, script("if true; then\nJOIN\nfi"), "top level"),
        (AL2, script("join() {\nJOIN\n}"), "top level"),
        (AL2, script("test -e /ready &&\nJOIN"), "top level"),
        (AL2, script("cat >/later <<END\nJOIN\nEND"), "top level"),
        (AL2, script("test -e /done && exit 0\nJOIN"), "`exit`"),
        (AL2, script("JOIN --kubelet-extra-args \"--node-labels=id=$(hostname)\""), "as it runs"),
        (AL2, script("A=--v=1\nif test -e /gpu; then A=--v=2; fi\nJOIN --kubelet-extra-args $A"), "as it runs"),
        (AL2, script("f() { A=--v=2; }\nA=--v=1\nf\nJOIN --kubelet-extra-args $A"), "as it runs"),
        (AL2, script("export KUBELET_EXTRA_ARGS=$(cat /flags)\nJOIN"), "text alone"),
        (AL2, script("JOIN --apiserver-endpoint https://proxy"), "another address"),
        (AL2, script("JOIN-2"), "does not join cluster prod"),
        (AL2, script("JOIN --hunter2"), "does not take"),
        (AL2, script("JOIN --kubelet-extra-args '--token=\"hunter2 b\"'"), "would be refused"),
        (AL2, script(&format!("echo {}\nJOIN", "a".repeat(15_000))), "EC2 takes"),
        (AL2, script("NODEUP_URL_AMD64=https://kops"), "nodeup"),
        (AL2, EKSCTL_AL2.replace("packages: null", "packages: [git]"), "cloud-config"),
        (AL2, MANAGED_AL2.replacen("x-shellscript", "cloud-boothook", 1), "boothook"),
        (AL2023, script("JOIN"), "the image is AL2023"),
        ("ubuntu-eks/k8s_1.32/images", script("JOIN"), "Ubuntu"),
        (AL2023, NODE_CONFIG.replace("localStorage: {}", "localStorage: {strategy: RAID0}"), "localStorage.strategy"),
        (WINDOWS, POWERSHELL.replace("</powershell>", "Restart-Computer\n</powershell>"), "commands after"),
        (WINDOWS, POWERSHELL.replace(" 3>&1", " -ExcludedSnatCIDRs 10.0.0.0/8"), "-excludedsnatcidrs"),
        (WINDOWS, format!("{POWERSHELL}<persist>true</persist>"), "every start"),
        ("golden-2025.01", POWERSHELL.to_owned(), "for which"),
        (&BOTTLEROCKET.replace("1.30.0", "1.9.2"), SETTINGS.to_owned(), "too old"),
    ] {
        let (pool, imported) = convert(&fleet(&[(image, &text)]));
        assert_eq!((&pool["image"]["family"], &pool["userData"]), (&json!("Custom"), &json!(text)));
        assert_eq!((&pool["amiId"], &imported.lock), (&json!("ami-00"), &None));
        assert!(says(&imported, reason) && !says(&imported, "hunter2"), "{reason}: {:#?}", imported.notes);
    }
}

#[test]
fn eksctls_lifecycle_label_is_kept_only_where_every_node_has_the_same() {
    for (base, share, label) in [(0, 0, json!("spot")), (1, 0, Value::Null), (0, 50, Value::Null)] {
        let mut fleet = fleet(&[(AL2, EKSCTL_AL2)]);
        fleet.groups[0].group.spec.mixed_instances = Some(MixedInstances {
            instance_types: vec!["m6i.large".into()],
            instance_requirements: None,
            on_demand_allocation_strategy: "prioritized".into(),
            on_demand_base_capacity: base,
            on_demand_percentage_above_base_capacity: share,
            spot_allocation_strategy: "capacity-optimized".into(),
            spot_instance_pools: None,
            spot_max_price: None,
            other: [].into(),
        });
        let pool = convert(&fleet).0;
        assert_eq!((&pool["nodeLabels"]["node-lifecycle"], pool["userData"].is_string()), (&label, label.is_null()));
    }
}

#[test]
fn a_data_disk_keeps_its_snapshot() {
    let (mut fleet, cached) = (fleet(&[(BOTTLEROCKET, SETTINGS)]), Some("snap-0a".to_owned()));
    template(&mut fleet).volumes.insert("/dev/xvdb".into(), Volume { snapshot_id: cached.clone(), ..disk(100) });
    assert_eq!(built(&convert(&fleet).1).pools[0].template.volumes["/dev/xvdb"].snapshot_id, cached);
}

#[test]
fn only_custom_user_data_leaves_a_gate_or_a_size_to_see_to() {
    let large = "a".repeat(20_000);
    for (text, asked) in [(NODE_CONFIG, None), ("join", Some("userDataHasGate")), (&large, Some("20000 bytes"))] {
        let mut fleet = fleet(&[(AL2023, text)]);
        let pool_state = "Stopped".to_owned();
        let spec =
            WarmPoolSpec { min_size: 1, max_group_prepared_capacity: None, pool_state, reuse_on_scale_in: false };
        fleet.groups[0].group.warm_pool = Some(WarmPool { spec, size: 1, deleting: false });
        let to_do = live::convert(&fleet).unwrap().to_do.concat();
        assert!(asked.map_or(to_do.is_empty(), |words| to_do.contains(words)), "{to_do}");
    }
}

#[test]
fn a_label_that_stops_kubelet_is_left_out() {
    let text = NODE_CONFIG.replace("zone=a", "node-role.kubernetes.io/web=");
    let (pool, imported) = convert(&fleet(&[(AL2023, &text)]));
    assert_eq!(pool["nodeLabels"], json!({"team": "api"}));
    assert!(says(&imported, "node-role.kubernetes.io/web is left out"));
}

#[test]
fn the_lock_keeps_each_running_image_whatever_the_type_would_choose() {
    for (name, text, kind) in [
        (AL2023, NODE_CONFIG, "g5.xlarge"),
        ("amazon-eks-node-al2023-arm64-standard-1.31-v20250101", NODE_CONFIG, "m7g.large"),
        ("amazon-eks-node-al2023-x86_64-nvidia-560-1.31-v20241011", NODE_CONFIG, "m6i.large"),
        ("amazon-eks-gpu-node-1.30-v20250101", TERRAFORM_AL2, "inf2.xlarge"),
        ("amazon-eks-arm64-node-1.30-v20250101", TERRAFORM_AL2, "g5g.xlarge"),
        ("bottlerocket-aws-k8s-1.32-nvidia-fips-aarch64-v1.50.0-80378023", SETTINGS, "g5g.xlarge"),
        (WINDOWS, POWERSHELL, "m6i.large"),
    ] {
        let mut fleet = fleet(&[(name, text)]);
        template(&mut fleet).instance_type = Some(kind.into());
        let (pool, imported) = convert(&fleet);
        assert_eq!(pool["amiId"], Value::Null, "{name}");
        assert_eq!(built(&imported).pools[0].template.image_id.as_deref(), Some("ami-00"), "{name}");
    }
}

#[test]
fn an_image_that_cannot_be_locked_is_named_in_the_file() {
    let changes: [fn(&mut Fleet); 2] = [
        |fleet| fleet.has_lock_file = false,
        |fleet| fleet.facts.images.values_mut().for_each(|image| image.from_aws = false),
    ];
    for change in changes {
        let mut fleet = fleet(&[(AL2023, NODE_CONFIG)]);
        change(&mut fleet);
        let (pool, imported) = convert(&fleet);
        assert_eq!(
            (&pool["image"]["family"], &pool["amiId"], imported.lock),
            (&json!("AL2023"), &json!("ami-00"), None)
        );
    }
}

#[test]
fn an_image_that_is_looked_up_at_launch_still_is() {
    let published = "/aws/service/eks/optimized-ami/1.31/amazon-linux-2023/x86_64/nvidia/recommended/image_id";
    for (parameter, text) in [(published, NODE_CONFIG), ("/golden", NODE_CONFIG), ("/golden", "join")] {
        let (mut fleet, alias) = (fleet(&[("", text)]), format!("resolve:ssm:{parameter}"));
        template(&mut fleet).image_id = Some(alias.clone());
        assert_eq!(built(&convert(&fleet).1).pools[0].template.image_id, Some(alias));
    }
}

#[test]
fn the_version_is_the_files_only_if_every_group_has_it() {
    let same = document(&convert(&fleet(&[(AL2023, NODE_CONFIG), (AL2, TERRAFORM_AL2)])).1);
    assert_eq!(same["kubernetesVersion"], "1.32");
    assert!(!same["worker"].to_string().contains("kubernetesVersion"));

    let older = AL2.replace("1.32", "1.30");
    let mixed = document(&convert(&fleet(&[(AL2023, NODE_CONFIG), (&older, TERRAFORM_AL2)])).1);
    let versions = [&mixed, &mixed["worker"]["nodePools"][0], &mixed["worker"]["nodePools"][1]];
    assert_eq!(json!(versions.map(|it| &it["kubernetesVersion"])), json!([null, "1.32", "1.30"]));

    let too_old = live::convert(&fleet(&[(&AL2.replace("1.32", "1.27"), TERRAFORM_AL2)])).unwrap();
    assert!(too_old.to_do[0].contains("cannot join a control plane of 1.32"));
}

#[test]
fn words_are_expanded_as_bash_expands_them() {
    let variables = [("A".to_owned(), " x  y ".to_owned()), ("E".to_owned(), String::new())].into();
    for word in ["$A", "a${A}b", "\"$A\"", "'$A'\\ \\$A", "$E", "\"$E\"", "\"a\\\"\\b\\\nc\"", "é'\"'\"'\""] {
        let script = format!("A=' x  y ' E=; for it in {word}; do printf '%s\\0' \"$it\"; done");
        let printed = String::from_utf8(Command::new("bash").args(["-c", &script]).output().unwrap().stdout).unwrap();
        assert_eq!(shell::expand(word, &variables, true).unwrap(), Vec::from_iter(printed.split_terminator('\0')));
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn fuzzed_user_data_is_read_or_refused(
        text in prop::sample::select(&[TERRAFORM_AL2, EKSCTL_AL2, MANAGED_AL2, NODE_CONFIG, SETTINGS, POWERSHELL][..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[\n\r'\"`$(){}<\\\\#:=é -]{0,3}"), 1..4),
    ) {
        let mut pieces: Vec<String> = text.chars().map(String::from).collect();
        edits.into_iter().for_each(|(place, piece)| *place.get_mut(&mut pieces) = piece);
        let text = pieces.concat();
        if let Ok(statements) = shell::statements(&text) {
            prop_assert_eq!(statements.iter().map(|it| it.text).collect::<String>(), text.as_str());
        }
        let outcome = read(&Cluster { name: "prod", ..Cluster::default() }, &text, None);
        prop_assert!(outcome.err().is_none_or(|why| !why.contains("Q0E=")));
    }
}
