//! Which instances the load balancers send traffic to.

use std::collections::BTreeSet;

use aws_sdk_elasticloadbalancing::Client as Classic;
use aws_sdk_elasticloadbalancingv2::Client;
use aws_sdk_elasticloadbalancingv2::types::{TargetHealthDescription, TargetHealthReasonEnum, TargetHealthStateEnum};

use super::call::Service;
use crate::model::ids::InstanceId;
use crate::ports::Result;

impl Service<Client> {
    /// `None` for a target group that no load balancer uses, in which nothing is ever healthy.
    pub async fn healthy(&self, target_group: &str) -> Result<Option<BTreeSet<InstanceId>>> {
        let send = || self.client.describe_target_health().target_group_arn(target_group).send();
        let reply = self.call("elasticloadbalancing:DescribeTargetHealth", &send).await?;
        let targets = reply.target_health_descriptions();
        let unused = |it: &TargetHealthDescription| {
            it.target_health().and_then(|it| it.reason()) == Some(&TargetHealthReasonEnum::NotInUse)
        };
        // Without health checks a target is `unavailable`, and gets traffic all the same.
        let served = |it: &&TargetHealthDescription| {
            it.target_health().is_some_and(|health| {
                health.state() == Some(&TargetHealthStateEnum::Healthy)
                    || health.reason() == Some(&TargetHealthReasonEnum::HealthCheckDisabled)
            })
        };
        let healthy = targets.iter().filter(served).filter_map(|it| Some(it.target()?.id()?.into()));
        Ok((targets.is_empty() || !targets.iter().all(unused)).then(|| healthy.collect()))
    }
}

impl Service<Classic> {
    pub async fn healthy(&self, load_balancer: &str) -> Result<BTreeSet<InstanceId>> {
        let send = || self.client.describe_instance_health().load_balancer_name(load_balancer).send();
        let reply = self.call("elasticloadbalancing:DescribeInstanceHealth", &send).await?;
        let in_service = reply.instance_states().iter().filter(|instance| instance.state() == Some("InService"));
        Ok(in_service.filter_map(|instance| Some(instance.instance_id()?.into())).collect())
    }
}
