use super::*;
use crate::config::lock::Lock;
use crate::image::pin;
use crate::model::facts::Image;
use crate::model::image::{OPERATOR_LABEL, PinState};
use crate::model::live::{Instance, Lifecycle};

const FOLLOW: &str = "image: {family: Bottlerocket, update: FollowNodes}";

/// `config` with the lock that `pin` writes for `pinned`, but with this image.
pub(super) fn locked(mut config: Config, pinned: &Config, id: &str) -> Config {
    let mut entries = pin::pin(pinned, &assumed_facts(pinned), &[]).unwrap().entries;
    entries.iter_mut().for_each(|entry| entry.id = id.to_owned());
    config.lock = Lock::read("cluster.lock.yaml", Lock::text(&entries).as_bytes()).unwrap();
    config
}

#[test]
fn the_lock_wins_over_the_last_applied_image_while_its_settings_hold() {
    let live = applied(&pool(""), &["ami-inuse"]);
    let chosen = |settings: &str| {
        let config = locked(config(settings), &config(""), "ami-locked");
        let Built { mut pools, diagnostics, .. } = build(&config, &assumed_facts(&config), &live);
        (pools.remove(0).template.image_id.unwrap(), diagnostics)
    };
    for harmless in ["", "instanceType: m7i.large", "image: {family: AL2023, variant: standard}"] {
        assert_eq!(chosen(harmless), ("ami-locked".to_owned(), vec![]), "{harmless}");
    }
    for (settings, words) in [
        ("instanceType: m7g.large", "arch was `x86_64` and is `arm64`"),
        ("kubernetesVersion: '1.33'", "kubernetesVersion was unset and is `1.33`"),
        ("image: {family: Bottlerocket}", "family was"),
        ("image: {variant: nvidia}", "variant was"),
        ("image: {version: v20250101}", "version was"),
        ("image: {update: AtLaunch}", "image.update is AtLaunch"),
        ("amiId: ami-1", "has amiId"),
    ] {
        let (id, found) = chosen(settings);
        assert_ne!(id, "ami-locked");
        assert!(matches!(&found[..], [one] if !one.is_error() && one.message.contains(words)), "{found:#?}");
    }
}

#[test]
fn pinning_one_pool_keeps_the_other_entries() {
    let config =
        locked(file("{name: a}, {name: b}, {name: new}"), &file("{name: a}, {name: b}, {name: gone}"), "ami-1");
    let pinned = |only: &[String]| pin::pin(&config, &assumed_facts(&config), only).unwrap();
    let one = pinned(&["a".to_owned()]);
    let kept: Vec<_> = one.entries.iter().map(|entry| (&*entry.pool, entry.id == "ami-1")).collect();
    assert_eq!(kept, [("a", false), ("b", true), ("gone", true)]);
    let states: Vec<_> = pinned(&[]).pools.iter().map(|pin| pin.state).collect();
    assert_eq!(states, [PinState::Newer, PinState::Newer, PinState::Removed, PinState::Added]);
}

#[test]
fn an_image_that_cannot_be_found_is_not_pinned() {
    let config = config("");
    for edit in [|facts: &mut Facts| facts.parameters.clear(), |facts: &mut Facts| facts.images.clear()] {
        let mut facts = assumed_facts(&config);
        edit(&mut facts);
        assert_eq!(pin::pin(&config, &facts, &[]).unwrap_err().len(), 1);
    }
}

#[test]
fn at_launch_replaces_nodes_only_for_other_image_settings() {
    let alias = pool("image: {update: AtLaunch}");
    let parameter = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id";
    assert_eq!(alias.template.image_id, Some(format!("resolve:ssm:{parameter}")));
    assert_eq!(alias.differences(&pool("").stamp), []);
    let upgrade = |facts: &mut Facts| {
        facts.cluster.as_mut().unwrap().version = "1.35".into();
        facts.parameters.insert(parameter.replace("1.34", "1.35"), facts.parameters[parameter].clone());
    };
    let upgraded = built("image: {update: AtLaunch}", upgrade, &Live::default()).pools.remove(0);
    assert!(upgraded.template != alias.template && upgraded.stamp == alias.stamp);
    assert_eq!(pool("image: {update: AtLaunch}, kubernetesVersion: '1.33'").differences(&alias.stamp), [Input::Image]);

    // Back to Pinned, with neither the alias nor an image from before it.
    let live = applied(&alias, &[alias.template.image_id.as_ref().unwrap(), "ami-older"]);
    assert_eq!(built("", |_| {}, &live).pools[0].template, pool("").template);
}

