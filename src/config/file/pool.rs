//! One node pool, and what Kubernetes sees of it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AdditionalVolume, AutoScalingGroup, AutoscalerSupport, CapacityReservation, CpuCredits, CpuOptions, EnclaveOptions,
    INSTANCE_TYPE, Iam, Image, InstanceMarketOptions, KUBERNETES_VERSION, LoadBalancer, MarketType, MetadataOptions,
    MixedInstances, NetworkInterface, PRICE, Placement, PrivateDnsNameOptions, Rollout, RootVolume, SECURITY_GROUP,
    TargetGroup, Tenancy, WarmPool,
};
use crate::model::image::OPERATOR_LABEL;
use crate::model::spec::InstanceRequirements;

const DEFAULT_INSTANCE_TYPE: &str = "t3.medium";

/// A set of like nodes: one Auto Scaling group, with its launch template and role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pool {
    /// Unique in the file. To rename a pool and keep its nodes, give its group's name as `autoScalingGroup.name`.
    #[schemars(regex(pattern = "^[0-9A-Za-z][0-9A-Za-z_.-]{0,62}$"))]
    pub name: String,
    /// A fixed number of nodes, in place of `autoScalingGroup.minSize` and `maxSize`. Default: 1.
    #[schemars(range(max = 100_000))]
    pub count: Option<u32>,
    /// The EC2 instance type. Default: `t3.medium`. The types or requirements under
    /// `autoScalingGroup.mixedInstances` win over it.
    #[schemars(regex(pattern = INSTANCE_TYPE))]
    pub instance_type: Option<String>,
    /// The operating system, and which of its published images to use.
    #[serde(default)]
    pub image: Image,
    /// An image to use in place of the published one. It must boot like `image.family`.
    #[schemars(regex(pattern = "^ami-[0-9a-z]+$"))]
    pub ami_id: Option<String>,
    /// The Kubernetes version of this pool's image, for upgrading one pool at a time. Default: the file's.
    #[schemars(regex(pattern = KUBERNETES_VERSION))]
    pub kubernetes_version: Option<String>,
    /// Which of the top-level subnets to launch in. Default: all.
    #[serde(default)]
    pub subnets: Vec<SubnetRef>,
    /// Makes one group for each zone of the pool's subnets, as pods with zonal volumes need. Sizes count for each zone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_zone: bool,
    /// Security groups for the nodes.
    #[serde(default)]
    #[schemars(inner(regex(pattern = SECURITY_GROUP)))]
    pub security_group_ids: Vec<String>,
    /// Whether the nodes also get the EKS cluster's own security group. Default: yes, unless one of the pool's groups
    /// has the tag `kubernetes.io/cluster/<clusterName>`.
    pub cluster_security_group: Option<bool>,
    /// The EC2 key pair that may log in over SSH.
    pub key_name: Option<String>,
    /// The disk that holds the operating system, images and pods' ephemeral storage.
    #[serde(default)]
    pub root_volume: RootVolume,
    /// More EBS volumes. They are attached, but not formatted or mounted.
    #[serde(default)]
    pub additional_volumes: Vec<AdditionalVolume>,
    /// Who on a node may read the instance metadata, and with it the node's credentials.
    #[serde(default)]
    pub metadata_options: MetadataOptions,
    /// Makes every node a spot instance, at no more than this many US dollars an hour.
    #[schemars(regex(pattern = PRICE))]
    pub spot_price: Option<String>,
    /// How nodes are bought, if not on demand.
    pub instance_market_options: Option<InstanceMarketOptions>,
    /// Lets AWS replace spot instances that are likely to be reclaimed. AWS does not drain them.
    #[serde(default)]
    pub capacity_rebalance: bool,
    /// Which On-Demand Capacity Reservations the nodes use.
    pub capacity_reservation: Option<CapacityReservation>,
    /// An existing placement group to launch in.
    pub placement: Option<Placement>,
    /// Whether nodes share hardware with other AWS accounts.
    #[serde(default)]
    pub tenancy: Tenancy,
    /// Gives each network card an Elastic Fabric Adapter.
    #[serde(default)]
    pub efa: bool,
    /// The addresses of a node's first network interface.
    #[serde(default)]
    pub network_interface: NetworkInterface,
    /// A node's host name, which is usually its name in Kubernetes too.
    #[serde(default)]
    pub private_dns_name_options: PrivateDnsNameOptions,
    /// How a burstable type pays for CPU above its baseline. Default: the account's setting for the type.
    pub cpu_credits: Option<CpuCredits>,
    /// Fewer cores or threads than the instance type has, and features of its processor.
    #[serde(default)]
    pub cpu_options: CpuOptions,
    /// AWS Nitro Enclaves.
    #[serde(default)]
    pub enclave_options: EnclaveOptions,
    /// Gives an older instance type its own bandwidth to EBS. Current types always have it.
    #[serde(default)]
    pub ebs_optimized: bool,
    /// Sends each instance's metrics to CloudWatch every minute, and not every five. AWS charges for it.
    #[serde(default)]
    pub detailed_monitoring: bool,
    /// The size of the pool, and other settings of its Auto Scaling group.
    #[serde(default)]
    pub auto_scaling_group: AutoScalingGroup,
    /// Whether and how the pool is autoscaled.
    #[serde(default)]
    pub autoscaling: Autoscaling,
    /// Whether cluster-autoscaler itself runs on this pool.
    #[serde(default)]
    pub cluster_autoscaler_support: AutoscalerSupport,
    /// Instances that are prepared ahead of time, so that scaling up is faster.
    pub warm_pool: Option<WarmPool>,
    /// Target groups that the nodes register with.
    pub target_group: Option<TargetGroup>,
    /// Classic load balancers that the nodes register with.
    pub load_balancer: Option<LoadBalancer>,
    /// Kubernetes labels that each node registers with. A value may be `""`.
    #[serde(default)]
    pub node_labels: BTreeMap<String, String>,
    /// Kubernetes taints that each node registers with.
    #[serde(default)]
    pub taints: Vec<Taint>,
    /// AWS tags for the group, and for the instances, volumes and network interfaces that it makes from now on.
    #[serde(default)]
    pub instance_tags: BTreeMap<String, String>,
    /// More tags for those volumes. They win over `instanceTags`.
    #[serde(default)]
    pub volume_tags: BTreeMap<String, String>,
    /// More tags for those network interfaces. They win over `instanceTags`.
    #[serde(default)]
    pub network_interface_tags: BTreeMap<String, String>,
    /// Commands that run in order before kubelet first starts: one bash script as root, or PowerShell on Windows.
    #[serde(default)]
    pub pre_bootstrap_commands: Vec<String>,
    /// Settings for kubelet.
    #[serde(default)]
    pub kubelet: Kubelet,
    /// For the family `Bottlerocket`.
    #[serde(default)]
    pub bottlerocket: Bottlerocket,
    /// For the family `Custom`: the whole user data, as plain text. It is passed on unchanged.
    pub user_data: Option<String>,
    /// For the family `Custom`: says that the node does not join while it is in a warm pool. `warmPool` needs it.
    #[serde(default)]
    pub user_data_has_gate: bool,
    /// The nodes' AWS identity and permissions.
    #[serde(default)]
    pub iam: Iam,
    /// Policies on the pool's role, and target groups, load balancers and lifecycle hooks on its group, that are
    /// somebody else's to keep. Each is a name or an ARN, in which `*` stands for any text.
    #[serde(default)]
    pub ignore: Vec<String>,
    /// How nodes are replaced.
    #[serde(default)]
    pub rollout: Rollout,
    /// Takes over the existing group `autoScalingGroup.name` in place. It replaces no node.
    #[serde(default)]
    pub adopt: bool,
    /// A group, a managed node group, or a pool that has left the file, to drain into this pool once this one is Ready.
    pub replaces: Option<super::Replaces>,
}

