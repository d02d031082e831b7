//! The EKS access entry that lets a pool's nodes join.

use std::collections::BTreeSet;

use super::others;
use super::pool::Pool;
use super::step::Step;
use crate::diff;
use crate::model::desired::{AccessEntry, DesiredPool};
use crate::model::live::Live;
use crate::model::marks::{self, Scope};
use crate::model::plan::{Action, Kind, Notice, Pending, Phase};
use crate::model::spec::Tags;
use crate::model::write::{IamWrite, Write};
use crate::rollout::plan::OldNodes;

/// The write that deletes `principal`'s entry, if there is one and we made it.
pub fn delete_if_ours(scope: &Scope, live: &Live, principal: &str) -> Option<Write> {
    let details = live.access_entries.get(principal)?.as_ref()?;
    scope.pool_of(&details.tags)?;
    Some(Write::DeleteAccessEntry { cluster: scope.cluster.clone(), principal: principal.to_owned() })
}

fn step(pool: &Pool<'_>, phase: Phase, action: Action, principal: &str) -> Step {
    let mut step = pool.step(phase, action, Kind::AccessEntry);
    principal.clone_into(&mut step.change.name);
    step
}

/// An access entry is bound to its role's unique id, so it does not admit a recreated role of the same name.
fn outlived_its_role(pool: &Pool<'_>, entry: &AccessEntry) -> bool {
    pool.desired.role.is_some() && pool.role().is_none() && pool.live.access_entries.contains_key(&entry.principal)
}

/// Deletes a stale entry before its role is recreated, since afterwards nothing would show that the entry is stale.
pub fn stale_entry(pool: &Pool<'_>, notices: &mut Vec<Notice>) -> Option<Step> {
    let entry = pool.desired.access_entry.as_ref().filter(|entry| outlived_its_role(pool, entry))?;
    let Some(delete) = delete_if_ours(pool.inputs.scope, pool.live, &entry.principal) else {
        let message = format!(
            "the access entry for {} is older than the role and is not ours; delete it, or no node will join",
            entry.principal
        );
        notices.push(Notice::warning(Some(pool.name()), message));
        return None;
    };
    Some(step(pool, Phase::Identity, Action::Delete, &entry.principal).detail("its role is gone").writes([delete]))
}

pub fn steps(pool: &Pool<'_>, old_nodes: &OldNodes, notices: &mut Vec<Notice>) -> Option<Step> {
    match &pool.desired.access_entry {
        Some(entry) if keeps(pool, entry) => grant(pool, entry, notices),
        Some(_) => None,
        None => revoke(pool, old_nodes),
    }
}

/// The file's pools whose nodes join through `principal`'s entry.
fn users<'a>(pool: &Pool<'a>, principal: &'a str) -> impl Iterator<Item = &'a DesiredPool> + use<'a> {
    let pools = pool.inputs.pools.iter();
    pools.filter(move |user| user.access_entry.as_ref().is_some_and(|entry| entry.principal == principal))
}

/// Whether `pool` manages `entry`. Pools that share a role share one entry, which is managed by the pool that owns the
/// role, or else by the first of them in this run.
fn keeps(pool: &Pool<'_>, entry: &AccessEntry) -> bool {
    let in_this_run = users(pool, &entry.principal).filter(|user| pool.inputs.options.includes(&user.names.pool));
    pool.desired.role.is_some()
        || in_this_run.min_by_key(|user| user.role.is_none()).is_some_and(|keeper| keeper.names.pool == *pool.name())
}

fn grant(pool: &Pool<'_>, entry: &AccessEntry, notices: &mut Vec<Notice>) -> Option<Step> {
    let scope = pool.inputs.scope;
    let delete = delete_if_ours(scope, pool.live, &entry.principal);
    let mark = pool.desired.names.role.iter().map(|role| {
        Write::Iam(role.clone(), IamWrite::TagRole(Tags::from([(marks::ACCESS_ENTRY.to_owned(), entry.kind.clone())])))
    });
    let create =
        Write::CreateAccessEntry { cluster: scope.cluster.clone(), entry: entry.clone(), tags: pool.ownership() };
    let live = pool
        .live
        .access_entries
        .get(&entry.principal)
        .filter(|_| !(outlived_its_role(pool, entry) && delete.is_some()));
    let Some(details) = live else {
        let step = step(pool, Phase::Identity, Action::Create, &entry.principal);
        return Some(step.fields(diff::field("type", &(), &entry.kind)).writes(mark.chain([create])));
    };
    let kind = &details.as_ref()?.kind;
    let field = diff::field("type", kind, &entry.kind)?;
    let Some(delete) = delete else {
        let message = format!(
            "the access entry for {} is not ours and has type {kind}, where nodes need {}; delete it, or none will join",
            entry.principal, entry.kind
        );
        notices.push(Notice::warning(Some(pool.name()), message));
        return None;
    };
    let in_use = pool.group.is_some_and(|group| group.running().next().is_some()).then(|| {
        Pending::blocked("an entry's type cannot change under running nodes; set a new iam.role.name for the new nodes")
    });
    let step = step(pool, Phase::Identity, Action::Update, &entry.principal).fields([field]).pending(in_use);
    Some(step.writes([delete].into_iter().chain(mark).chain([create])))
}

fn revoke(pool: &Pool<'_>, old_nodes: &OldNodes) -> Option<Step> {
    let role = pool.role().filter(|role| role.tags.contains_key(marks::ACCESS_ENTRY))?;
    if users(pool, &role.arn).next().is_some() {
        return None;
    }
    let unmark = Write::Iam(role.name.clone(), IamWrite::UntagRole(BTreeSet::from([marks::ACCESS_ENTRY.to_owned()])));
    let delete = delete_if_ours(pool.inputs.scope, pool.live, &role.arn);
    let warning =
        delete.as_ref().map(|_| "the pool's nodes are locked out of the cluster unless aws-auth maps this role");
    let step = step(pool, Phase::Cleanup, Action::Delete, &role.arn).warning(warning).pending(old_nodes.wait());
    let users = pool.live.outside_users.of_roles.get(&role.name).filter(|_| delete.is_some());
    Some(others::in_use(step, users, false).writes(delete.into_iter().chain([unmark])))
}
