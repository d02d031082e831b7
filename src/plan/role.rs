//! Plans a pool's role and instance profile. Permissions are granted first, and revoked only once old nodes are gone.

use std::collections::BTreeSet;

use super::others::{self, Names, Record};
use super::pool::Pool;
use super::record;
use super::step::Step;
use crate::diff;
use crate::model::iam::{INLINE_POLICY, INLINE_POLICY_LIMIT, PolicyDocument, RoleSpec};
use crate::model::ignore::Ignored;
use crate::model::live::{Live, Role};
use crate::model::marks;
use crate::model::plan::{Action, Field, Kind, Pending, Phase};
use crate::model::spec::Tags;
use crate::model::write::{IamWrite, Write};
use crate::rollout::plan::OldNodes;

pub fn steps(pool: &Pool<'_>, old_nodes: &OldNodes) -> Vec<Step> {
    let (Some(name), Some(desired)) = (&pool.desired.names.role, &pool.desired.role) else {
        return Vec::new();
    };
    // The profile is made first and deleted last: it is how a later run finds a role that no file names.
    let mut steps = Vec::from_iter(profile(pool, name));
    match pool.role() {
        None => steps.push(create(pool, name, desired)),
        Some(live) => {
            let policies = Policies::of_pool(pool, live, desired);
            steps.extend(update(pool, live, &policies, old_nodes));
            let step = pool.step(Phase::Cleanup, Action::Update, Kind::Role);
            steps.extend(policies.removal(step, "ignore", pool.inputs.options.allow_delete));
        }
    }
    steps
}

/// A role's policies, classified as declared, dropped from the file, added by others or ignored.
pub struct Policies<'a> {
    live: &'a Role,
    desired: &'a RoleSpec,
    managed: Names,
    boundary: Names,
    inline: Names,
}

impl<'a> Policies<'a> {
    pub fn new(all: &Live, live: &'a Role, desired: &'a RoleSpec, record: Record<'_>, ignored: &Ignored) -> Self {
        let inline =
            all.inline_policy_names.get(&live.name).into_iter().flatten().filter(|name| *name != INLINE_POLICY);
        // A role has one boundary, so the file's takes the place of any other.
        let boundary = live.spec.permissions_boundary.iter().filter(|_| desired.permissions_boundary.is_none());
        Self {
            live,
            desired,
            managed: Names::sort(&live.spec.managed_policies, &desired.managed_policies, record, ignored),
            boundary: Names::sort(boundary, &desired.permissions_boundary, record, ignored),
            inline: Names::sort(inline, [], Record::Digests(""), ignored),
        }
    }

    pub fn of_pool(pool: &Pool<'_>, live: &'a Role, desired: &'a RoleSpec) -> Self {
        let tag = live.tags.get(marks::POLICIES).map(String::as_str);
        let record = Record::new(tag, || record::role_is_as_applied(pool, live));
        Self::new(pool.live, live, desired, record, &pool.desired.ignored)
    }

    /// The role once the file is applied, with what others have put on it.
    pub fn applied(&self) -> RoleSpec {
        self.with(Names::applied)
    }

    fn with(&self, which: fn(&Names) -> BTreeSet<String>) -> RoleSpec {
        let (managed_policies, permissions_boundary) = (which(&self.managed), which(&self.boundary).pop_first());
        RoleSpec { managed_policies, permissions_boundary, ..self.desired.clone() }
    }

    /// The write that brings the role's record up to date before any change.
    pub fn record_before(&self) -> Option<Write> {
        let record = self.managed.record_before() + &self.boundary.record_before();
        let recorded = self.live.tags.get(marks::POLICIES).map_or("", String::as_str);
        (record != recorded).then(|| self.record(record))
    }

    /// The write that removes the policies which the file has dropped from the role's record.
    pub fn record_after(&self) -> Option<Write> {
        let has_dropped = !(self.managed.dropped.is_empty() && self.boundary.dropped.is_empty());
        has_dropped.then(|| self.record(self.managed.record_after() + &self.boundary.record_after()))
    }

