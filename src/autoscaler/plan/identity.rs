//! The add-on's role, and the Pod Identity association that hands it to the service account.

use super::{Addon, Part, is_ours};
use crate::diagnostic::Diagnostic;
use crate::diff;
use crate::model::cluster_autoscaler::{NAME, NAMESPACE};
use crate::model::iam::RoleSpec;
use crate::model::live::{Association, Role};
use crate::model::marks;
use crate::model::plan::{Action, Kind, Pending, Phase};
use crate::model::write::Write;
use crate::plan::others::Record;
use crate::plan::role::{self, Policies};
use crate::plan::step::Step;

impl Addon<'_> {
    fn role(&self) -> Option<&Role> {
        self.inputs.live.roles.get(&self.name)
    }

    pub(super) fn foreign_association(&self) -> Option<&Association> {
        self.inputs.live.association.as_ref().filter(|live| !is_ours(self.inputs.scope, &live.tags))
    }
}

pub(super) fn refusals(addon: &Addon<'_>) -> Vec<Diagnostic> {
    let taken = addon.role().filter(|role| addon.desired.role.is_some() && !is_ours(addon.inputs.scope, &role.tags));
    let wanted = addon.desired.association.as_ref();
    let other = addon.foreign_association().filter(|live| wanted.is_some_and(|wanted| *wanted != live.role_arn));
    let other = other.map(|Association { id, role_arn, .. }| {
        Diagnostic::error(format!(
            "cluster-autoscaler: Pod Identity association {id} gives {NAMESPACE}/{NAME} the role {role_arn}, and is \
             not ours"
        ))
        .hint("keep that role by naming it in addons.clusterAutoscaler.iam.roleArn, or delete the association")
    });
    let live = addon.inputs.live;
    let moves = |arn: &&String| live.association.as_ref().is_some_and(|it| it.role_arn != **arn) && other.is_none();
    let handed = wanted.filter(|_| addon.desired.role.is_none() && !addon.inputs.options.simulated).filter(moves);
    let missing = handed.filter(|arn| !live.roles.values().any(|role| role.arn == **arn)).map(|arn| {
        Diagnostic::error(format!("cluster-autoscaler: there is no role {arn}"))
            .hint("correct addons.clusterAutoscaler.iam.roleArn")
    });
    taken.map(|role| addon.taken(Kind::Role, &role.tags)).into_iter().chain(other).chain(missing).collect()
}

/// An association needs its role, so it is made after it and deleted before it.
pub(super) fn steps(addon: &Addon<'_>) -> Vec<Step> {
    let (role, association) = (role_step(addon), association_step(addon));
    let in_order = if addon.desired.role.is_some() { [role, association] } else { [association, role] };
    let theirs = policies(addon).and_then(|policies| {
        let step = addon.step(Part::Identity, Phase::Cleanup, Action::Update, Kind::Role, &addon.name);
        policies.removal(step, "addons.clusterAutoscaler.iam.ignore", addon.inputs.options.allow_delete)
    });
    in_order.into_iter().flatten().chain(theirs).collect()
}

/// The policies of the add-on's role, if we own the role and the file still wants it.
pub(super) fn policies<'a>(addon: &'a Addon<'_>) -> Option<Policies<'a>> {
    let (live, desired) =
        (addon.role().filter(|role| is_ours(addon.inputs.scope, &role.tags))?, addon.desired.role.as_ref()?);
    let is_as_applied = || addon.recorded(Part::Identity) == Some(&addon.identity_digest(Some(&live.spec)));
    let record = Record::new(live.tags.get(marks::POLICIES).map(String::as_str), is_as_applied);
    Some(Policies::new(addon.inputs.live, live, desired, record, &addon.desired.ignored))
}

/// A role with `iam.scopeTag` is made for other clusters too, and nothing here shows whether they still use it.
fn shared(addon: &Addon<'_>, role: &Role) -> Option<Pending> {
    let [_, own_tag] = addon.inputs.scope.discovery_keys();
    let policy = role.spec.inline_policy.to_text().to_lowercase();
    let is_shared = policy.contains("aws:resourcetag/") && !policy.contains(&format!("/{}\"", own_tag.to_lowercase()));
    let why = "other clusters may use this role, since it was made with iam.scopeTag; deleting it needs --allow-delete";
    (is_shared && !addon.inputs.options.allow_delete).then(|| Pending::blocked(why).until_allow_delete())
}

fn role_step(addon: &Addon<'_>) -> Option<Step> {
    let live = addon.role().filter(|role| is_ours(addon.inputs.scope, &role.tags));
    let (phase, action, fields, writes) = match (live, &addon.desired.role) {
        (None, None) => return None,
        (None, Some(desired)) => {
            let fields = role::fields(&RoleSpec::default(), desired);
            (Phase::Identity, Action::Create, fields, role::creation(desired, addon.ownership()))
        }
        (Some(live), Some(desired)) => {
            // Ignore the path: IAM cannot change it, and it differs only if the role was recreated by hand.
            let before = RoleSpec { path: desired.path.clone(), ..live.spec.clone() };
            let after = policies(addon)?.applied();
            (Phase::Identity, Action::Update, role::fields(&before, &after), role::writes_between(&before, &after))
        }
        (Some(live), None) => (Phase::Cleanup, Action::Delete, Vec::new(), role::deletion(addon.inputs.live, live)),
    };
    let step = addon.step(Part::Identity, phase, action, Kind::Role, &addon.name).fields(fields);
    let step = step.pending(live.filter(|_| action == Action::Delete).and_then(|role| shared(addon, role)));
    let record = policies(addon).and_then(|policies| policies.record_after());
    (!writes.is_empty()).then(|| step.writes(writes.into_iter().map(|write| addon.write(write))).writes(record))
}

fn association_step(addon: &Addon<'_>) -> Option<Step> {
    let (live, wanted) = (addon.inputs.live.association.as_ref(), addon.desired.association.as_ref());
    let before = live.map(|live| &live.role_arn);
    if before == wanted || addon.foreign_association().is_some() {
        return None;
    }
    let action = match (live, wanted) {
        (None, _) => Action::Create,
        (Some(_), Some(_)) => Action::Update,
        (Some(_), None) => Action::Delete,
    };
    let cluster = &addon.inputs.scope.cluster;
    let delete = live.map(|live| Write::DeleteAssociation { cluster: cluster.clone(), id: live.id.clone() });
    let create = wanted.map(|role_arn| Write::CreateAssociation {
        cluster: cluster.clone(),
        role_arn: role_arn.clone(),
        tags: addon.ownership(),
    });
    // Delete the association before the Deployment changes, or the new pod would still get the association's role.
    let phase = if addon.desired.objects.is_empty() && wanted.is_none() { Phase::Cleanup } else { Phase::Identity };
    let step = addon.step(Part::Identity, phase, action, Kind::PodIdentityAssociation, format!("{NAMESPACE}/{NAME}"));
    let fields = wanted.and_then(|_| diff::field("role", &before, &wanted));
    let warning = match action {
        Action::Create if addon.is_blind() => {
            Some("Kubernetes was not read: if another tool runs a pod as this service account, it gets this role")
        }
        Action::Delete if phase == Phase::Identity && step.change.pending.is_none() => {
            Some("cluster-autoscaler is down until its pod runs with the new credentials")
        }
        _ => None,
    };
    Some(step.fields(fields).warning(warning).writes(delete.into_iter().chain(create)))
}
