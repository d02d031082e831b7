//! The small grammars: each reads back what was meant, and whatever it makes of other text holds together.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Time;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::generate::{self, damaged_text, matching, mutated};
use super::seeded;
use crate::model::discovery::{self, Search};
use crate::model::fingerprint::{Fingerprint, Stamp};
use crate::model::live::{Group, Launch, VersionRef};
use crate::model::marks::{self, RolloutMark, Soaked};
use crate::model::policy::{Amount, RolloutPolicy};
use crate::model::spec::{GroupTag, TemplateData};
use crate::model::write::GroupWrite;
use crate::model::{iam, quantity};
use crate::{config, desired};

fn search() -> impl Strategy<Value = Search> {
    const WORD: &str = "[a-z.:/é数-]{1,8}";
    prop_oneof![
        vec((WORD, option::of(WORD)), 1..4).prop_map(Search::Tags),
        (WORD, any::<u32>(), 1..=u32::MAX).prop_map(|(prefix, min, max)| Search::Prefix {
            prefix,
            min: min.min(max),
            max
        }),
    ]
}

fn spec(search: &Search) -> String {
    match search {
        Search::Tags(tags) => {
            let tags = tags.iter().map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or_default()));
            format!("asg:tag={}", Vec::from_iter(tags).join(","))
        }
        Search::Prefix { prefix, min, max } => format!("mig:namePrefix={prefix},min={min},max={max}"),
        Search::Name(_) => unreachable!("a match is never a name"),
    }
}

/// The policy of a pool with this `rollout`, unless the file is refused.
fn policy(rollout: &Value) -> Option<RolloutPolicy> {
    let pools = json!({"nodePools": [{"name": "a", "rollout": rollout}]});
    let subnets = json!([{"name": "a", "id": "subnet-1"}]);
    let file = json!({"clusterName": "a", "region": "us-west-2", "subnets": subnets, "worker": pools});
    let loaded = config::load("a", &generate::written(&file));
    (!loaded.has_errors()).then(|| desired::policy(&loaded.config.unwrap().file.worker.node_pools[0].rollout))
}

fn allowed(pointer: &str) -> BoxedStrategy<String> {
    let pointer = format!("/$defs/pool/properties/rollout/properties/{pointer}/pattern");
    matching(config::schema().pointer(&pointer).unwrap().as_str().unwrap())
}

/// Zones whose clocks change at midnight, by half an hour, backwards in summer, or by a whole day.
const ZONES: &[&str] =
    &["UTC", "Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia"];
const DAYS: &[&str] = &["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

const POLICY: &str = r#"{"Version": "2012-10-17", "Statement": [
    {"Sid": "a", "Effect": "Allow", "Action": ["s3:Get*", "S3:GET*"], "Resource": "*", "Principal": "*",
     "Condition": {"Bool": {"aws:SecureTransport": true, "AWS:securetransport": ["false", 1]}}},
    {"Effect": "Deny", "NotAction": "iam:*", "NotResource": ["b", "a"],
     "NotPrincipal": {"AWS": ["arn:aws:iam::123456789012:root"], "Service": "ec2.amazonaws.com"}}]}"#;

/// The same document with each list reversed and doubled, and each list of one as its item.
fn respelled(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.len() == 1 => respelled(&items[0]),
        Value::Array(items) => items.iter().rev().chain(items).map(respelled).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), respelled(value))).collect(),
        scalar => scalar.clone(),
    }
}

fn rollout_mark() -> impl Strategy<Value = RolloutMark> {
    let name = || prop_oneof!["[a-zA-Z0-9()./_-]{3,60}", "[a-z]{110,128}"];
    let version = || option::of((1..100_000_u64).prop_map(VersionRef::Number));
    (name(), option::of("[a-z]{3,90}"), version(), version()).prop_map(|(ours, adopted, good, proven)| RolloutMark {
        good: good.map(|version| Launch { template: adopted.unwrap_or_else(|| ours.clone()), version }),
        asked: proven.is_none(),
        soaked: proven.is_none().then(|| Soaked {
            key: "0123456789abcdef".into(),
            kept: good.is_some(),
            approved: true,
        }),
        proven: proven.map(|version| Launch { template: ours, version }),
    })
}