/// One of the top-level subnets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubnetRef {
    /// Its `name` under the top-level `subnets`.
    pub name: String,
}

/// Keeps pods that do not tolerate it off the pool's nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Taint {
    /// Written like a label's key.
    pub key: String,
    /// Written like a label's value.
    #[serde(default)]
    pub value: String,
    /// What happens to pods that do not tolerate the taint.
    pub effect: TaintEffect,
    /// Whether something on the node lifts the taint once the node is set up. Rollouts wait for that, and
    /// cluster-autoscaler expects it. A key that ends in `/agent-not-ready` needs no such word. It replaces no node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub startup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    PreferNoSchedule,
    NoSchedule,
    NoExecute,
}

/// Settings for kubelet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Kubelet {
    /// Fields of `KubeletConfiguration`, such as `maxPods`, merged over the image's own.
    pub config: BTreeMap<String, serde_json::Value>,
    /// Command-line flags, each as `--name=value`.
    pub flags: Vec<String>,
}

/// Settings that only Bottlerocket takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Bottlerocket {
    /// What goes under `[settings]` in the user data, such as `kubernetes: {max-pods: 58}`.
    pub settings: BTreeMap<String, serde_json::Value>,
}

/// Whether and how the pool is autoscaled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Autoscaling {
    /// What cluster-autoscaler is told about the pool.
    pub cluster_autoscaler: ClusterAutoscaler,
}

