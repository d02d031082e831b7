//! The keys of kube-aws v0.9 to v0.16 that poolwright does not have, and what becomes of each.
//!
//! A key is looked up here only when the typed file lacks it, so adding one to the types retires its entry.

use Fate::{Moved, Refused, Skipped, Warned};

use crate::config::paths::POOL;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It configured the control plane, etcd, the network or an add-on.
    Skipped,
    /// A cluster-wide setting that reached the nodes too. Skipped with a warning, and this advice.
    Warned(&'static str),
    /// Ignoring it would build other nodes than it asks for. An error, with this advice.
    Refused(&'static str),
    /// kube-aws itself dropped it for this key.
    Moved(&'static str),
}

const BOOT: &str = "do it in `preBootstrapCommands`";
const KUBELET: &str = "use `kubelet.flags` or `kubelet.config`, in a pool or in `worker.defaults`";
const DAEMON_SET: &str = "run it as a DaemonSet, and grant what it needs in `iam.policy.statements`";
const SSH: &str = "use `keyName`, or add the keys in `preBootstrapCommands`";
const IMAGE: &str = "choose the operating system with `image` or `amiId`";
const SUBNET: &str = "create the subnet first, and give its `id` or `idFromStackOutput` under `subnets`";
const ROLLOUT: &str = "remove it: the pace and the deadlines of node replacement belong to `rollout`, and the order of \
                       pools to `worker.nodePoolRollingStrategy`";
const DRAIN: &str =
    "remove it; to drain on a scale-in, use `autoScalingGroup.lifecycleHooks` and a termination handler";

/// Paths from the top of the file, separated by spaces.
const IN_FILE: &[(Fate, &str)] = &[
    (
        Skipped,
        "controller etcd adminAPIEndpointName apiEndpoints externalDNSName recordSetTTL hostedZoneId hostedZone \
         createRecordSet tlsCADurationDays tlsCertDurationDays manageCertificates customApiServerSettings \
         customSettings sshAccessAllowedSourceCIDRs openICMP waitSignal cloudformation cloudFormationStreaming s3URI \
         kmsKeyArn releaseChannel containerRuntime disableContainerLinuxAutomaticUpdates sharedPersistentVolume \
         experimental kubernetes kubeDns kubeProxy kubeSystemNamespaceLabels kubeResourcesAutosave \
         kubernetesDashboard kubeAwsPlugins useCalico worker.apiEndpointName",
    ),
    (
        Skipped,
        "vpc vpcId vpcCIDR instanceCIDR availabilityZone podCIDR serviceCIDR dnsServiceIP internetGateway \
         internetGatewayId eipAllocationIDs mapPublicIPs routeTableId subnets[].availabilityZone \
         subnets[].instanceCIDR subnets[].private subnets[].routeTable subnets[].routeTableId subnets[].natGateway \
         subnets[].internetGateway subnets[].mapPublicIPs",
    ),
    (
        Skipped,
        "addons.rescheduler addons.metricsServer addons.prometheus addons.apiserverAggregator \
         addons.clusterAutoscaler.prometheusMetrics",
    ),
    (
        Skipped,
        "controllerCount controllerCreateTimeout controllerInstanceType controllerRootVolumeIOPS \
         controllerRootVolumeSize controllerRootVolumeType controllerTenancy etcdCount etcdInstanceType etcdTenancy \
         etcdRootVolumeIOPS etcdRootVolumeSize etcdRootVolumeType etcdDataVolumeEncrypted etcdDataVolumeEphemeral \
         etcdDataVolumeIOPS etcdDataVolumeSize etcdDataVolumeType",
    ),
    (
        Skipped,
        "hyperkubeImage awsCliImage pauseImage journaldCloudWatchLogsImage clusterProportionalAutoscalerImage \
         coreDnsImage kubeDnsImage kubeDnsMasqImage kubeReschedulerImage dnsMasqMetricsImage execHealthzImage \
         helmImage tillerImage metricsServerImage addonResizerImage calicoCtlImage \
         calicoNodeImage calicoCniImage calicoKubeControllersImage calicoPolicyControllerImage flannelImage dexImage \
         heapsterImage kube2iamImage kubeDashboardImage kubernetesDashboardImage",
    ),
    (Warned(SSH), "sshAuthorizedKeys"),
    (Warned(KUBELET), "kubelet"),
    (Warned(BOOT), "elasticFileSystemId hostOS"),
    (Warned(DAEMON_SET), "cloudWatchLogging amazonSsmAgent"),
    (Warned(ROLLOUT), "workerCreateTimeout"),
    (Refused(SUBNET), "subnets[].idFromFn"),
    (Refused("list the subnets in `worker.defaults.subnets`"), "workerTopologyPrivate"),
    (Moved("worker.nodePools[].count"), "workerCount"),
    (Moved("worker.defaults.instanceType"), "workerInstanceType"),
    (Moved("worker.defaults.rootVolume.size"), "workerRootVolumeSize"),
    (Moved("worker.defaults.rootVolume.type"), "workerRootVolumeType"),
    (Moved("worker.defaults.rootVolume.iops"), "workerRootVolumeIOPS"),
    (Moved("worker.defaults.tenancy"), "workerTenancy"),
    (Moved("worker.defaults.spotPrice"), "workerSpotPrice"),
    (Moved("worker.defaults.securityGroupIds"), "workerSecurityGroupIds"),
];

/// Paths from a pool.
const IN_POOL: &[(Fate, &str)] = &[
    (Skipped, "apiEndpointName customSettings private"),
    (Refused("use `autoScalingGroup.mixedInstances` with `onDemandPercentageAboveBaseCapacity: 0`"), "spotFleet"),
    (
        Refused("attach disks with `additionalVolumes`, and format and mount them in `preBootstrapCommands`"),
        "volumeMounts raid0Mounts ephemeralImageStorage",
    ),
    (
        Refused(ROLLOUT),
        "createTimeout waitSignal nodePoolRollingStrategy autoScalingGroup.rollingUpdateMinInstancesInService",
    ),
    (Refused(DRAIN), "nodeDrainer"),
    (Refused(SSH), "sshAuthorizedKeys"),
    (
        Refused(IMAGE),
        "releaseChannel hyperkubeImage awsCliImage pauseImage journaldCloudWatchLogsImage containerRuntime",
    ),
    (Refused("use `image: {variant: nvidia}`, which holds the drivers"), "gpu"),
    (
        Refused(BOOT),
        "customFiles customSystemdUnits awsEnvironment elasticFileSystemId mounts kubeconfig kubeAwsPlugins",
    ),
    (
        Refused(KUBELET),
        "kubeletOpts featureGates flags nodeStatusUpdateFrequency kubelet.rotateCerts kubelet.kubeReserved \
         kubelet.systemReserved kubelet.kubeconfig kubelet.mounts",
    ),
    (Refused("use `nodeLabels`"), "awsNodeLabels"),
    (Refused(DAEMON_SET), "cloudWatchLogging amazonSsmAgent"),
    (Refused("grant `sts:AssumeRole` in `iam.policy.statements`"), "kube2IamSupport kiamSupport"),
    (
        Refused("to use a role made elsewhere, give its profile in `iam.instanceProfile.arn`"),
        "iam.role.arn iam.role.arnFromStackOutput iam.role.arnFromFn iam.role.strictName iam.role.manageExternally",
    ),
    (Refused("give the profile in `iam.instanceProfile.arn`"), "iam.instanceProfile.arnFromStackOutput"),
    (Refused(SUBNET), "availabilityZone instanceCIDR subnets[].availabilityZone subnets[].instanceCIDR"),
    (Moved("autoscaling.clusterAutoscaler.enabled`, with the sizes in `autoScalingGroup"), "clusterAutoscaler"),
    (Moved("iam.role.name"), "managedIamRoleName"),
    (Moved("rootVolume.size"), "rootVolumeSize"),
    (Moved("rootVolume.type"), "rootVolumeType"),
    (Moved("rootVolume.iops"), "rootVolumeIOPS"),
];

pub fn in_file() -> impl Iterator<Item = (&'static str, Fate)> {
    each(IN_FILE)
}

pub fn in_pool() -> impl Iterator<Item = (&'static str, Fate)> {
    each(IN_POOL)
}

fn each(table: &'static [(Fate, &str)]) -> impl Iterator<Item = (&'static str, Fate)> {
    table.iter().flat_map(|&(fate, paths)| paths.split(' ').map(move |path| (path, fate)))
}

/// The path as messages name it, and its fate.
pub fn find(path: &str) -> Option<(&'static str, Fate)> {
    match path.strip_prefix(POOL).and_then(|rest| rest.strip_prefix('.')) {
        Some(path) => in_pool().find(|&(known, _)| known == path),
        None => in_file().find(|&(known, _)| known == path),
    }
}
