//! Provider ids, which whoever registers a node may write.

use proptest::prelude::*;

use super::generate::damaged_text;
use super::seeded;
use crate::k8s::nodes::instance;

/// A provider id, and the machine that it names.
fn named() -> impl Strategy<Value = (String, String)> {
    let aws = ("(aws:///([a-z0-9-]{0,10}/)?)?", "i-[0-9a-f]{8,17}");
    let gce = ("gce://[a-z.:-]{1,10}/", "[a-z0-9-]{1,10}/[a-z0-9-]{1,10}");
    prop_oneof![aws, gce].prop_map(|(head, id)| (format!("{head}{id}"), id))
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_provider_id_names_its_machine((text, id) in named()) {
        prop_assert_eq!(instance(&text), Some(id.into()));
    }

    #[test]
    fn a_damaged_provider_id_names_nothing_or_the_whole_of_its_end(text in damaged_text(named().prop_map(|it| it.0))) {
        if let Some(id) = instance(&text) {
            let head = text.strip_suffix(id.as_str()).unwrap();
            prop_assert!(head.is_empty() || head.ends_with('/'));
            prop_assert_eq!(id.as_str().split('/').count(), if head.starts_with("gce:") { 2 } else { 1 });
        }
    }
}
