//! Compute Engine has no Standby. A surge VM's name records which VM it replaces, so a later run can pair them.
//!
//! A replacement's name is derived from the name of the VM that it replaces. A VM counts as in Standby while it has a
//! descendant: its replacement, or a replacement of that replacement.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use sha2::{Digest, Sha256};

const LONGEST_NAME: usize = 63;
/// Compute Engine's own limit, which leaves four characters for the suffix.
const LONGEST_BASE: usize = 58;
const LONGEST_SUFFIX: usize = 10;

/// How often a replacement can be replaced while the first VM waits.
const GENERATIONS: usize = 32;

/// The name for the replacement of VM `name`. It starts with `base`, by which cluster-autoscaler finds a VM's group.
pub fn successor(base: &str, name: &str) -> String {
    // A base name can end in a numbering pattern, as in `web-###[1]`.
    let base: String = base.split("-#").next().unwrap_or(base).chars().take(LONGEST_BASE).collect();
    let length = LONGEST_NAME.saturating_sub(base.len() + 1).min(LONGEST_SUFFIX);
    let digest = Sha256::digest(name.as_bytes());
    let suffix: String =
        digest.iter().filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).take(length).collect();
    format!("{base}-{suffix}")
}

/// Maps each VM in `names` that has a descendant there to its nearest descendant.
pub fn replaced(base: &str, names: &BTreeSet<&str>) -> BTreeMap<String, String> {
    let descendant = |name: &str| {
        let line = successors(Some(successor(base, name)), |it| Some(successor(base, it)));
        line.take(GENERATIONS).find(|it| it != name && names.contains(it.as_str()))
    };
    names.iter().filter_map(|name| Some(((*name).to_owned(), descendant(name)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successor_keeps_the_base_name_and_fits_the_limit() {
        for (base, kept) in [("web", "web"), ("web-###[1]", "web"), (&"w".repeat(58), &"w".repeat(58))] {
            let name = successor(base, "web-x1");
            assert!(name.starts_with(&format!("{kept}-")) && name.len() <= LONGEST_NAME, "{name}");
            assert_ne!(name, successor(base, "web-x2"));
        }
    }

    #[test]
    fn a_vm_stays_replaced_when_its_replacement_is_replaced() {
        let second = successor("web", "web-x1");
        let third = successor("web", &second);
        let among = |names: &[&str]| Vec::from_iter(replaced("web", &names.iter().copied().collect()));
        assert_eq!(among(&["web-x1", "web-x2"]), []);
        assert_eq!(among(&["web-x1", "web-x2", &second]), [("web-x1".to_owned(), second.clone())]);
        assert_eq!(among(&["web-x1", &second, &third]).len(), 2);
        assert_eq!(among(&["web-x1", &third]), [("web-x1".to_owned(), third.clone())]);
    }
}
