//! The subnets that an eksctl file names, or that eksctl made without writing down their ids.

use std::collections::{BTreeMap, BTreeSet};

use super::{Context, Running, capacity};
use crate::import::draft::{Draft, subnet_names};
use crate::import::input::Input;

const KINDS: [&str; 2] = ["private", "public"];
/// How many zones eksctl spreads a cluster over when the file names none.
const DEFAULT_ZONES: usize = 3;

#[derive(Clone)]
struct Subnet {
    /// Ours for it.
    name: String,
    /// Its key in the file, which is its zone unless it has `az`.
    key: Option<String>,
    kind: &'static str,
    zone: Option<String>,
    id: Option<String>,
}

impl Subnet {
    fn blank(kind: &'static str, suffix: &str, zone: Option<&String>) -> Self {
        Self { name: format!("{kind}-{suffix}"), key: None, kind, zone: zone.cloned(), id: None }
    }
}

pub struct Network<'a> {
    running: Option<&'a Running>,
    known: Vec<Subnet>,
    /// The id of each subnet that a pool is in, by our name for it.
    used: BTreeMap<String, Option<String>>,
    zones: Vec<String>,
}

impl<'a> Network<'a> {
    pub fn read(input: &mut Input, region: &str, running: Option<&'a Running>, file: &mut Draft) -> Self {
        let zones = input.texts("availabilityZones");
        let mut network = Self { running, known: Vec::new(), used: BTreeMap::new(), zones };
        for kind in KINDS {
            for (key, value) in input.map(&format!("vpc.subnets.{kind}")) {
                let (mut subnet, mut rest) = (Input::new(value), Draft::default());
                let id = subnet.text("id");
                let written = subnet.text("az").or_else(|| key.starts_with(region).then(|| key.clone()));
                let zone = id.as_ref().and_then(|id| network.zone_of(id)).or(written);
                let id = id.or_else(|| network.only_one(kind, zone.as_ref()?));
                subnet.take("cidr");
                subnet.report(&mut rest, |_| None);
                file.absorb(&format!("vpc.subnets.{kind}.{key}"), rest);
                let name = if key.starts_with(kind) { key.clone() } else { format!("{kind}-{key}") };
                network.add(Subnet { name, key: Some(key), kind, zone, id });
            }
            if network.known.iter().all(|subnet| subnet.kind != kind) {
                network.of_cluster(kind).for_each(|id| drop(network.by_id(kind, id)));
            }
        }
        network
    }

    fn zone_of(&self, id: &str) -> Option<String> {
        self.running?.zones.get(id).cloned()
    }

    fn of_cluster(&self, kind: &'static str) -> impl Iterator<Item = &'a String> + use<'a> {
        let subnets = self.running.into_iter().flat_map(|running| &running.public);
        subnets.filter(move |(_, public)| **public == (kind == "public")).map(|(id, _)| id)
    }

    fn only_one(&self, kind: &'static str, zone: &String) -> Option<String> {
        let mut found = self.of_cluster(kind).filter(|id| self.zone_of(id).as_ref() == Some(zone));
        found.next().filter(|_| found.next().is_none()).cloned()
    }

    fn add(&mut self, mut subnet: Subnet) -> Subnet {
        if self.known.iter().any(|other| other.name == subnet.name) {
            subnet.name = format!("{}-{}", subnet.name, self.known.len());
        }
        self.known.push(subnet.clone());
        subnet
    }

    fn by_id(&mut self, kind: &'static str, id: &String) -> Subnet {
        if let Some(known) = self.known.iter().find(|subnet| subnet.id.as_ref() == Some(id)) {
            return known.clone();
        }
        let subnet = Subnet { name: id.clone(), key: None, kind, zone: self.zone_of(id), id: Some(id.clone()) };
        match &subnet.zone {
            Some(zone) => self.add(Subnet { name: format!("{kind}-{zone}"), ..subnet.clone() }),
            None => subnet,
        }
    }

