mod families;
mod from_zero;
mod images;
mod own_images;
mod requirements;
mod rollout;

use super::*;
use crate::model::fingerprint::Input;
use crate::model::live::{Group, Launch, Template, Version, VersionRef};

const PROFILE: &str = "instanceProfile: {arn: 'arn:aws:iam::123456789012:instance-profile/nodes'}";

fn file(pools: &str) -> Config {
    let text = format!(
        "clusterName: prod\nregion: us-west-2\naccountId: '123456789012'\naddons: {{clusterAutoscaler: {{enabled: true}}}}
subnets: [{{name: a, id: subnet-1}}, {{name: b, idFromStackOutput: network-B}}]\nworker: {{nodePools: [{pools}]}}"
    );
    let loaded = crate::config::load("cluster.yaml", text.as_bytes());
    assert!(!loaded.has_errors(), "{:#?}", loaded.diagnostics);
    loaded.config.unwrap()
}

fn config(settings: &str) -> Config {
    file(&format!("{{name: web, {settings}}}"))
}

fn built(settings: &str, edit: impl FnOnce(&mut Facts), live: &Live) -> Built {
    let config = config(settings);
    let mut facts = assumed_facts(&config);
    edit(&mut facts);
    build(&config, &facts, live)
}

fn pool(settings: &str) -> DesiredPool {
    built(settings, |_| {}, &Live::default()).pools.remove(0)
}

fn differences(one: &str, other: &str) -> Vec<Input> {
    pool(one).stamp.fingerprint.differences(&pool(other).stamp.fingerprint)
}

/// A group that points at the first of these versions, each stamped as `pool` and holding one of `images`.
fn applied(pool: &DesiredPool, images: &[&str]) -> Live {
    let template = pool.names.template.clone();
    let versions = (1..).zip(images).map(|(number, image)| {
        let mut data = pool.template.clone();
        data.image_id = Some((*image).to_owned());
        (number, Version { template: template.clone(), number, data, stamp: Some(pool.stamp.clone()) })
    });
    let launch = Some(Launch { template: template.clone(), version: VersionRef::Number(1) });
    Live {
        groups: [(pool.names.group.clone(), Group { launch, ..Group::default() })].into(),
        templates: [(template.clone(), Template::default())].into(),
        versions: [(template.clone(), versions.collect())].into(),
        ..Live::default()
    }
}

/// A failure here means that an upgrade of poolwright would replace users' nodes. Mend the code, not the table.
#[test]
fn fingerprints_never_change() {
    let everything = "amiId: ami-1, instanceType: m7g.large, nodeLabels: {a: ''}, taints: [{key: k, effect: NoExecute}], \
        additionalVolumes: [{device: /dev/xvdb, size: 9}], securityGroupIds: [sg-1], preBootstrapCommands: [date], \
        kubelet: {config: {maxPods: 9}, flags: [--v=2]}, keyName: k, efa: true, placement: {groupName: g}, \
        tenancy: dedicated, capacityReservation: {capacityReservationPreference: none}, iam: {role: {name: r}}";
    let stamps =
        ["amiId: ami-1", "amiId: ami-1, spotPrice: 1, kubernetesVersion: '1.33'", everything].map(|settings| {
            let Stamp { fingerprint, image_source, .. } = pool(settings).stamp;
            format!("{fingerprint} {image_source}")
        });
    let frozen = [
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.56e6c6a59c3d.ea3ad6f52e72.a35889f72a50.44136fa355b3.591ce27ac3da \
         95cdb966f802",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.56e6c6a59c3d.ea3ad6f52e72.a35889f72a50.44136fa355b3.1c30e4a4c253 \
         bbeba432650f",
        "2008164e0e97.6abc8c508317.258555fe010d.88c09e0118d9.b59d79bcecfe.08a44ada2c4c.c610e32788c9.4ebbf6142916.c8124621457c \
         c919ffe52374",
    ];
    assert_eq!(stamps, frozen);
}

