//! What each operating system makes of a pool. `tests/boot` parses and runs the user data.

use super::*;

const CUSTOM: &str = "image: {family: Custom}, amiId: ami-1, userDataHasGate: true";

fn each_family() -> Vec<String> {
    let windows = |year| format!("image: {{family: Windows{year}}}, amiId: ami-1, preBootstrapCommands: [date]");
    vec![
        "image: {family: AL2023}, amiId: ami-1, instanceType: g5.xlarge".to_owned(),
        "image: {family: AL2}, amiId: ami-1, preBootstrapCommands: [date], kubelet: {flags: [--v=2]}".to_owned(),
        "image: {family: Bottlerocket}, amiId: ami-1, bottlerocket: {settings: {a: {b: false}}}".to_owned(),
        windows(2019),
        windows(2022),
        windows(2025),
        format!("{CUSTOM}, userData: join"),
    ]
}

/// A failure here means that an upgrade of poolwright would replace users' nodes. Mend the code, not the table.
#[test]
fn no_familys_fingerprint_ever_changes() {
    let stamps = each_family().into_iter().map(|settings| pool(&settings).stamp);
    let stamps: Vec<_> = stamps.map(|stamp| format!("{} {}", stamp.fingerprint, stamp.image_source)).collect();
    let frozen = [
        "2008164e0e97.8b8a3a57d9da.44136fa355b3.4f53cda18c2b.56e6c6a59c3d.ea3ad6f52e72.a35889f72a50.44136fa355b3.591ce27ac3da \
         e203773c9dcd",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.56e6c6a59c3d.ea3ad6f52e72.a35889f72a50.3514d446d9d0.591ce27ac3da \
         7b11dad498f3",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.56e6c6a59c3d.ea3ad6f52e72.a35889f72a50.5e478eaa942f.591ce27ac3da \
         084164f74d9d",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.3d50a9041687.ea3ad6f52e72.a35889f72a50.cc7039283df9.591ce27ac3da \
         ad3b983e0062",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.3d50a9041687.ea3ad6f52e72.a35889f72a50.f653fc700e79.591ce27ac3da \
         c8348d9b2c4a",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.3d50a9041687.ea3ad6f52e72.a35889f72a50.c3e7c05d13df.591ce27ac3da \
         6cdec05a014e",
        "2008164e0e97.becb3e466701.44136fa355b3.4f53cda18c2b.56e6c6a59c3d.ea3ad6f52e72.a35889f72a50.ee5e652e85f6.591ce27ac3da \
         e78290875faf",
    ];
    assert_eq!(stamps, frozen);
}

#[test]
fn a_warm_pool_changes_neither_the_template_nor_the_stamp() {
    for settings in each_family() {
        let (cold, warm) = (pool(&settings), pool(&format!("{settings}, warmPool: {{minSize: 1}}")));
        assert_eq!((cold.template, cold.stamp), (warm.template, warm.stamp), "{settings}");
    }
}

#[test]
fn the_users_own_boot_settings_replace_nodes() {
    let settings = |value| format!("image: {{family: Bottlerocket}}, bottlerocket: {{settings: {{a: {value}}}}}");
    assert_eq!(differences(&settings("false"), &settings("[]")), [Input::Boot]);
    assert_eq!(differences(&format!("{CUSTOM}, userData: a"), &format!("{CUSTOM}, userData: b")), [Input::Boot]);
    assert_eq!(differences("amiId: ami-1", "amiId: ami-1, image: {family: AL2}"), [Input::Boot]);
}

