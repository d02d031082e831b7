//! Services, as far as they bear on moving pods and removing nodes.

use k8s_openapi::api::core::v1 as api;

use crate::model::workload::{Service, TEMPLATE_HASH};

const AWS_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
const AWS_TARGET_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";

pub fn convert(service: api::Service) -> Service {
    let (meta, spec) = (service.metadata, service.spec.unwrap_or_default());
    let says = |key, value| meta.annotations.as_ref().and_then(|all| all.get(key)).is_some_and(|it| it == value);
    // Without a controller of its own, a Service goes to the cloud provider's, which ignores the target type.
    let has_own_controller = spec.load_balancer_class.is_some() || says(AWS_TYPE, "external");
    let targets_pods = says(AWS_TYPE, "nlb-ip") || (has_own_controller && says(AWS_TARGET_TYPE, "ip"));
    // Ports that were allocated stay when allocation is turned off, and can be given by hand.
    let has_node_ports = spec.allocate_load_balancer_node_ports != Some(false)
        || spec.ports.iter().flatten().any(|port| port.node_port.is_some());
    Service {
        targets_nodes: match spec.type_.as_deref() {
            Some("NodePort") => true,
            Some("LoadBalancer") => has_node_ports && !targets_pods,
            _ => false,
        },
        selects_by_hash: spec.selector.is_some_and(|selector| selector.contains_key(TEMPLATE_HASH)),
        namespace: meta.namespace.unwrap_or_default(),
        name: meta.name.unwrap_or_default(),
    }
}