    fn record(&self, record: String) -> Write {
        Write::Iam(self.live.name.clone(), IamWrite::TagRole([(marks::POLICIES.to_owned(), record)].into()))
    }

    /// `step`, made to remove what others have put on the role.
    pub fn removal(&self, step: Step, key: &str, allowed: bool) -> Option<Step> {
        let (before, after) = (self.applied(), self.with(Names::kept));
        let inline = self.inline.theirs.iter().cloned().map(IamWrite::DeleteInlinePolicy);
        let step = step
            .fields(fields(&before, &after))
            .fields(diff::field("inlinePolicies", &self.inline.applied(), &self.inline.kept()))
            .writes(writes_between(&before, &after).into_iter().chain(inline).map(to(&self.live.name)));
        let theirs = [&self.managed, &self.boundary, &self.inline].into_iter().flat_map(|names| &names.theirs);
        others::removal(step, theirs, key, allowed)
    }
}

fn to(name: &str) -> impl Fn(IamWrite) -> Write {
    move |write| Write::Iam(name.to_owned(), write)
}

fn profile(pool: &Pool<'_>, name: &str) -> Option<Step> {
    let live = pool.live.profiles.get(name);
    let held = live.and_then(|profile| profile.role_name());
    // A role that does not exist yet joins the profile when it is created.
    let add = pool.role().map(|_| IamWrite::AddRoleToProfile(name.to_owned()));
    let (action, first) = match (live, held) {
        (None, _) => {
            let create = IamWrite::CreateProfile { path: pool.inputs.scope.profile_path(), tags: pool.ownership() };
            (Action::Create, Some(create))
        }
        (Some(_), Some(held)) if held == name => return None,
        (Some(_), None) if add.is_none() => return None,
        (Some(_), held) => (Action::Update, held.map(|other| IamWrite::RemoveRoleFromProfile(other.to_owned()))),
    };
    let step = pool.step(Phase::Identity, action, Kind::InstanceProfile).fields(diff::field("role", &held, &name));
    Some(step.writes(first.into_iter().chain(add).map(to(name))))
}

fn create(pool: &Pool<'_>, name: &str, desired: &RoleSpec) -> Step {
    let writes = creation(desired, pool.ownership()).into_iter().chain([IamWrite::AddRoleToProfile(name.to_owned())]);
    let step = pool.step(Phase::Identity, Action::Create, Kind::Role);
    step.fields(fields(&RoleSpec::default(), desired)).writes(writes.map(to(name)))
}

pub fn creation(desired: &RoleSpec, mut tags: Tags) -> Vec<IamWrite> {
    let declared = |names| Names { declared: names, ..Names::default() }.record_after();
    let record =
        declared(desired.managed_policies.clone()) + &declared(desired.permissions_boundary.iter().cloned().collect());
    tags.extend((!record.is_empty()).then(|| (marks::POLICIES.to_owned(), record)));
    let bare =
        RoleSpec { managed_policies: Default::default(), inline_policy: PolicyDocument::default(), ..desired.clone() };
    let mut writes = vec![IamWrite::CreateRole {
        path: desired.path.clone(),
        trust_policy: desired.trust_policy.clone(),
        permissions_boundary: desired.permissions_boundary.clone(),
        tags,
    }];
    writes.extend(writes_between(&bare, desired));
    writes
}

/// The policies that others have added to `role`, which `successor` replaces.
pub fn others_policies(live: &Live, role: &Role, successor: &RoleSpec) -> BTreeSet<String> {
    let record = Record::Digests(role.tags.get(marks::POLICIES).map_or("", String::as_str));
    let policies = Policies::new(live, role, successor, record, &Ignored::default());
    &policies.managed.theirs | &policies.inline.theirs
}

/// IAM deletes only a role that has no policies left, so the policies are removed first.
pub fn deletion(live: &Live, role: &Role) -> Vec<IamWrite> {
    let managed = role.spec.managed_policies.iter().cloned().map(IamWrite::DetachPolicy);
    let inline = live.inline_policy_names.get(&role.name).into_iter().flatten().cloned();
    managed.chain(inline.map(IamWrite::DeleteInlinePolicy)).chain([IamWrite::DeleteRole]).collect()
}

