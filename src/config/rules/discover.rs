//! `discover`, `adopt` and `replaces`: what the file says of groups that it did not make.

use std::collections::BTreeSet;

use super::{Report, Section, repeats, rollout};
use crate::config::file::{Discover, File, NO_REGION, Pool, Replaces, pool_path};
use crate::model::discovery::{self, Search};

const GRAMMAR: &str = "write `asg:tag=KEY[=VALUE],...` or `mig:namePrefix=PREFIX,min=N,max=M`";

pub fn check(file: &File, report: &mut Report) {
    for (index, entry) in file.discover.iter().enumerate() {
        check_entry(entry, &mut report.under(format!("discover[{index}]")));
    }
    let mut top = report.top();
    if file.region == NO_REGION && file.uses_aws() {
        top.error("region", "the file has no AWS region", "add `region`, such as us-west-2");
    }
    let pools = &file.worker.node_pools;
    let old_name = |pool: &Pool| Some(pool.replaces.as_ref()?.predecessor().name().to_owned());
    let claims = pools.iter().enumerate().filter_map(|(index, pool)| Some((index, old_name(pool)?)));
    let (places, names): (Vec<_>, Vec<_>) = claims.unzip();
    for (place, name) in repeats(&names).filter_map(|(index, name)| Some((*places.get(index)?, name))) {
        top.error(
            &format!("{}.replaces", pool_path(place)),
            format!("another pool replaces `{name}` too"),
            "keep one of them",
        );
    }
    let declared: BTreeSet<String> = pools.iter().flat_map(|pool| [pool.name.clone(), file.group_name(pool)]).collect();
    report.each_pool(|pool, section| check_pool(file, pool, &declared, section));
}

fn check_entry(entry: &Discover, section: &mut Section) {
    if entry.spec.is_some() == entry.name.is_some() {
        section.depending_on(&["match", "name"]).error(
            "",
            "a discover entry needs exactly one of match and name",
            "make each an entry of its own",
        );
    }
    if let Some(Err(fault)) = entry.spec.as_deref().map(str::parse::<Search>) {
        section.error("match", fault.to_string(), GRAMMAR);
    }
    if entry.name.as_ref().is_some_and(|name| name.is_empty() || name.contains(':')) {
        section.error(
            "name",
            "this is not the name of an Auto Scaling group",
            "give a name, or put a search under `match`",
        );
    }
    match (entry.is_on_gce(), &entry.project) {
        (true, None) => section.depending_on(&["project"]).error(
            "match",
            "a `mig:` match needs a project",
            "add `project` beside it",
        ),
        (false, Some(_)) => {
            section.depending_on(&["match"]).error("project", "only a `mig:` match has a project", "remove it")
        }
        _ => {}
    }
    if entry.is_on_gce() && !entry.exclude_tags.is_empty() {
        section.error("excludeTags", "managed instance groups have no tags", "use `exclude`, which goes by name");
    }
    for (index, pattern) in entry.exclude.iter().enumerate() {
        if pattern.starts_with('^') || pattern.ends_with('$') || pattern.contains(".*") {
            let message = format!("`{pattern}` looks like a regular expression, and would exclude nothing");
            section.error(&format!("exclude[{index}]"), message, "use `*` for any text and `?` for one character");
        } else if let Err(fault) = glob::Pattern::new(pattern) {
            let message = format!("`{pattern}` is not a valid pattern: {}", fault.msg);
            section.error(&format!("exclude[{index}]"), message, "use `*` for any text and `?` for one character");
        }
    }
    for (index, tag) in entry.exclude_tags.iter().enumerate() {
        if tag.contains(',') {
            section.error(
                &format!("excludeTags[{index}]"),
                format!("`{tag}` would be read as one tag"),
                "make each a list entry of its own",
            );
        } else if let Err(fault) = discovery::tag_test(tag) {
            section.error(&format!("excludeTags[{index}]"), fault.to_string(), "write `key` or `key=value`");
        }
    }
    entry.rollout.iter().for_each(|policy| rollout::check_policy(policy, section));
}

fn check_pool(file: &File, pool: &Pool, declared: &BTreeSet<String>, section: &mut Section) {
    if file.api_server.is_some() && matches!(pool.replaces, Some(Replaces::NodeGroup(_))) {
        section.error(
            "replaces.nodeGroup",
            "only EKS has managed node groups, and `apiServer` says that this cluster is not EKS",
            "remove `apiServer`, or write `replaces: NAME` with the name of an Auto Scaling group",
        );
    }
    if pool.adopt && pool.per_zone {
        let hint = "adopt each zone's group as a pool of its own, or drain the group into this pool with `replaces`";
        section.error("perZone", "a pool adopts one group, and perZone gives it one in each zone", hint);
    } else if pool.adopt && pool.auto_scaling_group.name.is_none() {
        section.depending_on(&["name"]).error(
            "adopt",
            "adopt needs the name of the group to take over",
            "add autoScalingGroup.name",
        );
    }
    if let Some(Replaces::Name(old)) = &pool.replaces
        && declared.contains(old)
    {
        let message = format!("`{old}` is still a pool of this file, so it would be filled again as it is emptied");
        let hint = format!(
            "remove the old pool in the same commit; its nodes stay until they are drained. For a managed node group \
             of that name, write `replaces: {{nodeGroup: {old}}}`"
        );
        section.error("replaces", message, hint);
    }
}