#[test]
fn a_change_that_reaches_a_node_shows_in_one_input() {
    for (settings, input) in [
        ("amiId: ami-1", Input::Image),
        ("instanceType: m6i.large", Input::InstanceType),
        ("nodeLabels: {a: ''}", Input::Labels),
        ("taints: [{key: a, effect: NoSchedule}]", Input::Taints),
        ("rootVolume: {encrypted: false}", Input::Volumes),
        ("targetGroup: {enabled: true, securityGroupIds: [sg-1]}", Input::SecurityGroups),
        ("iam: {role: {name: other}}", Input::Role),
        ("kubelet: {config: {serializeImagePulls: false}}", Input::Boot),
        ("metadataOptions: {httpPutResponseHopLimit: 2}", Input::Machine),
        ("metadataOptions: {httpProtocolIpv6: enabled}", Input::Machine),
        ("rootVolume: {deleteOnTermination: false}", Input::Volumes),
        ("networkInterface: {associatePublicIpAddress: false}", Input::Machine),
        ("networkInterface: {ipv6AddressCount: 0}", Input::Machine),
        ("privateDnsNameOptions: {hostnameType: ip-name}", Input::Machine),
        ("cpuOptions: {coreCount: 1, threadsPerCore: 1}", Input::Machine),
        ("cpuCredits: standard", Input::Machine),
        ("enclaveOptions: {enabled: true}", Input::Machine),
        ("ebsOptimized: true", Input::Machine),
        ("detailedMonitoring: true", Input::Machine),
        ("instanceMarketOptions: {marketType: spot}", Input::Machine),
    ] {
        assert_eq!(differences("", settings), [input], "{settings}");
    }
}

#[test]
fn other_changes_replace_no_node() {
    let mixed = |types| format!("autoScalingGroup: {{mixedInstances: {{enabled: true, instanceTypes: [{types}]}}}}");
    let (a, b) = ("{key: a, effect: NoSchedule}", "{key: b, effect: NoExecute}");
    for (one, other) in [
        ("", "count: 9, instanceTags: {a: b}, warmPool: {poolState: Hibernated}, subnets: [{name: a}]"),
        ("", "autoscaling: {clusterAutoscaler: {enabled: true}}, rootVolume: {iops: 3000, throughput: 125}"),
        ("spotPrice: 0.1", "spotPrice: 0.2"),
        ("spotPrice: 0.1", "instanceMarketOptions: {marketType: spot}"),
        ("", "volumeTags: {a: b}, networkInterfaceTags: {a: b}, autoScalingGroup: {healthChecks: [ELB]}"),
        ("", "metadataOptions: {httpEndpoint: enabled, httpProtocolIpv6: disabled}, cpuOptions: {amdSevSnp: disabled}"),
        (&mixed("m5.large"), &mixed("m6i.large, m5.large")),
        (&format!("taints: [{a}, {b}]"), &format!("taints: [{b}, {a}]")),
    ] {
        assert_eq!(differences(one, other), [], "{other}");
    }
    let moved = built("", |facts| facts.cluster.as_mut().unwrap().endpoint = "https://new".into(), &Live::default());
    assert_eq!(moved.pools[0].stamp, pool("").stamp);
}

#[test]
fn the_image_last_applied_stays_until_the_file_asks_for_another() {
    let mut live = applied(&pool(""), &["ami-inuse", "ami-newest"]);
    let image = |settings, live: &Live| built(settings, |_| {}, live).pools.remove(0).template.image_id.unwrap();
    assert_eq!(image("", &live), "ami-inuse");
    assert!(built("", |_| {}, &live).diagnostics[0].message.contains("a newer image is published"));
    assert_eq!(image("amiId: ami-1", &live), "ami-1");
    for asked in ["kubernetesVersion: '1.34'", "image: {version: v20250101}", "instanceType: m7g.large"] {
        assert_eq!(image(asked, &live), image(asked, &Live::default()), "{asked}");
    }
    let upgraded = built("", |facts| facts.cluster.as_mut().unwrap().version = "1.35".into(), &live);
    assert_eq!((upgraded.pools[0].template.image_id.as_deref(), upgraded.diagnostics), (Some("ami-inuse"), vec![]));
    live.groups.clear();
    assert_eq!(image("", &live), "ami-newest");
}

#[test]
fn a_failed_look_up_is_one_error_or_warning() {
    type Edit = fn(&mut Facts);
    let table: [(&str, Edit, bool, &str); 12] = [
        ("", |facts| *facts = Facts::default(), true, "these credentials are for account"),
        ("", |facts| facts.cluster = None, true, "no EKS cluster prod"),
        ("", |facts| facts.exports.clear(), true, "no export named network-B"),
        ("", |facts| drop(facts.subnet_zones.remove("subnet-1")), true, "no subnet subnet-1"),
        ("", |facts| facts.parameters.clear(), true, "/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"),
        ("image: {arch: arm64}", |_| {}, true, "t3.medium is x86_64"),
        ("amiId: ami-1", |facts| facts.images.get_mut("ami-1").unwrap().arch = "arm64".into(), true, "is arm64"),
        ("amiId: ami-1", |facts| facts.images.clear(), false, "does not describe the image"),
        ("instanceType: m9g.large", |facts| facts.instance_types.clear(), false, "taken to be arm64"),
        ("", |facts| facts.cluster.as_mut().unwrap().access_entries = false, false, "aws-auth"),
        ("autoScalingGroup: {maxSize: 100}, warmPool: {minSize: 1}", |_| {}, false, "up to 99 instances"),
        ("capacityRebalance: true", |_| {}, false, "without draining"),
    ];
    for (settings, edit, is_error, words) in table {
        let found = built(settings, edit, &Live::default()).diagnostics;
        assert!(matches!(&found[..], [one] if one.is_error() == is_error && one.message.contains(words)), "{found:#?}");
    }
}

