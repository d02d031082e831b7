//! Reaching the Kubernetes API, and making sure that it is the right one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::access::AccessArgs;
use super::clouds::Clouds;
use super::error::{Error, Result};
use super::source::Source;
use crate::k8s::{self, Kube};
use crate::model::cluster::Node;
use crate::model::live::{Lifecycle, Live};
use crate::model::partition;
use crate::ports::ClusterRead;
use crate::run::observed_state::ObservedState;

pub async fn connect(source: &Source, access: &AccessArgs, cloud: &Clouds, observed: &ObservedState) -> Result<Kube> {
    let file = &source.config.file;
    let eks = observed.facts.cluster.as_ref();
    let settings = k8s::Settings {
        kubeconfig: access.kubeconfig.clone(),
        context: access.context.clone(),
        file_context: file.kube_context.clone(),
        eks: eks.map(|eks| k8s::Eks {
            endpoint: eks.endpoint.clone(),
            certificate_authority: eks.certificate_authority.clone(),
            token: Arc::new(cloud.aws.eks_tokens(&file.region, &file.cluster_name)),
        }),
    };
    let kube = Kube::connect(&settings).await?;

    let given = file.api_server.as_ref().map(|api| (&api.endpoint, &api.certificate_authority));
    let expected = given.or(eks.map(|eks| (&eks.endpoint, &eks.certificate_authority)));
    let known = expected.is_some_and(|(endpoint, authority)| {
        kube.server().eq_ignore_ascii_case(endpoint.trim_end_matches('/')) || kube.trusts(authority)
    });
    let another_eks = partition::is_eks_endpoint(kube.server());
    if known || (!another_eks && holds_our_nodes(&kube.nodes().await?, &observed.live)) {
        return Ok(kube);
    }
    Err(Error::with_hint(
        format!(
            "the Kubernetes API at {} is not cluster {}: its address, its certificate authority and its nodes are all different",
            kube.server(),
            file.cluster_name
        ),
        "choose the right cluster with --kubeconfig or --context, or with `kubeContext` in the file",
    ))
}

/// Whether the cluster has a node of our groups, which identifies it even behind a proxy or a tunnel. Also true if
/// there are neither nodes nor instances.
fn holds_our_nodes(nodes: &[Arc<Node>], live: &Live) -> bool {
    let theirs: BTreeSet<_> = nodes.iter().filter_map(|node| node.instance.as_ref()).collect();
    let mut ours =
        live.groups.values().flat_map(|group| &group.instances).filter(|it| it.state != Lifecycle::Leaving).peekable();
    (ours.peek().is_none() && nodes.is_empty()) || ours.any(|instance| theirs.contains(&instance.id))
}
