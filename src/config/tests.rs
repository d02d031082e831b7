//! What files mean once read. The messages for wrong ones are tested through the binary.

use super::file::{Pool, VolumeType};
use super::*;

const ANCHORS: &str = include_str!("../../tests/fixtures/config/valid/anchors.yaml");
const KUBE_AWS_12: &str = include_str!("../../tests/fixtures/config/valid/kube-aws-v0.12.yaml");
const KUBE_AWS_16: &str = include_str!("../../tests/fixtures/config/valid/kube-aws-v0.16.yaml");

#[track_caller]
fn valid(bytes: impl AsRef<[u8]>) -> Config {
    let loaded = load("cluster.yaml", bytes.as_ref());
    assert!(!loaded.has_errors(), "{:#?}", loaded.diagnostics);
    loaded.config.unwrap()
}

fn two_pools(text: &str) -> [Pool; 2] {
    valid(text).file.worker.node_pools.try_into().unwrap()
}

#[test]
fn numbers_keep_their_spelling_where_text_is_meant() {
    let file = valid(ANCHORS).file;
    assert_eq!(file.account_id.as_deref(), Some("012345678901"));
    assert_eq!(file.kubernetes_version.as_deref(), Some("1.30"));
    let fixed = &file.worker.node_pools[1];
    assert_eq!(["spot", "tier", "bare"].map(|key| fixed.node_labels[key].as_str()), ["true", "1.10", ""]);
    assert_eq!(fixed.instance_tags["CostCenter"], "042");
}

#[test]
fn over_defaults_maps_merge_and_lists_and_sizes_replace() {
    let [web, fixed] = two_pools(ANCHORS);
    assert_eq!((web.root_volume.size, web.root_volume.kind), (100, VolumeType::Gp2));
    assert_eq!(web.security_group_ids, ["sg-0000000c"]);
    assert_eq!((web.sizes(), fixed.sizes()), ((2, 6), (3, 3)));
    assert_eq!((web.instance_tags["Note"].as_str(), fixed.instance_tags["Note"].as_str()), ("", "inherited"));
}

#[test]
fn a_path_leads_to_where_its_value_was_written() {
    let config = valid(ANCHORS);
    let line = |path: &str| config.locate(&format!("worker.nodePools[0].{path}")).line;
    assert_eq!([line("instanceType"), line("rootVolume.type"), line("rootVolume.iops")], [3, 14, 21]);
    assert!(config.is_written("worker.nodePools[0].rootVolume.type"));
    assert!(!config.is_written("worker.nodePools[0].kubelet"));
}

#[test]
fn any_other_encoding_is_refused_with_the_way_out() {
    let text = ANCHORS.replace("inherited", "größe");
    let marked = format!("\u{FEFF}{text}");
    let forms: [Vec<u8>; 6] = [
        text.chars().map(|character| character as u8).collect(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ANCHORS.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).chain([b'\n']).collect(),
        marked.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
        marked.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
    ];
    for form in forms {
        let found = load("cluster.yaml", &form).diagnostics;
        assert!(found.len() == 1 && found[0].hint.as_ref().unwrap().starts_with("save it as UTF-8"), "{found:?}");
    }
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let text = ANCHORS.replace("inherited", "größe 数");
    let expected = valid(&text).file;
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let forms: [Vec<u8>; 7] = [
        marked.clone().into(),
        text.replace('\n', "\r").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("%YAML 1.1\n{text}...\n---\n# nothing more\n").into(),
        serde_json::to_vec(&expected).unwrap(),
        serde_json::to_string_pretty(&expected).unwrap().replace("  ", "\t").into(),
    ];
    for form in forms {
        assert_eq!(valid(form).file, expected);
    }
}

#[test]
fn kube_aws_pools_inherit_top_level_keys_and_pick_subnets_by_kind() {
    let [scaled, fixed] = two_pools(KUBE_AWS_12);
    assert_eq!((scaled.key_name.as_deref(), fixed.key_name.as_deref()), (Some("ops"), Some("other")));
    assert_eq!((scaled.subnets[0].name.as_str(), fixed.subnets[0].name.as_str()), ("Subnet1", "public"));
    assert_eq!((scaled.subnets.len(), fixed.subnets.len()), (1, 1));
    assert_eq!((scaled.instance_tags["Env"].as_str(), scaled.ami_id), ("prod", None));
}