/// What cluster-autoscaler is told about the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterAutoscaler {
    /// Tags the group so that cluster-autoscaler finds it. Needs `addons.clusterAutoscaler.enabled`.
    pub enabled: bool,
    /// What a node offers, for scaling up from zero: quantities by resource name. Ephemeral storage and NVIDIA GPUs
    /// are filled in.
    pub resources: BTreeMap<String, String>,
    /// This pool's own values for `scaleDownUtilizationThreshold`, `scaleDownGpuUtilizationThreshold`,
    /// `scaleDownUnneededTime`, `scaleDownUnreadyTime` and `ignoreDaemonSetsUtilization`.
    pub options: BTreeMap<String, String>,
}

impl Pool {
    /// The group's minimum and maximum. As in kube-aws, the minimum falls back to `count`, and the maximum to the
    /// minimum.
    pub fn sizes(&self) -> (u32, u32) {
        let AutoScalingGroup { min_size, max_size, .. } = self.auto_scaling_group;
        let min = min_size.or(self.count).unwrap_or(max_size.map_or(1, |max| max.min(1)));
        (min, max_size.unwrap_or(min))
    }

    /// The mixed instances policy, unless it is switched off.
    pub fn mixed(&self) -> Option<&MixedInstances> {
        self.auto_scaling_group.mixed_instances.as_ref().filter(|mixed| mixed.enabled)
    }

    /// The warm pool, unless it is switched off.
    pub fn warm(&self) -> Option<&WarmPool> {
        self.warm_pool.as_ref().filter(|warm| warm.enabled)
    }

    /// The target groups, unless they are switched off.
    pub fn target_groups(&self) -> Option<&TargetGroup> {
        self.target_group.as_ref().filter(|groups| groups.enabled)
    }

    /// The classic load balancers, unless they are switched off.
    pub fn load_balancers(&self) -> Option<&LoadBalancer> {
        self.load_balancer.as_ref().filter(|balancers| balancers.enabled)
    }

    /// Whether its nodes run Windows, which for a `Custom` image only the user data shows.
    pub fn is_windows(&self) -> bool {
        let has_powershell = |text: &String| text.lines().any(|line| line.trim_start().starts_with("<powershell>"));
        self.image.family.is_windows() || self.user_data.as_ref().is_some_and(has_powershell)
    }

    /// The labels that its nodes register with: `nodeLabels`, over those that other settings call for.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let updated_in_place =
            self.image.family == super::Family::Bottlerocket && self.image.update != super::Update::Pinned;
        let operator =
            updated_in_place.then_some(OPERATOR_LABEL).map(|(key, value)| (key.to_owned(), value.to_owned()));
        operator.into_iter().chain(self.node_labels.clone()).collect()
    }

    /// How every node is bought, if not on demand or by a mixed instances policy.
    pub fn market_type(&self) -> Option<MarketType> {
        let written = self.instance_market_options.as_ref().map(|it| it.market_type);
        written.or(self.spot_price.as_ref().map(|_| MarketType::Spot))
    }

    pub fn is_all_spot(&self) -> bool {
        self.market_type() == Some(MarketType::Spot)
    }

    pub fn uses_spot(&self) -> bool {
        self.is_all_spot() || self.mixed().is_some_and(|mixed| mixed.on_demand_percentage() < 100)
    }

    pub fn is_autoscaled(&self) -> bool {
        self.autoscaling.cluster_autoscaler.enabled
    }

    /// The attributes by which AWS chooses the pool's types, if it does.
    pub fn requirements(&self) -> Option<&InstanceRequirements> {
        self.mixed()?.instance_requirements.as_ref()
    }

    /// The key that gives the pool an image other than its family's published one.
    pub fn own_image_key(&self) -> Option<&'static str> {
        self.ami_id.as_ref().map(|_| "amiId").or(self.image.ssm_parameter.as_ref().map(|_| "image.ssmParameter"))
    }

    /// The types that the file names for the pool, in order of priority. Empty only with [`Self::requirements`].
    pub fn instance_types(&self) -> Vec<&str> {
        match self.mixed().filter(|mixed| !mixed.instance_types.is_empty()) {
            Some(mixed) => mixed.instance_types.iter().map(String::as_str).collect(),
            None => Vec::from_iter(self.first_instance_type()),
        }
    }

    /// The type of highest priority, which is the one that cluster-autoscaler models.
    pub fn first_instance_type(&self) -> Option<&str> {
        let mixed = self.mixed().and_then(|mixed| mixed.instance_types.first());
        let name = mixed.or(self.instance_type.as_ref()).map_or(DEFAULT_INSTANCE_TYPE, String::as_str);
        self.requirements().is_none().then_some(name)
    }

    /// The security groups that the file names for the pool, wherever it does.
    pub fn security_groups(&self) -> BTreeSet<String> {
        let of_targets = self.target_groups().into_iter().flat_map(|groups| &groups.security_group_ids);
        let of_balancers = self.load_balancers().into_iter().flat_map(|balancers| &balancers.security_group_ids);
        self.security_group_ids.iter().chain(of_targets).chain(of_balancers).cloned().collect()
    }
}
