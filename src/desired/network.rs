//! Whether a pool can launch in its subnets.

use super::context::Context;
use super::lookups;
use crate::config::rules::Section;

pub fn check_network(context: &Context, top: &mut Section) {
    let Context { file, facts, cluster, .. } = context;
    let needed = [cluster.endpoint, &cluster.certificate_authority, cluster.service_cidr];
    if file.api_server.is_none() && needed.contains(&"") && !file.worker.node_pools.is_empty() {
        top.error(
            "clusterName",
            "EKS does not give the cluster's endpoint, CA certificate and service CIDR, which nodes need to join",
            "wait until the cluster is active, or give them under apiServer",
        );
    }
    for (index, subnet) in lookups::used_subnets(file) {
        let key = if subnet.id.is_some() { "id" } else { "idFromStackOutput" };
        let path = format!("subnets[{index}].{key}");
        match (lookups::subnet_id(subnet, facts), &subnet.id_from_stack_output) {
            (Some(id), _) if !facts.subnet_zones.contains_key(id) => top.error(
                &path,
                format!("account {} has no subnet {id} in {}", facts.account.id, file.region),
                "list the subnets with `aws ec2 describe-subnets`",
            ),
            (None, Some(export)) => top.error(
                &path,
                format!("CloudFormation has no export named {export} in {}", file.region),
                "give the export's name, not the output's: see `aws cloudformation list-exports`",
            ),
            _ => {}
        }
    }
}
