//! One of a kube-aws file's pools.

use serde_json::{Map, Value};

use super::{PLUGIN, advice, keys};
use crate::config::file::MIXED;
use crate::import::draft::{Draft, subnet_names};
use crate::import::input::{Input, Renames};

const AUTOSCALED: &str = "autoscaling.clusterAutoscaler.enabled";
pub const HOSTS_AUTOSCALER: &str = "clusterAutoscalerSupport.enabled";

const SAME: &str = "name instanceType amiId keyName kubernetesVersion securityGroupIds spotPrice tenancy taints \
                    rootVolume.size rootVolume.type rootVolume.iops iam.role.managedPolicies iam.policy.statements \
                    iam.instanceProfile.arn";

const SIZES: [&str; 4] = ["count", "autoScalingGroup.minSize", "autoScalingGroup.maxSize", "spotFleet.targetCapacity"];

const RENAMED: Renames = &[
    ("rootVolumeSize", "rootVolume.size"),
    ("rootVolumeType", "rootVolume.type"),
    ("rootVolumeIOPS", "rootVolume.iops"),
    ("waitSignal.maxBatchSize", "rollout.maxSurge"),
];

/// These told CloudFormation how to replace nodes, and changed nothing on one.
const STACK_ONLY: [&str; 4] = [
    "createTimeout",
    "waitSignal.enabled",
    "nodePoolRollingStrategy",
    "autoScalingGroup.rollingUpdateMinInstancesInService",
];

/// Sections that count only with `enabled: true`, and their keys.
const SWITCHED: [(&str, &str); 3] = [
    ("targetGroup", "arns securityGroupIds"),
    ("loadBalancer", "names securityGroupIds"),
    (
        MIXED,
        "instanceTypes onDemandAllocationStrategy onDemandBaseCapacity onDemandPercentageAboveBaseCapacity \
         spotAllocationStrategy spotInstancePools spotMaxPrice",
    ),
];

/// What pools take from the top of the file.
pub struct Shared {
    pub autoscaled: bool,
    /// Names, and whether each is private.
    pub subnets: Vec<(String, bool)>,
    pub ami_id: Option<Value>,
    pub key_name: Option<Value>,
    pub tags: Map<String, Value>,
    pub drain_minutes: Option<u64>,
}

pub fn convert(mut theirs: Input, shared: &Shared) -> Draft {
    let mut pool = Draft::default();
    SAME.split(' ').for_each(|key| pool.set(key, theirs.take(key)));
    theirs.carry(RENAMED, &mut pool);
    for (section, keys) in SWITCHED {
        if theirs.flag(&format!("{section}.enabled")) == Some(true) {
            pool.set(&format!("{section}.enabled"), true);
            keys.split(' ').map(|key| format!("{section}.{key}")).for_each(|key| pool.set(&key, theirs.take(&key)));
        }
    }
    pool.set(HOSTS_AUTOSCALER, theirs.flag(HOSTS_AUTOSCALER).filter(|on| *on));
    sizes(&mut theirs, shared, &mut pool);
    subnets(&mut theirs, shared, &mut pool);
    disks(&mut theirs, &mut pool);
    pool.set("nodeLabels", theirs.pairs("nodeLabels"));
    let tags = [shared.tags.clone(), theirs.pairs("stackTags"), theirs.pairs("instanceTags")];
    pool.set("instanceTags", Map::from_iter(tags.into_iter().flatten()));
    pool.set("rollout.drainTimeout", shared.drain_minutes.map(|minutes| format!("{minutes}m")));
    pool.or("keyName", &shared.key_name);
    pool.or("amiId", &shared.ami_id);
    write_out_defaults(&mut pool);
    for key in STACK_ONLY.into_iter().filter(|key| theirs.take(key).is_some()) {
        pool.note(format!("`{key}` is not carried over: it paced a stack's update, and `rollout` paces a pool's"));
    }
    theirs.report_losses(&mut pool, |path| match path {
        "iam.role.name" | "managedIamRoleName" => Some("kube-aws's role holds that name while its stack lasts".into()),
        _ if SWITCHED.iter().any(|(section, _)| *section == path) => {
            Some("it lacks `enabled: true`, or what is left of it is unknown".into())
        }
        _ => advice(keys::in_pool().find(|(key, _)| *key == path)),
    });
    pool
}

