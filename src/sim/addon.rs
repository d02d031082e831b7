//! The add-on's objects, and what EKS's webhook gives the pod of its Deployment. That pod takes no room on a node.

use serde_json::json;

use super::world::World;
use crate::model::cluster::PodId;
use crate::model::cluster_autoscaler::admission::{AdmittedPod, Credentials};
use crate::model::cluster_autoscaler::{self, IDENTITY_ANNOTATION, NAME, NAMESPACE, ROLE_ANNOTATION};
use crate::model::object::{Manifest, ObjectKind, ObjectWrite};

impl World {
    pub fn write_object(&mut self, write: &ObjectWrite) {
        let objects = &mut self.live.installed.get_or_insert_default().objects;
        let (ObjectWrite::Apply(Manifest { id, .. }) | ObjectWrite::Delete(id)) = write;
        match write {
            ObjectWrite::Apply(manifest) => objects.insert(id.clone(), manifest.body.clone()),
            ObjectWrite::Delete(_) => objects.remove(id),
        };
        if id.kind == ObjectKind::Deployment {
            self.replace_addon_pod();
        }
    }

    pub fn evict_addon_pod(&mut self, id: &PodId) {
        if self.live.installed.iter().flat_map(|it| &it.pods).any(|pod| pod.id == *id) {
            self.replace_addon_pod();
        }
    }

    fn replace_addon_pod(&mut self) {
        let credentials = self.addon_credentials();
        let installed = self.live.installed.get_or_insert_default();
        let before = std::mem::take(&mut installed.pods);
        let Some(deployment) = installed.objects.get_mut(&cluster_autoscaler::object(ObjectKind::Deployment)) else {
            return;
        };
        deployment["status"] =
            json!({"observedGeneration": deployment["metadata"]["generation"], "updatedReplicas": 1});
        let identity = deployment["spec"]["template"]["metadata"]["annotations"][IDENTITY_ANNOTATION].as_str();
        let number = before.first().and_then(|pod| pod.id.uid.parse::<u32>().ok()).map_or(1, |it| it.wrapping_add(1));
        let id = PodId { namespace: NAMESPACE.to_owned(), name: format!("{NAME}-{number}"), uid: number.to_string() };
        installed.pods.push(AdmittedPod { id, identity: identity.unwrap_or_default().to_owned(), credentials });
    }

    fn addon_credentials(&self) -> Credentials {
        let id = cluster_autoscaler::object(ObjectKind::ServiceAccount);
        let account = self.live.installed.as_ref().and_then(|installed| installed.objects.get(&id));
        match account.and_then(|account| account["metadata"]["annotations"][ROLE_ANNOTATION].as_str()) {
            _ if self.forbidden.credentials_until.is_some_and(|until| self.now < until) => Credentials::NodeRole,
            _ if self.live.association.is_some() => Credentials::PodIdentity,
            Some(arn) => Credentials::Irsa(arn.to_owned()),
            None => Credentials::NodeRole,
        }
    }
}
