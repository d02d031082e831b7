//! The control plane that pools join.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::lookups;
use crate::config::Config;
use crate::config::file::File;
use crate::diagnostic::Diagnostic;
use crate::model::facts::{ClusterFacts, Facts};

/// What a node must know to join, from the file or else from EKS.
#[derive(Default)]
pub struct Cluster<'a> {
    pub name: &'a str,
    pub endpoint: &'a str,
    /// PEM, in base64 without line breaks.
    pub certificate_authority: String,
    pub service_cidr: &'a str,
    pub security_group: Option<&'a String>,
}

impl<'a> Cluster<'a> {
    pub fn new(file: &'a File, facts: &'a Facts) -> Self {
        let name = &file.cluster_name;
        match (&file.api_server, &facts.cluster) {
            (Some(server), _) => Self {
                name,
                endpoint: &server.endpoint,
                certificate_authority: server.certificate_authority.split_whitespace().collect(),
                service_cidr: &server.service_cidr,
                security_group: None,
            },
            (None, Some(eks)) => Self::of_eks(name, eks),
            (None, None) => Self { name, ..Self::default() },
        }
    }

    pub fn of_eks(name: &'a str, eks: &'a ClusterFacts) -> Self {
        Self {
            name,
            endpoint: &eks.endpoint,
            certificate_authority: eks.certificate_authority.clone(),
            service_cidr: eks.service_cidr.as_deref().unwrap_or_default(),
            security_group: eks.security_group_id.as_ref(),
        }
    }

    pub fn is_ipv6(&self) -> bool {
        self.service_cidr.contains(':')
    }

    /// By convention, the DNS Service has the tenth address of the range.
    pub fn dns_address(&self) -> Option<String> {
        let (address, length) = self.service_cidr.split_once('/')?;
        let length: u32 = length.parse().ok()?;
        Some(match address.parse().ok()? {
            IpAddr::V4(address) => {
                let first = address.to_bits() & !u32::MAX.checked_shr(length).unwrap_or(0);
                Ipv4Addr::from_bits(first.checked_add(10)?).to_string()
            }
            IpAddr::V6(address) => {
                let first = address.to_bits() & !u128::MAX.checked_shr(length).unwrap_or(0);
                Ipv6Addr::from_bits(first.checked_add(10)?).to_string()
            }
        })
    }
}

/// The error for credentials of another account, or for a cluster that is not there.
pub fn wrong_place(config: &Config, facts: &Facts) -> Option<Diagnostic> {
    let (file, account) = (&config.file, &facts.account.id);
    if lookups::is_wrong_account(file, facts) {
        let wanted = file.account_id.as_deref().unwrap_or_default();
        let error = Diagnostic::error(format!("these credentials are for account {account}, not {wanted}"));
        return Some(error.at(config.locate("accountId")).hint("choose others with --profile, or set assumeRoleArn"));
    }
    (file.api_server.is_none() && facts.cluster.is_none() && !file.worker.node_pools.is_empty()).then(|| {
        Diagnostic::error(format!("account {account} has no EKS cluster {} in {}", file.cluster_name, file.region))
            .at(config.locate("clusterName"))
            .hint("check clusterName and region; for a control plane outside EKS, give apiServer")
    })
}