/// As for the other table of fingerprints: a failure means that an upgrade would replace nodes.
#[test]
fn the_fingerprint_of_a_moving_image_never_changes() {
    let image = |settings| pool(settings).stamp.fingerprint.to_string()[..12].to_owned();
    let source = pool("amiId: ami-1").stamp.image_source;
    assert_eq!(source, "95cdb966f802");
    assert_eq!(image("image: {update: AtLaunch}"), crate::model::digest::of_text(r#"{"source":"95cdb966f802"}"#, 12));
}

/// A pool that launches `image`, and whose nodes run these Bottlerocket versions.
pub(super) fn updated(settings: &str, image: &str, running: &[&str]) -> Live {
    let desired = pool(settings);
    let mut live = applied(&desired, &[image]);
    let instance = Instance {
        id: "i-1".into(),
        zone: String::new(),
        instance_type: String::new(),
        state: Lifecycle::InService,
        launch: None,
        launch_configuration: None,
        protected: false,
    };
    live.groups.get_mut(&desired.names.group).unwrap().instances = vec![instance; running.len()];
    let system = |it: &&str| format!("Bottlerocket OS {it}{}", if it.contains('(') { "" } else { " (aws-k8s-1.34)" });
    live.running_systems.insert(desired.names.group, running.iter().map(system).collect());
    live
}

/// The image of a pool that launches 1.50.0 and whose nodes run these, with any warning.
fn followed(settings: &str, running: &[&str]) -> (String, Vec<String>) {
    let live = updated(settings, "ami-1.50.0", running);
    let publish = |facts: &mut Facts| {
        for version in ["1.9.0", "1.50.0", "1.51.0", "1.100.0"] {
            let (id, name) =
                (format!("ami-{version}"), format!("bottlerocket-aws-k8s-1.34-x86_64-v{version}-0123abcd"));
            let parameter = format!("/aws/service/bottlerocket/aws-k8s-1.34/x86_64/{version}/image_id");
            facts.parameters.insert(parameter, id.clone());
            facts
                .images
                .insert(id, Image { name, arch: "x86_64".into(), root_device: "/dev/xvda".into(), ..Image::default() });
        }
    };
    let Built { mut pools, diagnostics, .. } = built(settings, publish, &live);
    (pools.remove(0).template.image_id.unwrap(), diagnostics.into_iter().map(|it| it.message).collect())
}

#[test]
fn the_image_follows_the_newest_version_that_enough_nodes_run() {
    let all = "image: {family: Bottlerocket, update: FollowNodes, followThreshold: 100%}";
    for (settings, running, version) in [
        (FOLLOW, &["1.50.0", "1.50.0", "1.51.0"][..], "1.50.0"),
        (FOLLOW, &["1.50.0", "1.51.0"], "1.51.0"),
        (FOLLOW, &["1.100.0", "1.51.0"], "1.100.0"),
        (FOLLOW, &["1.9.0", "1.9.0"], "1.50.0"),
        (FOLLOW, &["1.51.0 (aws-k8s-1.33)"], "1.50.0"),
        (FOLLOW, &["1.51", "1.51.0 (../x)", "99999999999.0.0"], "1.50.0"),
        (FOLLOW, &[], "1.50.0"),
        (all, &["1.50.0", "1.51.0", "1.51.0"], "1.50.0"),
        (all, &["1.51.0", "1.51.0"], "1.51.0"),
    ] {
        assert_eq!(followed(settings, running), (format!("ami-{version}"), vec![]), "{running:?}");
    }
    let (id, warnings) = followed(FOLLOW, &["1.52.0"]);
    assert_eq!(id, "ami-1.50.0");
    assert!(warnings[0].contains("no image is published at /aws/service/bottlerocket/aws-k8s-1.34/x86_64/1.52.0/"));
}

#[test]
fn bottlerocket_nodes_whose_image_moves_are_labelled_for_the_operator() {
    let (key, value) = OPERATOR_LABEL;
    for (image, labelled) in [
        ("family: Bottlerocket, update: FollowNodes", true),
        ("family: Bottlerocket, update: AtLaunch", true),
        ("family: Bottlerocket", false),
        ("update: AtLaunch", false),
    ] {
        let settings = format!("image: {{{image}}}, autoscaling: {{clusterAutoscaler: {{enabled: true}}}}");
        let desired = pool(&settings);
        assert_eq!(desired.template.user_data.unwrap().contains(key), labelled, "{image}");
        assert_eq!(desired.tags.keys().any(|tag| tag.ends_with(key)), labelled, "{image}");
        let written = format!("{settings}, nodeLabels: {{{key}: {value}}}");
        assert_eq!(differences(&settings, &written).is_empty(), labelled, "{image}");
    }
}

#[test]
fn settings_that_contradict_the_update_mode_are_refused() {
    for (settings, words) in [
        ("image: {update: AtLaunch}, warmPool: {minSize: 1}", "no warm pool"),
        ("image: {update: AtLaunch}, amiId: ami-1", "amiId names one image"),
        ("image: {update: AtLaunch, version: v20250101}", "image.version names one image"),
        ("image: {update: FollowNodes}", "is for Bottlerocket"),
        ("image: {family: Bottlerocket, update: FollowNodes, followThreshold: 0%}", "not valid"),
        ("image: {followThreshold: 50%}", "has no effect"),
    ] {
        let pools = format!("worker: {{nodePools: [{{name: web, {settings}}}]}}");
        let text = format!("clusterName: prod\nregion: us-west-2\nsubnets: [{{name: a, id: subnet-1}}]\n{pools}");
        let found = crate::config::load("cluster.yaml", text.as_bytes()).diagnostics;
        assert!(matches!(&found[..], [one] if one.message.contains(words)), "{found:#?}");
    }
}
