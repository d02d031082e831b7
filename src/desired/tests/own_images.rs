//! `image.ssmParameter`, and `kubernetesVersion` over an image of the pool's own.

use super::images::{locked, updated};
use super::*;
use crate::image::pin;
use crate::model::facts::Image;

const OWN: &str = "image: {ssmParameter: /images/node}";

fn holding(value: &'static str, name: &'static str) -> impl FnOnce(&mut Facts) {
    move |facts| {
        facts.parameters.insert("/images/node".into(), value.into());
        facts.images.insert(value.into(), Image { name: name.into(), arch: "x86_64".into(), ..Image::default() });
    }
}

fn image(built: &Built) -> &str {
    built.pools[0].template.image_id.as_deref().unwrap()
}

fn warnings(built: &Built) -> Vec<&str> {
    let is_warning = |it: &&Diagnostic| it.severity == crate::diagnostic::Severity::Warning;
    built.diagnostics.iter().filter(is_warning).map(|it| it.message.as_str()).collect()
}

#[test]
fn a_new_value_is_taken_only_for_a_change_in_git() {
    let live = applied(&pool(OWN), &["ami-old"]);
    let chosen = |settings: &str| built(settings, holding("ami-new", "golden"), &live);
    assert_eq!(image(&built(OWN, holding("ami-new", "golden"), &Live::default())), "ami-new");
    for harmless in [OWN, &format!("{OWN}, instanceType: g5.xlarge")] {
        let kept = chosen(harmless);
        assert_eq!(image(&kept), "ami-old");
        assert!(matches!(&kept.diagnostics[..], [one] if one.message.contains("a newer image")), "{kept:#?}");
    }
    let raised = chosen(&format!("{OWN}, kubernetesVersion: '1.34'"));
    assert_eq!((image(&raised), warnings(&raised)), ("ami-new", vec![]));
    let at_launch = chosen("image: {family: Custom, ssmParameter: /images/node, update: AtLaunch}, userData: a");
    assert_eq!(image(&at_launch), "resolve:ssm:/images/node");
}

#[test]
fn a_lock_entry_holds_for_its_own_parameter() {
    let with_lock = |settings: &str| {
        let config = locked(config(settings), &config(OWN), "ami-locked");
        build(&config, &assumed_facts(&config), &Live::default())
    };
    assert_eq!(image(&with_lock(OWN)), "ami-locked");
    for other in ["image: {ssmParameter: /images/other}", ""] {
        let built = with_lock(other);
        assert!(image(&built) != "ami-locked" && warnings(&built)[0].contains("ssmParameter was `/images/node`"));
    }
}

#[test]
fn a_parameter_without_an_image_is_named_and_its_value_is_not() {
    for (value, words) in [(None, "/images/node does not exist"), (Some("hunter2"), "does not hold an image id")] {
        let config = config(OWN);
        let mut facts = assumed_facts(&config);
        facts.parameters = value.map(|it| ("/images/node".to_owned(), it.to_owned())).into_iter().collect();
        assert!(crate::image::lookups::images(&config, &facts).is_empty());
        for found in [build(&config, &facts, &Live::default()).diagnostics, pin::pin(&config, &facts, &[]).unwrap_err()]
        {
            assert!(matches!(&found[..], [one] if one.is_error() && one.message.contains(words)), "{found:#?}");
            assert!(!format!("{found:?}").contains("hunter2"));
        }
        let running = build(&config, &facts, &applied(&pool(OWN), &["ami-old"]));
        assert!(image(&running) == "ami-old" && warnings(&running)[0].contains(words));
    }
}

#[test]
fn following_moves_to_the_parameters_image_once_nodes_run_its_version() {
    const FOLLOW: &str = "image: {family: Bottlerocket, ssmParameter: /images/node, update: FollowNodes}";
    for (running, wanted) in [("1.50.0", "ami-old"), ("1.51.0", "ami-new"), ("1.52.0", "ami-old")] {
        let live = updated(FOLLOW, "ami-old", &[running]);
        let edit = |facts: &mut Facts| {
            holding("ami-old", "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-0123abcd")(facts);
            holding("ami-new", "bottlerocket-aws-k8s-1.34-x86_64-v1.51.0-0123abcd")(facts);
        };
        assert_eq!(image(&built(FOLLOW, edit, &live)), wanted, "{running}");
    }
}

#[test]
fn a_version_that_reaches_no_node_is_said_by_the_plan_that_changes_it() {
    for own in ["amiId: ami-1", OWN, "amiId: ami-1, image: {family: Custom}, userData: a"] {
        let at = |version: &str| format!("{own}, kubernetesVersion: '{version}'");
        let said = |before: &str, after: &str| {
            warnings(&built(after, holding("ami-1", "golden"), &applied(&pool(before), &["ami-1"]))).join("\n")
        };
        assert!(said(&at("1.33"), &at("1.34")).contains("kubernetesVersion 1.34 upgrades no node"), "{own}");
        assert!(said(own, &at("1.34")).contains("upgrades no node"), "{own}");
        assert_eq!(said(&at("1.34"), &at("1.34")), "");
        assert_eq!(said(&at("1.34"), own), "");
        let moved = built(&at("1.34"), holding("ami-1", "golden"), &applied(&pool(&at("1.33")), &["ami-0"]));
        assert_eq!(warnings(&moved), [""; 0]);
    }
}

#[test]
fn an_image_whose_name_shows_another_version_is_said_until_the_two_agree() {
    let said = |version: &str| {
        let settings = format!("amiId: ami-1, kubernetesVersion: '{version}'");
        let live = applied(&pool("amiId: ami-1, kubernetesVersion: '1.34'"), &["ami-1"]);
        let name = "amazon-eks-node-al2023-x86_64-standard-1.33-v20251103";
        warnings(&built(&settings, holding("ami-1", name), &live)).join("\n")
    };
    assert!(said("1.34").contains("kubernetesVersion is 1.34, but nodes run 1.33"));
    assert_eq!(said("1.33"), "");

    let live = applied(&pool("amiId: ami-1, kubernetesVersion: '1.34'"), &["ami-1"]);
    let kept = built("kubernetesVersion: '1.34'", holding("ami-1", "amazon-eks-node-1.33-v20251103"), &live);
    assert!(matches!(warnings(&kept)[..], [one] if one.contains("but nodes run 1.33")), "{kept:#?}");
}