    fn by_name(&mut self, kind: &'static str, name: &String) -> Subnet {
        match self.known.iter().find(|it| it.key.as_ref() == Some(name) && it.kind == kind) {
            Some(known) => known.clone(),
            None if name.starts_with("subnet-") => self.by_id(kind, name),
            None => Subnet::blank(kind, name, None),
        }
    }

    pub fn place(&mut self, group: &mut Input, context: Context, pool: &mut Draft) {
        let mut kind = if group.flag("privateNetworking") == Some(true) { "private" } else { "public" };
        let named = group.texts("subnets");
        let zones = [group.texts("availabilityZones"), group.texts("localZones")].concat();
        let live = context.live.map(|live| &live.spec.subnets).filter(|ids| !ids.is_empty());
        let mut chosen: Vec<_> = live.into_iter().flatten().map(|id| self.by_id(kind, id)).collect();
        if chosen.is_empty() && !named.is_empty() {
            chosen = named.iter().map(|name| self.by_name(kind, name)).collect();
        } else if chosen.is_empty() {
            if kind == "public" && self.running.is_some() && self.known.iter().all(|it| it.kind == "private") {
                pool.note("the group lacks `privateNetworking`, but the cluster has only private subnets");
                kind = "private";
            }
            chosen = self.in_zones(kind, &zones);
        }
        let is_in_one_zone = chosen.iter().map(|it| it.zone.as_ref()).collect::<Option<BTreeSet<_>>>();
        let may_span = is_in_one_zone.map_or(chosen.len() > 1 && named.is_empty(), |zones| zones.len() > 1);
        if may_span && live.is_none() && (capacity::is_capacity_block(pool) || pool.get("efa").is_some()) {
            pool.note("a Capacity Block is in one zone, and so is EFA's traffic; give the subnet of that zone");
            chosen = vec![Subnet::blank(kind, context.name, None)];
        }
        pool.set("subnets", subnet_names(chosen.iter().map(|subnet| &subnet.name).collect::<BTreeSet<_>>()));
        self.used.extend(chosen.into_iter().map(|subnet| (subnet.name, subnet.id)));
    }

    /// A zone with no known subnet gets a blank, so that the pool keeps every zone of its group.
    fn in_zones(&self, kind: &'static str, zones: &[String]) -> Vec<Subnet> {
        let is_in = |it: &Subnet| zones.is_empty() || it.zone.as_ref().is_some_and(|zone| zones.contains(zone));
        let mut found: Vec<_> = self.known.iter().filter(|it| it.kind == kind && is_in(it)).cloned().collect();
        let zones = if zones.is_empty() && found.is_empty() { self.zones.as_slice() } else { zones };
        let lacking = zones.iter().filter(|zone| found.iter().all(|it| it.zone.as_ref() != Some(zone)));
        let blanks: Vec<_> = lacking.map(|zone| Subnet::blank(kind, zone, Some(zone))).collect();
        found.extend(blanks);
        if found.is_empty() {
            found.extend((1..=DEFAULT_ZONES).map(|number| Subnet::blank(kind, &format!("zone-{number}"), None)));
        }
        found
    }

    pub fn write(self, file: &mut Draft) {
        for subnet in self.known.iter().filter(|subnet| !self.used.contains_key(&subnet.name)) {
            let Some(key) = &subnet.key else { continue };
            let (kind, id) = (subnet.kind, subnet.id.as_deref().unwrap_or("it"));
            file.note(format!("`vpc.subnets.{kind}.{key}` is not carried over: no node group is known to be in {id}"));
        }
        let hint = match self.running {
            Some(_) => "the cluster has no such subnet; see `aws ec2 describe-subnets`",
            None => "the file does not give it; an import with AWS credentials looks it up",
        };
        let mut subnets = Vec::new();
        for (name, id) in self.used {
            let mut subnet = Draft::default();
            subnet.set("name", &name);
            subnet.set("id", id.filter(|id| self.running.is_none_or(|it| it.zones.contains_key(id))));
            subnet.require("id", hint);
            subnets.push(file.absorb(&format!("subnet {name}"), subnet));
        }
        file.set("subnets", subnets);
    }
}
