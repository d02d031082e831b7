//! The add-on's objects in Kubernetes.

use serde_json::{Value, json};

use super::{Addon, Part, shape, was_deployed};
use crate::diagnostic::Diagnostic;
use crate::diff;
use crate::model::cluster_autoscaler::admission::Admission;
use crate::model::object::{Manifest, ObjectId, ObjectKind, ObjectWrite};
use crate::model::plan::{Action, Field, Kind, Notice, Phase};
use crate::model::write::IamWrite;
use crate::model::{cluster_autoscaler, marks};
use crate::plan::step::Step;

/// The path prefix of the pod's fields in a Deployment.
const POD: &str = "spec.template.spec.";

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

fn manager(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][cluster_autoscaler::MANAGED_BY].as_str()
}

impl Addon<'_> {
    pub(super) fn object(&self, id: &ObjectId) -> Option<&Value> {
        self.inputs.live.installed.as_ref()?.objects.get(id)
    }

    /// Helm leaves our annotation on an object that it takes over, and changes the label.
    fn owns(&self, object: &Value) -> bool {
        annotation(object, marks::OWNER) == Some(&self.inputs.scope.owner)
            && manager(object).is_none_or(|manager| manager == cluster_autoscaler::MANAGER)
    }

    /// `None` too where somebody else's association overrides what the file gives the pod. The check reports that.
    fn admission(&self) -> Option<&Admission> {
        let overridden = self.desired.association.is_none() && self.foreign_association().is_some();
        self.desired.admission.as_ref().filter(|_| !overridden)
    }

    fn object_step(&self, action: Action, id: &ObjectId, write: ObjectWrite) -> Step {
        let mut step = self.step(Part::Objects, Phase::Addons, action, Kind::KubernetesObject, id.to_string());
        step.work.object = Some(write);
        step
    }
}

/// Reports only the first conflicting object, since another installation usually conflicts on most of the names.
pub(super) fn refusals(addon: &Addon<'_>) -> Option<Diagnostic> {
    let installed = addon.inputs.live.installed.as_ref().filter(|_| !addon.desired.objects.is_empty())?;
    let ids = addon.desired.objects.iter().rev().map(|manifest| &manifest.id);
    let taken = ids.filter(|id| addon.object(id).is_some_and(|object| !addon.owns(object)));
    let id = taken.chain(&installed.rivals).next()?;
    let manager = addon.object(id).and_then(manager);
    let manager = manager.map(|manager| format!(": it is managed by {manager}")).unwrap_or_default();
    Some(Diagnostic::error(format!("cluster-autoscaler: {id} exists and is not ours{manager}")).hint(
        "to keep it, set `deploy: false` under addons.clusterAutoscaler, and poolwright manages only its IAM; or \
         uninstall it first",
    ))
}

pub(super) fn steps(addon: &Addon<'_>) -> Vec<Step> {
    if addon.inputs.live.installed.is_none() {
        return Vec::new();
    }
    if addon.desired.objects.is_empty() {
        let ids = cluster_autoscaler::KINDS.into_iter().rev().map(cluster_autoscaler::object);
        let ours = ids.filter(|id| addon.object(id).is_some_and(|object| addon.owns(object)));
        return ours.map(|id| addon.object_step(Action::Delete, &id, ObjectWrite::Delete(id.clone()))).collect();
    }
    let mut steps: Vec<Step> = addon.desired.objects.iter().filter_map(|manifest| apply(addon, manifest)).collect();
    if steps.iter().all(|step| step.work.admission.is_none()) {
        steps.extend(readmit(addon));
    }
    if !was_deployed(addon.marker) {
        let mark = addon.write(IamWrite::TagProfile([(marks::DEPLOYED.to_owned(), "true".to_owned())].into()));
        match steps.iter_mut().find(|step| step.change.pending.is_none()) {
            Some(first) => first.work.writes.push(mark),
            None => steps.push(addon.marker_step(Phase::Addons, Action::Update).detail("deployed").writes([mark])),
        }
    }
    steps
}

fn apply(addon: &Addon<'_>, manifest: &Manifest) -> Option<Step> {
    let live = addon.object(&manifest.id);
    // With what was last applied, a field that has left the file is compared too.
    let last = live.and_then(|live| serde_json::from_str(annotation(live, marks::APPLIED)?).ok()).unwrap_or_default();
    let before = live.map(|live| shape::cut(live, &manifest.body, &last)).unwrap_or_default();
    let mut fields = diff::fields("", &before, &shape::cut(&manifest.body, &manifest.body, &Value::Null));
    if live.is_none() {
        fields.retain(|field| tells_of_new_object(&field.path));
    } else if fields.is_empty() {
        return None;
    }
    let mut stamped = manifest.clone();
    stamped.body["metadata"]["annotations"][marks::APPLIED] = json!(manifest.body.to_string());
    let action = if live.is_some() { Action::Update } else { Action::Create };
    let mut step = addon.object_step(action, &manifest.id, ObjectWrite::Apply(stamped));
    if live.is_none() && manifest.id.kind == ObjectKind::Deployment {
        step.change.warnings.clone_from(&addon.desired.cautions);
    }
    step.work.admission = addon.admission().filter(|_| manifest.id.kind == ObjectKind::Deployment).cloned();
    Some(step.fields(fields.into_iter().map(readable)))
}

/// For a pod without its credentials under a Deployment that is right, such as a killed run leaves.
fn readmit(addon: &Addon<'_>) -> Option<Step> {
    let admission = addon.admission().filter(|_| addon.wait.is_none())?;
    addon.inputs.live.installed.as_ref()?.pods.iter().find(|pod| admission.has_missed(pod))?;
    let name = cluster_autoscaler::object(ObjectKind::Deployment).to_string();
    let mut step = Step::new(Phase::Addons, &cluster_autoscaler::pool(), Action::Update, Kind::KubernetesObject, name);
    step.work.admission = Some(admission.clone());
    Some(step.detail(format!("its pod is made again, to get {}", admission.credentials)))
}

/// Whether to show this field of a new object. The fields left out are the same in every cluster.
fn tells_of_new_object(path: &str) -> bool {
    let from_file = [".image", ".args", ".resources.", ".nodeSelector.", ".tolerations", "/role-arn"];
    path == "rules" || from_file.iter().any(|part| path.contains(part))
}

/// A long list is shown with an item on each line.
fn readable(field: Field) -> Field {
    let path = field.path.strip_prefix(POD).map_or_else(|| field.path.clone(), |rest| format!("pod.{rest}"));
    let path = path.replace(&format!("pod.containers.{}.", cluster_autoscaler::NAME), "container.");
    let lines = |list: &Value| {
        let line = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        list.as_array().map(|items| items.iter().map(line).collect::<Vec<_>>().join("\n"))
    };
    let listed = diff::document(&path, lines(&field.before).as_deref(), lines(&field.after).as_deref());
    listed.unwrap_or(Field { path, ..field })
}

pub(super) fn notice(addon: &Addon<'_>) -> Option<Notice> {
    let inputs = addon.inputs;
    let seen = inputs.live.installed.is_some() && inputs.facts.cluster.as_ref().is_some_and(|eks| !eks.assumed);
    let agent = cluster_autoscaler::pod_identity_agent();
    (seen && addon.desired.association.is_some() && addon.object(&agent).is_none()).then(|| {
        let message = format!(
            "cluster-autoscaler gets no credentials without {agent}, unless it runs on EKS Auto Mode; add it with \
             `aws eks create-addon --cluster-name {} --addon-name eks-pod-identity-agent`",
            inputs.scope.cluster
        );
        Notice::warning(None, message)
    })
}
