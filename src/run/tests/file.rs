//! Config files, written a pool at a time.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::config::{self, Config};

pub const OLD: &str = "ami-0000000000000000a";
pub const NEW: &str = "ami-0000000000000000b";
pub const NEWER: &str = "ami-0000000000000000c";
/// Its instances never join the cluster.
pub const SILENT: &str = "ami-0000000000000000d";
/// It cannot be launched.
pub const BROKEN: &str = "ami-0000000000000000e";

/// In place of an id: the pool has no `amiId`.
pub const PUBLISHED: &str = "";

/// 2 vCPUs, like every type but [`LARGE`].
pub const SMALL: &str = "m6i.large";
/// 8 vCPUs.
pub const LARGE: &str = "m6i.2xlarge";

pub const WARM: &str = "warmPool: {enabled: true, minSize: 2, maxGroupPreparedCapacity: 2}";
pub const BALANCED: &str = "targetGroup: {enabled: true, arns: \
    ['arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/web/0123456789abcdef']}";

/// A pool whose nodes have the label `pool: <name>`.
#[derive(Clone, Debug)]
pub struct Pool {
    pub name: &'static str,
    pub min: u32,
    pub max: u32,
    pub image: &'static str,
    instance_type: &'static str,
    group: Option<&'static str>,
    requirements: Option<&'static str>,
    /// The name that it had first, which its label and its group keep.
    first_name: &'static str,
    keys: Vec<String>,
    rollout: Vec<String>,
}

pub fn pool(name: &'static str, min: u32, max: u32) -> Pool {
    Pool {
        name,
        min,
        max,
        image: OLD,
        instance_type: SMALL,
        group: None,
        requirements: None,
        first_name: name,
        keys: vec![],
        rollout: vec![],
    }
}

impl Pool {
    pub fn on(&self, image: &'static str) -> Self {
        Self { image, ..self.clone() }
    }

    pub fn sized(&self, min: u32, max: u32) -> Self {
        Self { min, max, ..self.clone() }
    }

    pub fn of_type(&self, instance_type: &'static str) -> Self {
        Self { instance_type, ..self.clone() }
    }

    /// With these keys under `instanceRequirements`.
    pub fn requiring(&self, keys: &'static str) -> Self {
        Self { requirements: Some(keys), ..self.clone() }
    }

    /// With one more of the pool's own keys.
    pub fn with(mut self, key: &str) -> Self {
        self.keys.push(key.to_owned());
        self
    }

    /// With more keys under `rollout`.
    pub fn rollout(mut self, keys: &str) -> Self {
        self.rollout.push(keys.to_owned());
        self
    }

    /// Taking over the group that has the name which its own would have.
    pub fn adopted(self) -> Self {
        self.with("adopt: true")
    }

    pub fn in_group(self, group: &'static str) -> Self {
        Self { group: Some(group), ..self }
    }

    pub fn renamed(&self, name: &'static str) -> Self {
        Self { name, ..self.clone() }
    }

    pub fn autoscaled(self) -> Self {
        self.with("autoscaling: {clusterAutoscaler: {enabled: true}}")
    }

    fn yaml(&self) -> String {
        let Self { name, min, max, image, instance_type, group, requirements, first_name, keys, rollout } = self;
        let mixed =
            requirements.map(|it| format!(", mixedInstances: {{instanceRequirements: {{{it}}}}}")).unwrap_or_default();
        let group = group.map_or_else(|| format!("prod-{first_name}"), str::to_owned);
        let ami = (*image != PUBLISHED).then(|| format!("amiId: {image}"));
        let keys: String = keys.iter().chain(&ami).map(|key| format!("      {key}\n")).collect();
        format!(
            "    - name: {name}
      instanceType: {instance_type}
      nodeLabels: {{pool: {first_name}}}
      autoScalingGroup: {{name: {group}, minSize: {min}, maxSize: {max}{mixed}}}
      rollout: {{{}}}
{keys}",
            rollout.join(", ")
        )
    }
}

thread_local! {
    /// By their text. Parsing costs more than a short run does, and each run loads its file again.
    static PARSED: RefCell<HashMap<String, Config>> = RefCell::default();
}

/// How many files that holds, which is more than one history has.
const MOST_PARSED: usize = 64;

pub fn load(order: &str, pools: &[Pool]) -> Config {
    load_with(order, pools, "")
}

/// With `more` top-level keys.
pub fn load_with(order: &str, pools: &[Pool], more: &str) -> Config {
    let text = format!(
        "clusterName: prod
region: us-west-2
subnets:
  - {{name: a, id: subnet-0a1b2c3d4e5f60001}}
  - {{name: b, id: subnet-0a1b2c3d4e5f60002}}
addons:
  clusterAutoscaler: {{enabled: true}}
worker:
  nodePoolRollingStrategy: {order}
  nodePools: {}
{}{more}",
        if pools.is_empty() { "[]" } else { "" },
        pools.iter().map(Pool::yaml).collect::<String>()
    );
    PARSED.with_borrow_mut(|parsed| {
        if parsed.len() > MOST_PARSED {
            parsed.clear();
        }
        parsed.entry(text).or_insert_with_key(|text| parse(text)).clone()
    })
}

fn parse(text: &str) -> Config {
    let loaded = config::load("cluster.yaml", text.as_bytes());
    assert!(!loaded.has_errors(), "{text}\n{:#?}", loaded.diagnostics);
    loaded.config.unwrap()
}