#[test]
fn both_autoscaler_dialects_mean_the_same() {
    for text in [KUBE_AWS_12, KUBE_AWS_16] {
        assert!(valid(text).file.addons.cluster_autoscaler.enabled);
        assert_eq!(two_pools(text).map(|pool| pool.is_autoscaled()), [true, false]);
    }
}

#[test]
fn a_file_cut_at_any_byte_never_reads_as_no_pools() {
    for end in 0..ANCHORS.len() {
        let loaded = load("cluster.yaml", &ANCHORS.as_bytes()[..end]);
        assert!(loaded.has_errors() || !loaded.config.unwrap().file.worker.node_pools.is_empty(), "at {end}");
    }
}

#[test]
fn every_pattern_of_the_types_is_enforced() {
    let published = schema().to_string();
    let mut open = vec![schemars::schema_for!(file::File).to_value()];
    while let Some(value) = open.pop() {
        if let Some(pattern) = value["pattern"].as_str() {
            assert!(published.contains(serde_json::json!(pattern).to_string().trim_matches('"')), "{pattern}");
        }
        open.extend(value.as_object().into_iter().flat_map(|map| map.values().cloned()));
        open.extend(value.as_array().into_iter().flatten().cloned());
    }
}

const HEAD: &str = "clusterName: prod\nregion: us-west-2\nsubnets: [{name: a, id: subnet-1}]\n";

fn with_pools(top: &str, count: usize, settings: &str) -> Loaded {
    let pools: String = (0..count).map(|n| format!("  - {{name: p{n}, {settings}}}\n")).collect();
    load("cluster.yaml", format!("{top}worker:\n  nodePools:\n{pools}").as_bytes())
}

#[test]
fn a_position_far_into_a_file_counts_lines_and_characters() {
    let text = format!("{}{}x: {{{}}}\n", "# größe 数\n".repeat(100), HEAD, "数".repeat(300) + ": !Ref a");
    let found = load("cluster.yaml", text.as_bytes()).diagnostics;
    let tagged = found.iter().find(|problem| problem.message.contains("!Ref")).unwrap().location.as_ref().unwrap();
    assert_eq!((tagged.line, tagged.column), (104, 312));
}

#[test]
fn no_number_of_warnings_makes_a_file_invalid() {
    let loaded = with_pools(&format!("s3URI: s3://a\n{HEAD}"), limits::ERRORS + 1, "amiId: ami-1");
    assert!(!loaded.has_errors() && loaded.diagnostics.len() > limits::ERRORS);
}

#[test]
fn errors_of_form_and_of_meaning_stop_at_the_limit() {
    for settings in ["efa: maybe", "rollout: {fallbackPools: [none]}"] {
        let found = with_pools(HEAD, limits::ERRORS + 10, settings).diagnostics;
        assert_eq!((found.len(), found[0].message.as_str()), (limits::ERRORS + 1, "stopped after 500 errors"));
    }
}

#[test]
fn a_huge_value_is_not_quoted_whole() {
    let label = |length| with_pools(HEAD, 1, &format!("nodeLabels: {{a: {}}}", "é".repeat(length))).diagnostics;
    let message = &label(limits::TEXT_BYTES / 2)[0].message;
    assert!(message.len() < 1100 && message.ends_with("is not a valid label value"), "{message}");
    assert!(label(limits::TEXT_BYTES / 2 + 1)[0].message.ends_with("is over the limit of 64 KiB"));
}

#[test]
fn what_every_pool_takes_from_the_top_counts_towards_the_size() {
    let top = format!("{HEAD}apiServer: {{certificateAuthority: {}}}\n", "A".repeat(1 << 20));
    assert!(with_pools(&top, 200, "").diagnostics[0].message.contains("128 MiB"));
}

#[test]
fn the_default_rollout_is_checked_though_no_pool_inherits_it() {
    let rollout = "rollout: {windows: [{start: '22:00', end: '04:00', timeZone: Europe/Berln}]}";
    for pools in ["[]", "[{name: a}]"] {
        let text = format!("{HEAD}worker:\n  defaults: {{{rollout}}}\n  nodePools: {pools}\n");
        let found = load("cluster.yaml", text.as_bytes()).diagnostics;
        let [one] = &found[..] else { panic!("{found:#?}") };
        assert!(one.message.ends_with("is not a time zone") && one.location.as_ref().unwrap().line == 5, "{one:#?}");
    }
}