fn sizes(theirs: &mut Input, shared: &Shared, pool: &mut Draft) {
    let earliest = (theirs.number("clusterAutoscaler.minSize"), theirs.number("clusterAutoscaler.maxSize"));
    let fleet = theirs.number("spotFleet.targetCapacity").filter(|capacity| *capacity > 0);
    let mut launches = if fleet.is_some() { theirs.items("spotFleet.launchSpecifications") } else { Vec::new() };
    // By the lightest type, so that the pool has the fleet's capacity whichever types AWS picks.
    let lightest = launches.iter_mut().map(|launch| launch.number("weightedCapacity").unwrap_or(1)).min();
    let fleet = fleet.map(|units| units.div_ceil(lightest.unwrap_or(1).max(1)));
    let count = theirs.number("count");
    let min = theirs.number("autoScalingGroup.minSize").or(earliest.0).or(fleet).or(count).unwrap_or(1);
    // To kube-aws a maximum of zero is none.
    let max = theirs.number("autoScalingGroup.maxSize").or(earliest.1).filter(|max| *max > 0).unwrap_or(min);
    let unread = SIZES.into_iter().find(|key| theirs.peek(key).is_some());
    for (path, size) in [("autoScalingGroup.minSize", min), ("autoScalingGroup.maxSize", max)] {
        match unread {
            Some(key) => pool.require(path, &format!("`{key}` is not a plain number")),
            None => pool.set(path, size),
        }
    }
    let autoscaled = theirs.flag(PLUGIN).or(theirs.flag(AUTOSCALED));
    if autoscaled.unwrap_or(shared.autoscaled || earliest.1.is_some_and(|max| max > 0)) {
        pool.set(AUTOSCALED, true);
    }
    if fleet.is_some() {
        let types: Vec<_> = launches.iter_mut().filter_map(|launch| launch.text("instanceType")).collect();
        pool.set(&format!("{MIXED}.instanceTypes"), types);
        pool.or(&format!("{MIXED}.instanceTypes"), ["c4.large", "c4.xlarge"]);
        pool.note(
            "`spotFleet` becomes a group of spot instances whose size counts nodes of the lightest type; of its \
             launchSpecifications only the types are carried over",
        );
    }
}

fn subnets(theirs: &mut Input, shared: &Shared, pool: &mut Draft) {
    let named = theirs.each("subnets", pool, |theirs, ours| theirs.carry(&[("name", "name")], ours));
    pool.set("subnets", named);
    let private = theirs.flag("private") == Some(true);
    pool.or("subnets", subnet_names(shared.subnets.iter().filter(|it| it.1 == private).map(|it| &it.0)));
    pool.require("subnets", "the pool's subnets, since `private` selects none");
}

fn disks(theirs: &mut Input, pool: &mut Draft) {
    let more = theirs.each("volumeMounts", pool, |theirs, ours| {
        theirs.carry(&["device", "size", "type", "iops"].map(|key| (key, key)), ours);
        ours.or("type", "gp2");
        ours.set("encrypted", false);
        ours.note("the disk is attached; format and mount it in userData");
    });
    pool.set("additionalVolumes", more);
}

fn write_out_defaults(pool: &mut Draft) {
    if pool.get(MIXED).is_some() {
        pool.or(&format!("{MIXED}.onDemandPercentageAboveBaseCapacity"), 0);
    }
    if pool.get(&format!("{MIXED}.instanceTypes")).is_none() {
        pool.or("instanceType", "t2.medium");
    }
    pool.or("rootVolume.type", "gp2");
    pool.set("rootVolume.encrypted", false);
    pool.set("metadataOptions.httpTokens", "optional");
    pool.set("detailedMonitoring", true);
    pool.set("autoScalingGroup.metricsCollection.enabled", true);
    pool.set("image.family", "Custom");
    pool.require("amiId", "the image; kube-aws looked up the newest Flatcar");
    pool.require(
        "userData",
        "what joins a node to the cluster, which kube-aws rendered; importing the live group copies it",
    );
    if pool.get("iam.instanceProfile").is_none() {
        pool.note("the new role lacks what kube-aws granted by itself, such as reading s3URI and using kmsKeyArn");
    }
}