#[test]
fn limits_and_clashing_names_are_found_offline() {
    let tags = |count| format!("instanceTags: {{{}}}", (0..count).map(|n| format!("t{n}: v, ")).collect::<String>());
    let long = "a".repeat(15_000);
    assert_eq!(check(&config(&tags(39))), []);
    for (config, words) in [
        (config(&tags(40)), "needs 51 tags"),
        (config(&format!("preBootstrapCommands: [{long}]")), "the user data is"),
        (
            config(&format!("iam: {{policy: {{statements: [{{actions: ['a:{long}'], resources: ['*']}}]}}}}")),
            "policy is",
        ),
        (file("{name: web}, {name: Web}"), "role name"),
        (file("{name: a}, {name: b, autoScalingGroup: {name: prod-a}}"), "group name"),
    ] {
        let found = check(&config);
        assert!(matches!(&found[..], [one] if one.message.contains(words)), "{found:#?}");
    }
}

#[test]
fn long_role_names_are_shortened_and_stay_apart() {
    let role = |end| pool(&format!("iam: {{role: {{name: {}{end}}}}}", "r".repeat(60))).names.role.unwrap();
    assert_eq!((role("a").len(), role("a") == role("b")), (64, false));
}

#[test]
fn a_profile_that_is_handed_over_gets_an_access_entry_only_on_request() {
    let principal = |iam: &str| pool(&format!("iam: {{{iam}}}")).access_entry.map(|entry| entry.principal);
    assert_eq!(principal("role: {path: /k/}").unwrap(), "arn:aws:iam::123456789012:role/k/prod-us-west-2-web");
    assert_eq!(principal(PROFILE), None);
    assert_eq!(principal(&format!("{PROFILE}, accessEntry: true")).unwrap(), "arn:aws:iam::123456789012:role/nodes");
}

#[test]
fn an_autoscaled_pool_describes_its_nodes_in_tags() {
    let node = "instanceType: g5.xlarge, nodeLabels: {a: ''}, \
        taints: [{key: k, effect: NoSchedule}, {key: k, effect: PreferNoSchedule}]";
    let tags = |settings: &str| -> Vec<String> {
        let tags = pool(settings).tags.into_iter();
        tags.map(|(key, tag)| format!("{}={}", key.replace("k8s.io/cluster-autoscaler", "ca"), tag.value)).collect()
    };
    assert_eq!(tags(node), ["Name=prod-web", "kubernetes.io/cluster/prod=owned"]);
    let autoscaler = "autoscaling: {clusterAutoscaler: {enabled: true, options: {scaleDownUnneededTime: 5m}}}";
    let expected = [
        "Name=prod-web",
        "ca/enabled=true",
        "ca/node-template/autoscaling-options/scaledownunneededtime=5m",
        "ca/node-template/label/a=",
        "ca/node-template/resources/ephemeral-storage=30Gi",
        "ca/node-template/resources/nvidia.com/gpu=1",
        "ca/node-template/taint/k=:NoSchedule",
        "ca/prod=owned",
        "kubernetes.io/cluster/prod=owned",
    ];
    assert_eq!(tags(&format!("{node}, {autoscaler}")), expected);
}

#[test]
fn user_data_registers_labels_and_taints_and_keeps_commands_as_written() {
    let settings = r#"nodeLabels: {a: '', b: c}, taints: [{key: k, effect: NoSchedule}], kubelet: {config: {maxPods: 9}},
        preBootstrapCommands: ['echo "$HOME" `id`']"#;
    let text = pool(settings).template.user_data.unwrap();
    let bodies: Vec<&str> = text.split("\n--poolwright").filter_map(|part| Some(part.split_once("\n\n")?.1)).collect();
    let node: serde_json::Value = serde_saphyr::from_str(bodies[0]).unwrap();
    let flags = ["--node-labels=a=,b=c", "--register-with-taints=k=:NoSchedule"];
    assert_eq!(node["spec"]["kubelet"], serde_json::json!({"config": {"maxPods": 9}, "flags": flags}));
    assert_eq!(node["spec"]["cluster"]["cidr"], "10.100.0.0/16");
    assert!(bodies[2].contains("\necho \"$HOME\" `id`\n"));
}