#[test]
fn memory_is_reserved_for_max_pods_however_it_is_written_unless_the_user_reserves_it() {
    // What the node raises the image's reservation to, and what is added to the flags.
    let table = "
        AL2023 | config: {maxPods: 110} | 1465 | -
        AL2023 | config: {maxPods: 110.0} | 1465 | -
        AL2023 | flags: [--max-pods=110] | 1465 | -
        AL2 | flags: [--max_pods=110] | 1465 | -
        AL2023 | config: {maxPods: 9}, flags: [--max-pods=20, --max-pods=58] | 893 | -
        AL2023 | config: {maxPods: 58, kubeReserved: {cpu: 1}, systemReserved: {memory: 1Gi}} | 893 | -
        AL2023 | config: {maxPods: 58}, flags: [--kube-reserved=cpu=1] | - | 893
        AL2 | flags: [--max-pods=58, --kube-reserved=cpu=1] | - | 893
        AL2 | flags: [--max-pods=250, --kube-reserved=cpu=1] | - | 2048
        AL2 | flags: [--max-pods=58, '--kube-reserved=cpu=1,memory=1Gi'] | - | -
        AL2023 | config: {maxPods: 58, kubeReserved: {memory: 1Gi}} | - | -
        AL2023 | config: {maxPods: 58, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]} | - | -
        AL2 | flags: [--max-pods=58, '--reserved-memory=0:memory=1Gi'] | - | -
        AL2023 | flags: [--kube-reserved=cpu=1] | - | -
        AL2023 | config: {maxPods: -1} | - | -
        AL2 | flags: [--max-pods=$(id)] | - | -
        AL2 | flags: [--max-pods=99999999999999999999] | - | -
        Windows2022 | flags: [--max-pods=58, --kube-reserved=cpu=1] | - | -";
    for row in table.trim().lines() {
        let [family, kubelet, raised, flag] = row.trim().split(" | ").collect::<Vec<_>>()[..] else { panic!("{row}") };
        let text =
            pool(&format!("image: {{family: {family}}}, amiId: ami-1, kubelet: {{{kubelet}}}")).template.user_data;
        let text = text.unwrap();
        let after = |lead| text.split(lead).nth(1).and_then(|rest| rest.split([' ', 'M']).next()).unwrap_or("-");
        assert_eq!([after(" wanted="), after("--kube-reserved=memory=")], [raised, flag], "{row}");
    }
}

#[test]
fn each_image_is_looked_up_where_aws_publishes_it() {
    let table = "
        AL2023 | g5g.xlarge | eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/recommended
        AL2023 | inf2.xlarge | eks/optimized-ami/1.32/amazon-linux-2023/x86_64/neuron/recommended
        AL2023 | g4ad.xlarge | eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended
        AL2023, variant: standard | p5.48xlarge | eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended
        AL2 | m7g.large | eks/optimized-ami/1.32/amazon-linux-2-arm64/recommended
        AL2, version: v20251103 | g5.xlarge | eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v20251103
        Bottlerocket | g5g.xlarge | bottlerocket/aws-k8s-1.32-nvidia/arm64/latest
        Bottlerocket, variant: fips, version: v1.50.0 | m5.large | bottlerocket/aws-k8s-1.32-fips/x86_64/1.50.0
        Windows2019 | g5.xlarge | ami-windows-latest/Windows_Server-2019-English-Core-EKS_Optimized-1.32
        Windows2022, variant: full | m5.large | ami-windows-latest/Windows_Server-2022-English-Full-EKS_Optimized-1.32";
    for row in table.trim().lines() {
        let [image, kind, path] = row.trim().split(" | ").collect::<Vec<_>>()[..] else { panic!("{row}") };
        let config = config(&format!("kubernetesVersion: '1.32', image: {{family: {image}}}, instanceType: {kind}"));
        let asked: Vec<_> = assumed_facts(&config).parameters.into_keys().collect();
        assert_eq!(asked, [format!("/aws/service/{path}/image_id")]);
    }
}

