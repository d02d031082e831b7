//! Writes a renamed pool's new name on its resources, and points out a rename that the file does not say is one.

use std::collections::BTreeSet;

use super::inputs::Inputs;
use super::pool::Pool;
use super::step::Step;
use super::{migration, version};
use crate::diff;
use crate::model::ids::PoolName;
use crate::model::live::Group;
use crate::model::marks;
use crate::model::plan::{Action, Kind, Notice, Phase};
use crate::model::rename::Misnamed;
use crate::model::spec::{GroupTag, Tags};
use crate::model::write::{GroupWrite, IamWrite, TemplateWrite, Write};

/// The group goes first, and bears the former names until all else is written. They are how a later run finds the rest,
/// whichever name its file has.
pub fn steps(pool: &Pool<'_>) -> Vec<Step> {
    let Some(rename) = pool.live.renames.get(pool.name()) else { return Vec::new() };
    let step = |kind, Misnamed { name, pool: old }: &Misnamed, write| {
        let field = diff::field(&format!("tags.{}", marks::POOL), old, pool.name());
        Step::new(Phase::Identity, pool.name(), Action::Update, kind, name).fields(field).writes([write])
    };
    let tags = || Tags::from([(marks::POOL.to_owned(), pool.name().to_string())]);
    let mut steps = Vec::new();
    let group = pool.desired.names.group.to_string();
    if let Some(old) = &rename.group {
        let from = Vec::from_iter(rename.from.iter().map(PoolName::as_str)).join(" ");
        let name = (marks::POOL.to_owned(), GroupTag::propagated(pool.name().as_str()));
        let write = GroupWrite::PutTags([name, (marks::RENAMED.to_owned(), GroupTag::group_only(from))].into());
        let first = Misnamed { name: group.clone(), pool: old.clone() };
        let first = step(Kind::AutoScalingGroup, &first, pool.group_write(write));
        steps.push(first.detail(format!("pool {old} is renamed, and keeps its nodes")));
    }
    for it in &rename.profiles {
        let known = pool.live.profiles.get(&it.name).and_then(|profile| profile.tags.as_ref());
        let mut tags = tags();
        tags.extend(known.and_then(|tags| tags.get(marks::NAMED_FOR)).map(|it| (marks::NAMED_FOR.into(), it.clone())));
        steps.push(step(Kind::InstanceProfile, it, Write::Iam(it.name.clone(), IamWrite::TagProfile(tags))));
    }
    for it in &rename.roles {
        steps.push(step(Kind::Role, it, Write::Iam(it.name.clone(), IamWrite::TagRole(tags()))));
    }
    for (principal, entry) in &pool.live.access_entries {
        let old = entry.as_ref().and_then(|entry| pool.inputs.scope.pool_of(&entry.tags));
        let Some(old) = old.filter(|old| rename.from.contains(old)) else { continue };
        let (cluster, it) = (pool.inputs.scope.cluster.clone(), Misnamed { name: principal.clone(), pool: old });
        let write = Write::TagAccessEntry { cluster, principal: principal.clone(), tags: tags() };
        steps.push(step(Kind::AccessEntry, &it, write));
    }
    for it in &rename.templates {
        steps.push(step(Kind::LaunchTemplate, it, Write::Template(it.name.clone(), TemplateWrite::Tag(tags()))));
    }
    let last = steps.pop().unwrap_or_else(|| {
        Step::new(Phase::Identity, pool.name(), Action::Update, Kind::AutoScalingGroup, group)
            .detail("finish an interrupted rename")
    });
    steps.push(last.writes([pool.group_write(marks::remove(marks::RENAMED))]));
    steps
}

/// A note for each pool that leaves the file while a new one enters it, on the new pool that is most like it.
pub fn hints(inputs: Inputs<'_>, chosen: &[&Pool<'_>]) -> Vec<Notice> {
    let declared: BTreeSet<&str> = inputs.pools.iter().map(|it| it.names.pool.in_file()).collect();
    let successors = migration::successors(inputs);
    let mut new = Vec::from_iter(chosen.iter().filter(|it| it.group.is_none() && it.desired.names.replaces.is_none()));
    let (mut seen, mut notices) = (BTreeSet::new(), Vec::new());
    for group in inputs.live.groups.values().filter(|group| inputs.manages_pools && !group.deleting) {
        let Some(old) = inputs.scope.pool_of(&group.plain_tags()) else { continue };
        if declared.contains(old.in_file()) || successors.contains_key(&old) || seen.contains(old.in_file()) {
            continue;
        }
        let alike = new.iter().filter(|pool| pool.name().zone() == old.zone());
        let Some(name) = alike.min_by_key(|pool| distance(pool, group)).map(|pool| pool.name()) else { continue };
        let suffix = old.zone().map(|zone| format!("-{zone}")).unwrap_or_default();
        let message = format!(
            "if this is pool {} under a new name, give it `autoScalingGroup.name: {}`, and it keeps its group and its \
             nodes",
            old.in_file(),
            group.name.as_str().strip_suffix(&suffix).unwrap_or(group.name.as_str())
        );
        notices.push(Notice::note(Some(name), message));
        new.retain(|pool| pool.name().in_file() != name.in_file());
        seen.insert(old.in_file().to_owned());
    }
    notices
}

/// In how many settings `pool` differs from `group`.
fn distance(pool: &Pool<'_>, group: &Group) -> usize {
    let launched = group.launch.as_ref().and_then(|launch| pool.live.version(launch));
    version::differences(pool.desired, launched).len() + diff::fields("", &group.spec, &pool.desired.group).len()
}
