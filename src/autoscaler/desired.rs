//! The cluster-autoscaler add-on: its identity, and what is deployed or left to Helm.

mod deployment;
mod flags;
pub mod policy;
pub mod rbac;

use serde_json::{Value, json};

use crate::config::file::{AutoscalerCredentials, File, Pool};
use crate::config::rules::Section;
use crate::desired::context::Context;
use crate::model::cluster_autoscaler::admission::{Admission, Credentials};
use crate::model::cluster_autoscaler::{
    self, DesiredAutoscaler, HOST_LABEL, IDENTITY_ANNOTATION, NAME, NAMESPACE, ROLE_ANNOTATION,
};
use crate::model::iam::iam_name;
use crate::model::ignore::Ignored;
use crate::model::marks;
use crate::model::object::{Manifest, ObjectKind};

/// The identity with which cluster-autoscaler calls AWS.
enum Caller {
    PodIdentity(String),
    Irsa(String),
    NodeRole,
}

impl Caller {
    /// For the pod's template. EKS gives a pod its credentials as it is created, so another identity has to bring a new
    /// pod.
    fn annotation(&self) -> String {
        match self {
            Self::PodIdentity(arn) => format!("PodIdentity {arn}"),
            Self::Irsa(arn) => format!("IRSA {arn}"),
            Self::NodeRole => "NodeRole".to_owned(),
        }
    }

    fn admission(&self) -> Admission {
        let credentials = match self {
            Self::PodIdentity(_) => Credentials::PodIdentity,
            Self::Irsa(arn) => Credentials::Irsa(arn.clone()),
            Self::NodeRole => Credentials::NodeRole,
        };
        Admission { identity: self.annotation(), credentials }
    }
}

/// `None` if the add-on is off.
pub fn build(context: &Context, top: &mut Section) -> Option<DesiredAutoscaler> {
    let credentials = context.file.autoscaler_credentials()?;
    let written = &context.file.addons.cluster_autoscaler;
    let account = &context.facts.account;
    let arn = written.iam.role_arn.clone().unwrap_or_else(|| cluster_autoscaler::role_arn(&context.scope, account));
    let names_own =
        |handed: &String| iam_name(handed).eq_ignore_ascii_case(&cluster_autoscaler::identity_name(&context.scope));
    if written.iam.role_arn.as_ref().is_some_and(names_own) {
        let message = "this is the role that poolwright makes for this file, and naming it here would delete it";
        top.error("addons.clusterAutoscaler.iam.roleArn", message, "remove iam.roleArn from this file");
    }
    let identity = match credentials {
        AutoscalerCredentials::PodIdentity => Caller::PodIdentity(arn),
        AutoscalerCredentials::Irsa => Caller::Irsa(arn),
        AutoscalerCredentials::NodeRole => Caller::NodeRole,
    };
    let mut desired = DesiredAutoscaler {
        role: written.iam.role_arn.is_none().then(|| policy::role(context, credentials, top)).flatten(),
        hosts: context.file.autoscaler_hosts().map(|pool| pool.name.as_str().into()).collect(),
        on_node_role: matches!(identity, Caller::NodeRole),
        ignored: Ignored(written.iam.ignore.clone()),
        ..DesiredAutoscaler::default()
    };
    if let Caller::PodIdentity(arn) = &identity {
        // Without credentials or `accountId`, the account is made up.
        let is_assumed = context.facts.cluster.as_ref().is_some_and(|cluster| cluster.assumed);
        if (!is_assumed || context.file.account_id.is_some()) && arn.split(':').nth(4) != Some(&account.id) {
            let message = format!("EKS Pod Identity takes only a role of the cluster's account, {}", account.id);
            top.error("addons.clusterAutoscaler.iam.roleArn", message, "use one, or set iam.credentials to IRSA");
        }
        desired.association = Some(arn.clone());
    }
    if written.deploy {
        desired.objects = objects(context, &identity);
        desired.admission = Some(identity.admission());
        desired.cautions = cautions(context.file, &identity);
    } else {
        desired.helm_values = helm_values(context, &identity);
    }
    Some(desired)
}