#[test]
fn each_family_has_its_own_disks_and_access_entry() {
    for (settings, disks, entry) in [
        ("image: {family: AL2}", &[("/dev/xvda", Some(30))][..], "EC2_LINUX"),
        ("image: {family: Bottlerocket}", &[("/dev/xvda", None), ("/dev/xvdb", Some(30))], "EC2_LINUX"),
        ("image: {family: Windows2022}", &[("/dev/sda1", Some(50))], "EC2_WINDOWS"),
        ("image: {family: Windows2022}, rootVolume: {size: 80}", &[("/dev/sda1", Some(80))], "EC2_WINDOWS"),
        (&format!("{CUSTOM}, userData: <powershell></powershell>"), &[("/dev/sda1", Some(50))], "EC2_WINDOWS"),
    ] {
        let pool = pool(settings);
        let found: Vec<_> = pool.template.volumes.iter().map(|(device, it)| (device.as_str(), it.size)).collect();
        assert_eq!((&found[..], pool.access_entry.unwrap().kind.as_str()), (disks, entry), "{settings}");
        assert!(pool.template.volumes.values().all(|volume| volume.encrypted));
    }
}

#[test]
fn a_gpu_pool_on_the_standard_image_keeps_it_until_the_file_changes() {
    let live = applied(&pool("instanceType: g5.xlarge, image: {variant: standard}"), &["ami-standard"]);
    let kept = |settings| built(settings, |_| {}, &live).pools.remove(0).template.image_id.unwrap() == "ami-standard";
    assert!(kept("instanceType: g5.xlarge"));
    assert!(!kept("instanceType: g5.xlarge, image: {variant: nvidia}"));
    assert!(!kept("instanceType: g6.xlarge"));
}

#[test]
fn an_image_that_is_not_published_is_refused_offline() {
    for (settings, words) in [
        ("image: {family: Windows2022}, instanceType: m7g.large", "no arm64 image"),
        ("image: {variant: neuron}, instanceType: m7g.large", "no neuron variant for arm64"),
        ("image: {variant: full}", "no full variant"),
        ("image: {arch: arm64}", "t3.medium is x86_64"),
        ("image: {family: AL2}, kubernetesVersion: '1.33'", "no image for Kubernetes 1.33"),
        ("image: {family: Windows2025}, kubernetesVersion: '1.34'", "no image for Kubernetes 1.34"),
    ] {
        let found = check(&config(settings));
        assert!(matches!(&found[..], [one] if one.message.contains(words)), "{found:#?}");
    }
}

#[test]
fn nodes_may_be_three_versions_behind_a_real_control_plane_and_never_ahead() {
    let refused = |version: &str, assumed: bool| {
        let edit = |facts: &mut Facts| facts.cluster.as_mut().unwrap().assumed = assumed;
        let found = built(&format!("kubernetesVersion: '{version}'"), edit, &Live::default()).diagnostics;
        found.iter().any(|it| it.is_error() && it.message.contains("cannot join a control plane of 1.34"))
    };
    assert_eq!(["1.30", "1.31", "1.34", "1.35"].map(|version| refused(version, false)), [true, false, false, true]);
    assert!(!refused("1.35", true));
}

#[test]
fn what_a_warm_pool_or_a_network_rules_out_is_reported() {
    type Edit = fn(&mut Facts);
    let table: [(&str, Edit, &str); 3] = [
        ("warmPool: {reuseOnScaleIn: true}", |_| {}, "reuseOnScaleIn"),
        (
            "image: {family: Windows2022}, warmPool: {poolState: Hibernated}",
            |facts| facts.instance_types.values_mut().for_each(|it| it.memory_mib = 32 * 1024),
            "cannot hibernate",
        ),
        (
            "image: {family: Windows2022}",
            |facts| facts.cluster.as_mut().unwrap().service_cidr = Some("fd00::/108".into()),
            "IPv6",
        ),
    ];
    for (settings, edit, words) in table {
        let found = built(settings, edit, &Live::default()).diagnostics;
        assert!(matches!(&found[..], [one] if one.message.contains(words)), "{found:#?}");
    }
}

#[test]
fn the_dns_address_is_the_tenth_of_the_service_range() {
    let address = |service_cidr| Cluster { service_cidr, ..Cluster::default() }.dns_address();
    let found = ["172.20.0.0/16", "10.0.7.9/22", "fd00:1::/108"].map(|range| address(range).unwrap());
    assert_eq!(found, ["172.20.0.10", "10.0.4.10", "fd00:1::a"]);
    assert_eq!(address("255.255.255.255/32"), None);
}
