//! Plans the cluster-autoscaler add-on.
//!
//! An empty instance profile under our IAM path is the add-on's marker. It is created first and deleted last, so a
//! later run can find an add-on that has left the file. It has one owner, so two files that share a cluster do not undo
//! each other.

mod handover;
mod identity;
mod objects;
mod shape;

use self::handover::Wait;
use crate::diagnostic::Diagnostic;
use crate::model::cluster_autoscaler::{self, DesiredAutoscaler, NAMESPACE};
use crate::model::digest;
use crate::model::iam::RoleSpec;
use crate::model::live::{Live, Profile};
use crate::model::marks::{self, Scope};
use crate::model::plan::{Action, Kind, Notice, Origin, Phase};
use crate::model::spec::Tags;
use crate::model::work::Records;
use crate::model::write::{IamWrite, Write};
use crate::plan::inputs::Inputs;
use crate::plan::step::Step;
use crate::plan::{commits, ownership, section};

const DIGITS: usize = 12;

/// What the add-on adds to a plan.
#[derive(Default)]
pub struct Planned {
    pub steps: Vec<Step>,
    pub notices: Vec<Notice>,
    pub records: Records,
}

/// The add-on in the file, beside its marker.
struct Addon<'a> {
    inputs: Inputs<'a>,
    /// Asks for nothing when the add-on is off.
    desired: &'a DesiredAutoscaler,
    /// The name of the marker and of the role.
    name: String,
    marker: Option<&'a Tags>,
    wait: Option<Wait>,
}

/// The parts that have a digest of their own on the marker, in stored order.
#[derive(Clone, Copy)]
enum Part {
    Identity,
    Objects,
}

fn marker<'a>(scope: &Scope, live: &'a Live) -> Option<&'a Tags> {
    live.profiles.get(&cluster_autoscaler::identity_name(scope)).and_then(|profile: &Profile| profile.tags.as_ref())
}

fn is_ours(scope: &Scope, tags: &Tags) -> bool {
    scope.pool_of(tags) == Some(cluster_autoscaler::pool())
}

fn was_deployed(marker: Option<&Tags>) -> bool {
    marker.is_some_and(|tags| tags.contains_key(marks::DEPLOYED))
}

/// Whether a whole plan has to look at Kubernetes: the file deploys the add-on, or an earlier one did.
pub fn involves_kubernetes(scope: &Scope, desired: Option<&DesiredAutoscaler>, live: &Live) -> bool {
    let marker = marker(scope, live);
    let deploys = desired.is_some_and(|desired| !desired.objects.is_empty());
    marker.is_none_or(|tags| is_ours(scope, tags)) && (deploys || was_deployed(marker))
}

pub fn plan(inputs: Inputs<'_>) -> Result<Planned, Vec<Diagnostic>> {
    let Inputs { scope, live, .. } = inputs;
    let marker = marker(scope, live);
    let involved = inputs.addon.is_some() || marker.is_some_and(|tags| is_ours(scope, tags));
    if !involved || !inputs.options.includes_addon() {
        let left_out = inputs.addon.is_some() && !inputs.options.only.is_empty() && inputs.options.request.is_none();
        let note =
            "cluster-autoscaler is left out; apply without --pool after changing its iam or a pool that hosts it";
        return Ok(Planned {
            notices: Vec::from_iter(left_out.then(|| Notice::note(None, note))),
            ..Planned::default()
        });
    }
    let nothing = DesiredAutoscaler::default();
    let desired = inputs.addon.unwrap_or(&nothing);
    let mut addon = Addon { inputs, desired, name: cluster_autoscaler::identity_name(scope), marker, wait: None };
    if let Some(tags) = marker.filter(|tags| !is_ours(scope, tags)) {
        return addon.leave_to_owner(tags);
    }
    let refusals: Vec<_> = identity::refusals(&addon).into_iter().chain(objects::refusals(&addon)).collect();
    if !refusals.is_empty() {
        return Err(refusals);
    }
    addon.wait = Wait::of(&addon);
    let mut steps = Vec::from_iter(addon.create_marker());
    steps.extend(objects::steps(&addon));
    steps.extend(identity::steps(&addon));
    // The marker is how a later run finds a role that has to stay for now.
    let kept = steps.iter().find(|it| (it.change.kind, it.change.action) == (Kind::Role, Action::Delete));
    let kept = kept.and_then(|step| step.change.pending.clone());
    steps.extend(addon.clear_marker().map(|step| if inputs.addon.is_none() { step.pending(kept) } else { step }));
    let notices = [addon.helm_notice(), objects::notice(&addon)];
    Ok(Planned { records: addon.records(&steps), steps, notices: notices.into_iter().flatten().collect() })
}

