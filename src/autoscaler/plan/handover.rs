//! Delays moving cluster-autoscaler, or changing its credentials, until a node of its host pools can run it.
//!
//! Those nodes come in the rollout phase, after the add-on's phase, and a closed window can delay them for days.

use serde_json::Value;

use super::{Addon, was_deployed};
use crate::model::cluster_autoscaler::{self, HOST_LABEL, IDENTITY_ANNOTATION};
use crate::model::fingerprint::Input;
use crate::model::ids::InstanceId;
use crate::model::live::Lifecycle;
use crate::model::object::ObjectKind;
use crate::model::plan::{Action, Change, Kind, Pending};
use crate::model::words;
use crate::plan::nodes::{self, Freshness};
use crate::plan::pool::Pool;

/// The fingerprint inputs that give a node the host label, and its pods the node's credentials.
const HOSTING: [Input; 3] = [Input::Labels, Input::Role, Input::Machine];

/// Why cluster-autoscaler cannot move to its host pools yet.
pub(super) struct Wait {
    reason: String,
    /// The pod that runs now has other credentials than the file gives it.
    keeps_identity: bool,
}

impl Wait {
    pub fn of(addon: &Addon<'_>) -> Option<Self> {
        let desired = addon.desired;
        if desired.hosts.is_empty() {
            return None;
        }
        let for_node = |keeps_identity| {
            let pools = words::some_of(&desired.hosts);
            let reason = format!(
                "waits for a Ready node of {pools} that can run cluster-autoscaler; apply again once there is one"
            );
            (!has_host(addon)).then_some(Self { reason, keeps_identity })
        };
        let id = cluster_autoscaler::object(ObjectKind::Deployment);
        let Some(wanted) = desired.objects.iter().find(|manifest| manifest.id == id) else {
            // Somebody else's release may be running on the role or the association.
            return desired.on_node_role.then(|| for_node(true)).flatten();
        };
        if addon.is_blind() {
            let reason = "waits for a run that reaches Kubernetes, and can move cluster-autoscaler's pod".to_owned();
            let running = desired.on_node_role && was_deployed(addon.marker);
            return running.then_some(Self { reason, keeps_identity: true });
        }
        let live = addon.object(&id)?;
        let new_identity = identity(live) != identity(&wanted.body);
        let new_place = live["spec"]["template"]["spec"]["nodeSelector"].get(HOST_LABEL).is_none();
        (new_place || (new_identity && desired.on_node_role)).then(|| for_node(new_identity)).flatten()
    }

    /// Why `change` is left undone, if it would move the pod or take its credentials.
    pub fn pending(&self, change: &Change) -> Option<Pending> {
        let updates =
            |kind| change.action == Action::Update && change.name == cluster_autoscaler::object(kind).to_string();
        let of_identity = updates(ObjectKind::ServiceAccount)
            || change.kind == Kind::PodIdentityAssociation
            || (change.kind == Kind::Role && change.action != Action::Create);
        let waits = updates(ObjectKind::Deployment) || (self.keeps_identity && of_identity);
        waits.then(|| Pending::deferred(&self.reason))
    }
}

fn identity(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["metadata"]["annotations"][IDENTITY_ANNOTATION]
}

/// Whether a host pool has a node that can run cluster-autoscaler. The label is not enough: a node from before a switch
/// to `NodeRole` has the label, but too low a metadata hop limit.
fn has_host(addon: &Addon<'_>) -> bool {
    let inputs = addon.inputs;
    let seen = inputs.live.installed.as_ref().filter(|_| !addon.desired.objects.is_empty());
    let is_ready = |id: &InstanceId| {
        seen.is_none_or(|seen| seen.host_nodes.contains(&Some(id.clone())) || seen.host_nodes.contains(&None))
    };
    inputs.pools.iter().filter(|pool| addon.desired.hosts.iter().any(|host| pool.names.pool.goes_by(host))).any(
        |desired| {
            let instances = Pool::new(inputs, desired).group.into_iter().flat_map(|group| &group.instances);
            let mut serving = instances.filter(|it| it.state == Lifecycle::InService && is_ready(&it.id));
            serving.any(|instance| match nodes::freshness(inputs.live, desired, instance) {
                Freshness::Current => true,
                Freshness::Outdated(differences) => !differences.iter().any(|input| HOSTING.contains(input)),
                Freshness::Superseded | Freshness::Unknown => false,
            })
        },
    )
}