fn tag_of(mark: &RolloutMark) -> String {
    let GroupWrite::PutTags(tags) = mark.write() else { unreachable!("a mark is a tag") };
    tags[marks::ROLLOUT].value.clone()
}

fn mark_in(tag: &str) -> RolloutMark {
    let tags = [(marks::ROLLOUT.to_owned(), GroupTag::group_only(tag))].into();
    RolloutMark::read(&Group { tags, ..Group::default() }).unwrap()
}

fn stamp() -> Stamp {
    Stamp {
        fingerprint: Fingerprint::new(|input| input.name().into()),
        image_source: "0123456789ab".into(),
        boot_keys: "0".repeat(24),
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_search_reads_back(search in search()) {
        prop_assert_eq!(spec(&search).parse(), Ok(search));
    }

    #[test]
    fn a_damaged_search_is_refused_or_can_match_something(text in damaged_text(search().prop_map(|it| spec(&it)))) {
        if let Ok(search) = text.parse::<Search>() {
            match &search {
                Search::Tags(tags) => prop_assert!(!tags.is_empty() && tags.iter().all(|(key, _)| !key.is_empty())),
                Search::Prefix { prefix, min, max } => {
                    prop_assert!(min <= max && *max > 0 && discovery::prefix_pattern(prefix).is_ok());
                }
                Search::Name(_) => prop_assert!(false, "a match is never a name"),
            }
            prop_assert_eq!(spec(&search).parse(), Ok(search));
        }
    }

    #[test]
    fn a_duration_that_is_accepted_is_the_sum_of_its_parts(text in damaged_text(allowed("gracePeriod"))) {
        if let Some(policy) = policy(&json!({"gracePeriod": text})) {
            let seconds = text.split_inclusive(['h', 'm', 's']).map(|part| {
                let unit = if part.ends_with('h') { 3600 } else if part.ends_with('m') { 60 } else { 1 };
                part.trim_end_matches(['h', 'm', 's']).parse::<u64>().unwrap() * unit
            });
            prop_assert_eq!(policy.grace_period, Some(Duration::from_secs(seconds.sum())));
        }
    }

    #[test]
    fn amounts_that_are_accepted_keep_their_values_and_let_a_rollout_move(
        surge in damaged_text(allowed("maxSurge")),
        unavailable in allowed("maxUnavailable"),
        desired in prop_oneof![0..10_u32, any::<u32>()],
        balanced in any::<bool>(),
    ) {
        if let Some(policy) = policy(&json!({"maxSurge": surge, "maxUnavailable": unavailable})) {
            for (text, amount) in [(surge, policy.max_surge), (unavailable, policy.max_unavailable)] {
                let number = text.trim_end_matches('%').parse().unwrap();
                let meant = if text.ends_with('%') { Amount::Percent(number) } else { Amount::Nodes(number) };
                prop_assert_eq!(amount, meant);
            }
            prop_assert!(policy.allowance(desired, balanced).width() > 0);
        }
    }

    #[test]
    fn a_window_follows_the_wall_clock_and_always_opens_again(
        days in subsequence(DAYS, 1..=7),
        times in [allowed("windows/items/properties/start"), allowed("windows/items/properties/end")],
        zone in select(ZONES),
        second in 1_262_304_000..2_208_988_800_i64,
    ) {
        let written = json!({"days": days, "start": times[0], "end": times[1], "timeZone": zone});
        let policy = policy(&json!({"windows": [written]})).unwrap();
        let (window, now) = (&policy.windows[0], Timestamp::from_second(second).unwrap());
        let next = window.next_opening(now).unwrap().timestamp();
        prop_assert!(next > now && window.contains(next));
        prop_assert_eq!(policy.closed(now).is_none(), window.contains(now));

        let clock = |hours: i64| Timestamp::from_second(second + hours * 3600).unwrap().in_tz(zone).unwrap();
        if clock(-30).offset() == clock(30).offset() {
            let [start, end] = times.map(|time| format!("{time:0>5}").parse::<Time>().unwrap());
            let opened = |hours| days.contains(&DAYS[clock(hours).weekday().to_monday_zero_offset() as usize]);
            let (is_after, is_before) = (clock(0).time() >= start, clock(0).time() < end);
            let is_open = if start < end {
                opened(0) && is_after && is_before
            } else {
                (opened(0) && is_after) || (opened(-24) && is_before)
            };
            prop_assert_eq!(window.contains(now), is_open);
        }
    }

    #[test]
    fn a_quantity_is_exact(
        whole in prop_oneof![0..2000_u128, 0..1_u128 << 40],
        hundredths in 0..100_u128,
        (suffix, times, over) in select(vec![
            ("", 1_u128, 1_u128), ("m", 1, 1000), ("n", 1, 1_000_000_000), ("k", 1000, 1), ("e-4", 1, 10_000),
            ("E6", 1_000_000, 1), ("Ki", 1 << 10, 1), ("Gi", 1 << 30, 1), ("Ei", 1 << 60, 1),
        ]),
    ) {
        let exact = i64::try_from(((whole * 100 + hundredths) * 10 * times).div_ceil(over)).unwrap_or(i64::MAX);
        prop_assert_eq!(quantity::thousandths(&format!("{whole}.{hundredths:02}{suffix}")), Some(exact));
    }

    #[test]
    fn a_damaged_quantity_is_refused_or_has_an_opposite(
        text in damaged_text("[0-9]{1,30}(\\.[0-9]{0,30})?(Ei|e-?[0-9]{1,20}|m)?"),
    ) {
        if let Some(size) = quantity::thousandths(&text).filter(|_| !text.starts_with(['+', '-'])) {
            prop_assert!(size >= 0 && text.is_ascii());
            prop_assert_eq!(quantity::thousandths(&format!("-{text}")), Some(-size));
        }
    }

    #[test]
    fn normalising_a_policy_is_idempotent_and_ignores_spelling(text in prop_oneof![
        damaged_text(Just(POLICY)),
        mutated(generate::tree(&[POLICY])).prop_map(|document| document.to_string()),
    ]) {
        if let Ok(policy) = iam::PolicyDocument::parse(&text) {
            let again = iam::PolicyDocument::parse(&policy.to_text()).unwrap();
            prop_assert_eq!(again.to_json(), policy.to_json());
            prop_assert_eq!(&again, &policy);
            prop_assert_eq!(iam::PolicyDocument::parse(&respelled(&policy.to_json()).to_string()), Ok(policy));
        }
    }

    #[test]
    fn a_rollout_mark_fits_in_a_tag_and_reads_back(mark in rollout_mark()) {
        prop_assert!(tag_of(&mark).len() <= marks::TAG_VALUE_LIMIT);
        prop_assert_eq!(mark_in(&tag_of(&mark)), mark);
    }

    #[test]
    fn an_edited_rollout_mark_settles(tag in damaged_text(rollout_mark().prop_map(|it| tag_of(&it)))) {
        let mark = mark_in(&tag);
        prop_assert!(mark.good.iter().chain(&mark.proven).all(|launch| !launch.template.is_empty()));
        prop_assert_eq!(mark_in(&tag_of(&mark)), mark);
    }

    #[test]
    fn an_edited_stamp_is_none_or_well_formed(text in damaged_text(Just(stamp().describe(&TemplateData::default())))) {
        let data = TemplateData::default();
        if let Some(read) = Stamp::read(&text, &data) {
            let fingerprint = read.fingerprint.to_string();
            prop_assert_eq!(fingerprint.len(), stamp().fingerprint.to_string().len());
            prop_assert!(hex::decode(fingerprint.replace('.', "")).is_ok());
            prop_assert_eq!(Stamp::read(&read.describe(&data), &data), Some(read));
        }
    }
}
