//! Whether an autoscaler has the flags that it needs to foresee a pool's next node.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{Autoscaler, Candidate, Evidence};
use crate::model::cluster_autoscaler::{CACHE_FLAG, CACHE_TIME, STARTUP_FLAG};
use crate::model::plan::Notice;
use crate::model::words::some_of;

/// A shorter cache is taken for somebody's choice.
const LONG_CACHE: SignedDuration = SignedDuration::from_hours(1);

pub fn notices(evidence: &Evidence<'_>, autoscaler: &Autoscaler) -> Vec<Notice> {
    let Autoscaler { name, flags, .. } = autoscaler;
    if flags.unknown.is_some() {
        return Vec::new();
    }
    let scaled = || evidence.groups.iter().filter(|it| it.autoscaled && autoscaler.finds(it, evidence.scope));
    let names = |groups: &[&Candidate]| some_of(groups.iter().map(|group| &group.name));
    let mut messages = Vec::new();

    let is_long = |time: &String| time.parse::<SignedDuration>().is_ok_and(|time| time > LONG_CACHE);
    let least = |group: &Candidate| flags.named.get(&group.name).unwrap_or(&group.sizes).0;
    let emptied: Vec<_> = scaled().filter(|group| least(group) == 0).collect();
    if !emptied.is_empty() && flags.cache_time.as_ref().is_none_or(is_long) {
        messages.push(format!(
            "{name} remembers the last node of {}, and at zero misses a change of labels, taints or size; give it \
             --{CACHE_FLAG}={CACHE_TIME}",
            names(&emptied)
        ));
    }

    let keys: BTreeSet<_> = scaled().flat_map(|group| &group.startup_taints).collect();
    for key in keys.into_iter().filter(|key| !flags.may_expect_to_lose(key)) {
        let tainted: Vec<_> = scaled().filter(|group| group.startup_taints.contains(key)).collect();
        messages.push(format!(
            "{name} takes a startup taint of {} for a lasting one, and can add too many nodes or none; give it \
             --{STARTUP_FLAG}={key}",
            names(&tainted)
        ));
    }
    messages.into_iter().map(|message| Notice::warning(None, message)).collect()
}
