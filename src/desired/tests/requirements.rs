//! What a pool with `instanceRequirements` has in place of an instance type.

use super::*;

fn requiring(more: &str) -> String {
    let keys = format!("vCpuCount: {{min: 4}}, memoryMiB: {{min: 8192}}, {more}");
    format!("autoScalingGroup: {{mixedInstances: {{instanceRequirements: {{{keys}}}}}}}")
}

#[test]
fn the_image_follows_from_the_attributes() {
    for (more, wanted) in [
        ("", "x86_64/standard"),
        ("cpuManufacturers: [amazon-web-services]", "arm64/standard"),
        ("cpuManufacturers: [amazon-web-services, intel]", "x86_64/standard"),
        ("allowedInstanceTypes: [m7g.*, c7g*]", "arm64/standard"),
        ("allowedInstanceTypes: [g5.*]", "x86_64/nvidia"),
        ("acceleratorCount: {min: 1}", "x86_64/nvidia"),
        ("acceleratorCount: {max: 0}", "x86_64/standard"),
        ("acceleratorTypes: [gpu], acceleratorManufacturers: [amd]", "x86_64/standard"),
        ("acceleratorTypes: [inference]", "x86_64/neuron"),
    ] {
        let asked = assumed_facts(&config(&requiring(more))).parameters.into_keys().next().unwrap();
        assert!(asked.contains(wanted), "{more}: {asked}");
    }
}

#[test]
fn writing_out_a_default_changes_nothing() {
    let defaults = "bareMetal: excluded, burstablePerformance: excluded, localStorage: included, \
        acceleratorCount: {min: 0}, onDemandMaxPricePercentageOverLowestPrice: 20";
    assert_eq!(pool(&requiring(defaults)), pool(&requiring("")));
    assert_eq!(pool(&requiring("")).group.mixed_instances.unwrap().on_demand_allocation_strategy, "lowest-price");
}

#[test]
fn a_pool_does_not_inherit_the_other_way_to_give_its_types_or_its_image() {
    let defaults = "amiId: ami-1, autoScalingGroup: {mixedInstances: {instanceTypes: [m5.large]}}";
    let text = format!(
        "clusterName: prod\nregion: us-west-2\nsubnets: [{{name: a, id: subnet-1}}]
worker: {{defaults: {{{defaults}}}, nodePools: [{{name: a, image: {{ssmParameter: /a}}, {}}}]}}",
        requiring("")
    );
    let loaded = crate::config::load("cluster.yaml", text.as_bytes());
    assert!(!loaded.has_errors(), "{:#?}", loaded.diagnostics);
    let pool = loaded.config.unwrap().file.worker.node_pools.remove(0);
    assert_eq!((pool.instance_types().len(), pool.own_image_key()), (0, Some("image.ssmParameter")));
}

#[test]
fn the_autoscaler_and_kubelet_count_on_the_least_that_is_required() {
    let settings = format!(
        "{}, autoscaling: {{clusterAutoscaler: {{enabled: true}}}}, \
         kubelet: {{flags: [--max-pods=500, --kube-reserved=cpu=1]}}",
        requiring("acceleratorManufacturers: [nvidia], acceleratorCount: {min: 2}")
    );
    let asked = pool(&settings);
    assert_eq!(asked.tags["k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu"].value, "2");
    assert!(asked.template.user_data.as_ref().unwrap().contains("--kube-reserved=memory=4096Mi"));

    // Nothing that is written depends on EC2's answer, and the forecast does without it.
    let unasked = built(&settings, |facts| facts.launch.searches.clear(), &Live::default()).pools.remove(0);
    assert_eq!((&unasked.template, &unasked.stamp, &unasked.tags), (&asked.template, &asked.stamp, &asked.tags));
    assert_eq!([unasked.shape.capacity["cpu"], unasked.shape.capacity["nvidia.com/gpu"]], [4000, 2000]);
}