fn update(pool: &Pool<'_>, live: &Role, policies: &Policies<'_>, old_nodes: &OldNodes) -> Vec<Step> {
    let (before, desired) = (&live.spec, &policies.applied());
    let both = both(&before.inline_policy, &desired.inline_policy);
    let only_revokes = both == before.inline_policy;
    let mut granted =
        RoleSpec { managed_policies: &before.managed_policies | &desired.managed_policies, ..desired.clone() };
    if old_nodes.exist() || only_revokes {
        granted.inline_policy = both;
    }
    let too_big = (granted.inline_policy.size() > INLINE_POLICY_LIMIT).then(|| {
        Pending::blocked(
            "old nodes need the old statements until they are replaced, and old and new together are over IAM's \
             size limit; change the policy and the nodes in separate commits",
        )
    });
    let step = |phase, from: &RoleSpec, until: &RoleSpec| {
        let step = pool.step(phase, Action::Update, Kind::Role).fields(fields(from, until));
        step.writes(writes_between(from, until).into_iter().map(to(&live.name))).pending(too_big.clone()).if_needed()
    };
    let revoke = step(Phase::Cleanup, &granted, desired).map(|step| step.detail("revoke").pending(old_nodes.wait()));
    let mut steps: Vec<Step> = step(Phase::Identity, before, &granted).into_iter().chain(revoke).collect();
    steps.last_mut().into_iter().for_each(|last| last.work.writes.extend(policies.record_after()));
    steps
}

/// A transitional policy that allows whatever `old` or `new` allows.
///
/// If `new` adds a Deny, the Deny statements of `old` are used instead, so that old nodes lose no permission.
fn both(old: &PolicyDocument, new: &PolicyDocument) -> PolicyDocument {
    let denies = |policy: &PolicyDocument| policy.statements.iter().filter(|s| s.deny).cloned().collect::<Vec<_>>();
    let adds_deny = denies(new).iter().any(|statement| !old.statements.contains(statement));
    let allows = old.statements.iter().chain(&new.statements).filter(|statement| !statement.deny).cloned();
    PolicyDocument::new(allows.chain(denies(if adds_deny { old } else { new })))
}

pub fn fields(before: &RoleSpec, after: &RoleSpec) -> Vec<Field> {
    let RoleSpec { path, trust_policy, permissions_boundary, managed_policies, inline_policy } = after;
    [
        diff::field("path", &Some(&before.path).filter(|path| !path.is_empty()), path),
        diff::field("permissionsBoundary", &before.permissions_boundary, permissions_boundary),
        diff::field("managedPolicies", &before.managed_policies, managed_policies),
        diff::policy("trustPolicy", &before.trust_policy, trust_policy),
        diff::policy("policy", &before.inline_policy, inline_policy),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn writes_between(before: &RoleSpec, after: &RoleSpec) -> Vec<IamWrite> {
    let RoleSpec { path: _, trust_policy, permissions_boundary, managed_policies, inline_policy } = after;
    let mut writes = Vec::new();
    if before.trust_policy != *trust_policy {
        writes.push(IamWrite::SetTrustPolicy(trust_policy.clone()));
    }
    if before.permissions_boundary != *permissions_boundary {
        writes.push(IamWrite::SetBoundary(permissions_boundary.clone()));
    }
    writes.extend(managed_policies.difference(&before.managed_policies).cloned().map(IamWrite::AttachPolicy));
    writes.extend(before.managed_policies.difference(managed_policies).cloned().map(IamWrite::DetachPolicy));
    if before.inline_policy != *inline_policy {
        writes.push(if inline_policy.is_empty() {
            IamWrite::DeleteInlinePolicy(INLINE_POLICY.to_owned())
        } else {
            IamWrite::PutInlinePolicy(inline_policy.clone())
        });
    }
    writes
}
