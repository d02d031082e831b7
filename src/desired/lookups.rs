//! The look-ups that a file needs. Some depend on earlier results, and take the facts gathered so far.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::file::{File, InstanceProfile, Pool, Subnet};
use crate::model::facts::Facts;

/// Whether the credentials are for another account than the file names.
pub fn is_wrong_account(file: &File, facts: &Facts) -> bool {
    file.account_id.as_ref().is_some_and(|id| *id != facts.account.id)
}

pub fn exports(file: &File) -> BTreeSet<String> {
    used_subnets(file).filter_map(|(_, subnet)| subnet.id_from_stack_output.clone()).collect()
}

pub fn instance_types(file: &File) -> BTreeSet<String> {
    file.worker.node_pools.iter().flat_map(Pool::instance_types).map(str::to_owned).collect()
}

pub fn security_groups(file: &File) -> BTreeSet<String> {
    file.worker.node_pools.iter().flat_map(Pool::security_groups).collect()
}

pub fn key_pairs(file: &File) -> BTreeSet<String> {
    file.worker.node_pools.iter().filter_map(|pool| pool.key_name.clone()).filter(|name| !name.is_empty()).collect()
}

/// The handed-over instance profiles whose role needs an access entry, by ARN.
pub fn profiles(file: &File) -> BTreeMap<&str, &InstanceProfile> {
    let wanting = file.worker.node_pools.iter().filter(|pool| pool.iam.access_entry == Some(true));
    wanting
        .filter_map(|pool| pool.iam.instance_profile.as_ref())
        .map(|profile| (profile.arn.as_str(), profile))
        .collect()
}

/// The subnets to look up. `facts` must already hold the CloudFormation exports.
pub fn subnet_ids(file: &File, facts: &Facts) -> BTreeSet<String> {
    used_subnets(file).filter_map(|(_, subnet)| subnet_id(subnet, facts)).cloned().collect()
}

/// The subnets that some pool launches in, each with its place in the file's list.
pub(super) fn used_subnets(file: &File) -> impl Iterator<Item = (usize, &Subnet)> {
    let pools = &file.worker.node_pools;
    let all = pools.iter().any(|pool| pool.subnets.is_empty());
    let named: BTreeSet<&String> = pools.iter().flat_map(|pool| &pool.subnets).map(|subnet| &subnet.name).collect();
    file.subnets.iter().enumerate().filter(move |(_, subnet)| all || named.contains(&subnet.name))
}

pub(super) fn subnet_id<'a>(subnet: &'a Subnet, facts: &'a Facts) -> Option<&'a String> {
    subnet.id.as_ref().or_else(|| facts.exports.get(subnet.id_from_stack_output.as_ref()?))
}

/// The ids of the file's subnets, by name.
pub struct Subnets<'a>(BTreeMap<&'a String, &'a String>);

impl<'a> Subnets<'a> {
    pub fn new(file: &'a File, facts: &'a Facts) -> Self {
        Self(file.subnets.iter().filter_map(|subnet| Some((&subnet.name, subnet_id(subnet, facts)?))).collect())
    }

    pub fn id(&self, name: &String) -> Option<&'a String> {
        self.0.get(name).copied()
    }

    pub fn of(&self, pool: &Pool) -> BTreeSet<String> {
        if pool.subnets.is_empty() {
            return self.0.values().copied().cloned().collect();
        }
        pool.subnets.iter().filter_map(|subnet| self.0.get(&subnet.name)).copied().cloned().collect()
    }
}