fn objects(context: &Context, identity: &Caller) -> Vec<Manifest> {
    let account = match identity {
        Caller::Irsa(arn) => json!({"metadata": {"annotations": {ROLE_ANNOTATION: arn}}}),
        Caller::PodIdentity(_) | Caller::NodeRole => json!({}),
    };
    let bodies = [
        account,
        json!({"rules": rbac::in_cluster()}),
        rbac::binding(ObjectKind::ClusterRole),
        json!({"rules": rbac::in_namespace()}),
        rbac::binding(ObjectKind::Role),
        deployment::build(context, identity),
    ];
    cluster_autoscaler::KINDS
        .into_iter()
        .zip(bodies)
        .map(|(kind, body)| manifest(kind, body, &context.scope.owner))
        .collect()
}

fn manifest(kind: ObjectKind, mut body: Value, owner: &str) -> Manifest {
    let id = cluster_autoscaler::object(kind);
    body["apiVersion"] = json!(kind.api_version());
    body["kind"] = json!(kind.name());
    let metadata = &mut body["metadata"];
    metadata["name"] = json!(id.name);
    if let Some(namespace) = &id.namespace {
        metadata["namespace"] = json!(namespace);
    }
    metadata["labels"] =
        json!({"app.kubernetes.io/name": NAME, cluster_autoscaler::MANAGED_BY: cluster_autoscaler::MANAGER});
    metadata["annotations"][marks::OWNER] = json!(owner);
    Manifest { id, body }
}

/// Possible problems that are only warnings, since the cluster may have nodes besides this file's pools.
fn cautions(file: &File, identity: &Caller) -> Vec<String> {
    let always_there = |pool: &Pool| pool.sizes().0 > 0 && pool.lasting_taints().next().is_none() && !pool.is_windows();
    let homeless = file.autoscaler_hosts().next().is_none() && !file.worker.node_pools.iter().any(always_there);
    let cautions = [
        homeless.then_some(
            "no pool in this file keeps an untainted Linux node for it; unless the cluster has others, set \
             clusterAutoscalerSupport.enabled on a pool that cannot scale to zero",
        ),
        matches!(identity, Caller::Irsa(_))
            .then_some("IRSA needs an IAM OIDC provider for the cluster, which poolwright neither makes nor checks"),
    ];
    cautions.into_iter().flatten().map(str::to_owned).collect()
}

/// For the chart `autoscaler/cluster-autoscaler`, whose default discovery tags are ours.
fn helm_values(context: &Context, identity: &Caller) -> Vec<String> {
    let scope = &context.scope;
    let mut values = vec![
        format!("autoDiscovery.clusterName={}", scope.cluster),
        format!("awsRegion={}", scope.region),
        format!("rbac.serviceAccount.name={NAME}"),
    ];
    let escaped = |value: &str| value.replace('\\', r"\\").replace(',', r"\,");
    values.extend(flags::helm_values(context));
    values.push(format!("podAnnotations.{IDENTITY_ANNOTATION}={}", escaped(&identity.annotation())));
    if let Caller::Irsa(arn) = identity {
        let (key, arn) = (ROLE_ANNOTATION.replace('.', r"\."), escaped(arn));
        values.push(format!("rbac.serviceAccount.annotations.{key}={arn}"));
    }
    values.extend(context.file.autoscaler_hosts().next().map(|_| format!("nodeSelector.{HOST_LABEL}=true")));
    for (place, fields) in deployment::tolerations(context.file).iter().enumerate() {
        values.extend(fields.iter().map(|(name, value)| format!("tolerations[{place}].{name}={value}")));
    }
    values
}

/// As Kubernetes and IAM name it.
fn service_account_subject() -> String {
    format!("system:serviceaccount:{NAMESPACE}:{NAME}")
}
