//! What a policy is printed for.

use crate::config::Config;
use crate::desired;
use crate::model::marks::Scope;
use crate::model::partition::Partition;

/// A file, and what ARNs need beyond it.
pub struct Subject<'a> {
    pub config: &'a Config,
    pub scope: Scope,
    pub partition: &'static Partition,
    /// `None` where neither the file nor the user names it.
    pub account: Option<&'a str>,
    /// The nodes' roles that the file does not name: in its instance profiles, and in adopted groups' own templates.
    pub handed_roles: &'a [String],
}

impl<'a> Subject<'a> {
    pub fn new(config: &'a Config, account: Option<&'a str>, handed_roles: &'a [String]) -> Self {
        let partition = Partition::of(&config.file.region);
        Self { config, scope: desired::scope(config), partition, account, handed_roles }
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { &self.scope.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition.id, self.account.unwrap_or("*"))
    }

    /// `name` may hold wildcards.
    pub fn group(&self, name: &str) -> String {
        self.arn("autoscaling", &format!("autoScalingGroup:*:autoScalingGroupName/{name}"))
    }

    /// The roles that have the name of one of ours, under whichever path.
    pub fn any_role(&self) -> [String; 2] {
        let prefix = desired::role_prefix(&self.config.file);
        ["/", "/*/"].map(|path| self.arn("iam", &format!("role{path}{prefix}*")))
    }

    pub fn cni_ipv6_policy(&self) -> String {
        desired::cni::policy_arn(self.partition.id, self.account.unwrap_or("*"))
    }

    pub fn is_eks(&self) -> bool {
        self.config.file.api_server.is_none()
    }
}

/// The two identities: one for `plan`, `drift`, `status` and `rehearse`, and one for `apply` and `roll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Plan,
    Apply,
}
