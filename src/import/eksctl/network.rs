//! The subnets that an eksctl file names, or that eksctl made without writing down their ids.

use std::collections::{BTreeMap, BTreeSet};

use crate::import::draft::{Draft, subnet_names};
use crate::import::input::Input;

struct Subnet {
    /// Its key in the file, which is its zone unless it has `az`.
    key: String,
    kind: &'static str,
    zone: String,
    id: Option<String>,
}

pub struct Network {
    listed: BTreeMap<String, Subnet>,
    /// The id of each subnet that a pool is in, by our name for it.
    used: BTreeMap<String, Option<String>>,
    zones: Vec<String>,
}

impl Network {
    pub fn read(input: &mut Input, file: &mut Draft) -> Self {
        let mut listed = BTreeMap::new();
        for kind in ["private", "public"] {
            for (key, value) in input.map(&format!("vpc.subnets.{kind}")) {
                let (mut subnet, mut rest) = (Input::new(value), Draft::default());
                let (id, zone) = (subnet.text("id"), subnet.text("az").unwrap_or_else(|| key.clone()));
                subnet.report(&mut rest, |_| None);
                file.absorb(&format!("vpc.subnets.{kind}.{key}"), rest);
                let name = if key.starts_with(kind) { key.clone() } else { format!("{kind}-{key}") };
                listed.insert(name, Subnet { key, kind, zone, id });
            }
        }
        Self { listed, used: BTreeMap::new(), zones: input.texts("availabilityZones") }
    }

    pub fn place(&mut self, group: &mut Input, pool: &mut Draft) {
        let kind = if group.flag("privateNetworking") == Some(true) { "private" } else { "public" };
        let named = group.texts("subnets");
        let chosen: Vec<_> = if named.is_empty() {
            self.in_zones(kind, &group.texts("availabilityZones"))
        } else {
            named.iter().map(|name| self.by_name(kind, name)).collect()
        };
        pool.set("subnets", subnet_names(chosen.iter().map(|(name, _)| name).collect::<BTreeSet<_>>()));
        self.used.extend(chosen);
    }

    fn by_name(&self, kind: &str, name: &String) -> (String, Option<String>) {
        let is_it = |it: &Subnet| it.id.as_ref() == Some(name) || (it.key == *name && it.kind == kind);
        match self.listed.iter().find(|(_, subnet)| is_it(subnet)) {
            Some((name, subnet)) => (name.clone(), subnet.id.clone()),
            None => (name.clone(), name.starts_with("subnet-").then(|| name.clone())),
        }
    }

    fn in_zones(&self, kind: &str, zones: &[String]) -> Vec<(String, Option<String>)> {
        let wanted = |it: &Subnet| it.kind == kind && (zones.is_empty() || zones.contains(&it.zone));
        let found: Vec<_> = self.listed.iter().filter(|(_, subnet)| wanted(subnet)).collect();
        let zones = if zones.is_empty() && found.is_empty() { self.zones.as_slice() } else { zones };
        let unlisted = zones.iter().filter(|zone| found.iter().all(|(_, subnet)| subnet.zone != **zone));
        let mut chosen: Vec<_> = unlisted.map(|zone| (format!("{kind}-{zone}"), None)).collect();
        chosen.extend(found.iter().map(|(name, subnet)| ((*name).clone(), subnet.id.clone())));
        if chosen.is_empty() { vec![(kind.to_owned(), None)] } else { chosen }
    }

    pub fn write(self, file: &mut Draft) {
        for (_, Subnet { kind, key, .. }) in self.listed.iter().filter(|(name, _)| !self.used.contains_key(*name)) {
            file.note(format!("`vpc.subnets.{kind}.{key}` is not carried over: no node group is in it"));
        }
        let mut subnets = Vec::new();
        for (name, id) in self.used {
            let mut subnet = Draft::default();
            subnet.set("name", &name);
            subnet.set("id", id);
            subnet.require("id", "the file does not give it; `aws eks describe-cluster` lists the cluster's subnets");
            subnets.push(file.absorb(&format!("subnet {name}"), subnet));
        }
        file.set("subnets", subnets);
    }
}