impl Addon<'_> {
    fn ownership(&self) -> Tags {
        self.inputs.scope.tags(&cluster_autoscaler::pool())
    }

    fn write(&self, write: IamWrite) -> Write {
        Write::Iam(self.name.clone(), write)
    }

    fn step(&self, part: Part, phase: Phase, action: Action, kind: Kind, name: impl Into<String>) -> Step {
        let origin = if self.recorded(part) == Some(&self.digest(part)) { Origin::Edited } else { Origin::Unapplied };
        let step = Step::new(phase, &cluster_autoscaler::pool(), action, kind, name).origin(origin);
        let pending = self.wait.as_ref().and_then(|wait| wait.pending(&step.change));
        step.pending(pending)
    }

    fn digest(&self, part: Part) -> String {
        let DesiredAutoscaler { role, objects, .. } = self.desired;
        match part {
            Part::Identity => self.identity_digest(role.as_ref()),
            Part::Objects => digest::of_value(&Vec::from_iter(objects.iter().map(|it| &it.body)), DIGITS),
        }
    }

    fn identity_digest(&self, role: Option<&RoleSpec>) -> String {
        digest::of_value(&(role, &self.desired.association), DIGITS)
    }

    fn recorded(&self, part: Part) -> Option<&str> {
        self.marker?.get(marks::SPEC)?.split('.').nth(part as usize)
    }

    /// Whether this plan involves Kubernetes but was made without reading it.
    fn is_blind(&self) -> bool {
        let Inputs { scope, addon, live, .. } = self.inputs;
        live.installed.is_none() && involves_kubernetes(scope, addon, live)
    }

    fn taken(&self, kind: Kind, tags: &Tags) -> Diagnostic {
        let (kind, holder) = (kind.name(), ownership::holder(tags));
        Diagnostic::error(format!("cluster-autoscaler: {kind} {} exists and is not ours: {holder}", self.name))
            .hint(format!("poolwright never takes a name over; remove the {kind} if nothing uses it"))
    }

    fn leave_to_owner(&self, tags: &Tags) -> Result<Planned, Vec<Diagnostic>> {
        let of_owner = |owner: &&String| is_ours(&Scope { owner: (*owner).clone(), ..self.inputs.scope.clone() }, tags);
        let owner = tags.get(marks::OWNER).filter(of_owner);
        let owner = owner.ok_or_else(|| vec![self.taken(Kind::InstanceProfile, tags)])?;
        let message = format!("cluster-autoscaler is left to the file of owner {owner}, which enabled it first");
        Ok(Planned { notices: vec![Notice::note(None, message)], ..Planned::default() })
    }

    fn marker_step(&self, phase: Phase, action: Action) -> Step {
        Step::new(phase, &cluster_autoscaler::pool(), action, Kind::InstanceProfile, &self.name)
    }

    fn create_marker(&self) -> Option<Step> {
        let create = IamWrite::CreateProfile { path: self.inputs.scope.profile_path(), tags: self.ownership() };
        let step = self.marker_step(Phase::Identity, Action::Create).detail("marks the add-on as this file's");
        self.marker.is_none().then(|| step.writes([self.write(create)]))
    }

    /// Deletes the marker, or its `deployed` tag. Both show that objects may remain, so this waits until Kubernetes has
    /// been read.
    fn clear_marker(&self) -> Option<Step> {
        if self.is_blind() {
            None
        } else if self.inputs.addon.is_none() {
            Some(
                self.marker_step(Phase::Cleanup, Action::Delete)
                    .detail("the add-on goes for every file of this cluster")
                    .writes([self.write(IamWrite::DeleteProfile)]),
            )
        } else {
            let unmark = self.write(IamWrite::UntagProfile([marks::DEPLOYED.to_owned()].into()));
            let step = self.marker_step(Phase::Cleanup, Action::Update).detail("no longer deployed").writes([unmark]);
            (was_deployed(self.marker) && self.desired.objects.is_empty()).then_some(step)
        }
    }

    fn helm_notice(&self) -> Option<Notice> {
        let quoted = |value: &String| format!(" --set-string '{}'", value.replace('\'', r"'\''"));
        let flags: String = self.desired.helm_values.iter().map(quoted).collect();
        let message =
            format!("cluster-autoscaler is yours to deploy; its Helm chart needs --namespace {NAMESPACE}{flags}");
        (!flags.is_empty()).then(|| Notice::note(None, message))
    }

    /// A part that is left undone keeps its old digest, so that what is left still reads as unapplied.
    fn records(&self, steps: &[Step]) -> Records {
        let digest = |part, undone| match undone {
            true => self.recorded(part).unwrap_or(section::UNFINISHED).to_owned(),
            false => self.digest(part),
        };
        let waiting =
            || steps.iter().filter(|step| step.change.pending.is_some() && step.change.origin != Origin::Edited);
        let identity = digest(Part::Identity, waiting().any(|step| step.work.object.is_none()));
        let objects = digest(Part::Objects, self.is_blind() || waiting().any(|step| step.work.object.is_some()));
        let spec = format!("{identity}.{objects}");
        let stale = self.inputs.addon.is_some() && self.marker.and_then(|tags| tags.get(marks::SPEC)) != Some(&spec);
        let after = stale.then(|| self.write(IamWrite::TagProfile([(marks::SPEC.to_owned(), spec)].into())));
        let changes = steps.iter().any(|step| step.change.pending.is_none());
        let known = identity::policies(self).and_then(|policies| policies.record_before()).filter(|_| stale || changes);
        Records {
            known: Vec::from_iter(known),
            after: after.into_iter().collect(),
            ..commits::for_removal(self.inputs)
        }
    }
}
