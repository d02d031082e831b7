use crate::config::load;
use crate::diagnostic::Diagnostic;

const TOP: &str = "clusterName: prod\nregion: us-west-2\n";
const SUBNETS: &str = "subnets: [{name: private-a, id: subnet-1}]\n";
const SERVER: &str =
    "apiServer: {endpoint: 'https://a', certificateAuthority: LS0tLS1CRUdJTg==, serviceCIDR: 10.0.0.0/16}";

fn problems(text: &str) -> Vec<Diagnostic> {
    load("cluster.yaml", text.as_bytes()).diagnostics
}

/// The pool's settings are on line 7.
pub fn in_pool(settings: &str) -> Vec<Diagnostic> {
    problems(&format!("{TOP}{SUBNETS}worker:\n  nodePools:\n    - {{name: web,\n       {settings}}}\n"))
}

fn in_statement(settings: &str) -> Vec<Diagnostic> {
    in_pool(&format!("iam: {{policy: {{statements: [{{{settings}}}]}}}}"))
}

/// Each row is `input => words`, and the input has one problem whose message or hint holds those words.
pub fn each_has_one_problem(table: &str, problems_of: impl Fn(&str) -> Vec<Diagnostic>) {
    for (input, words) in table.trim().lines().map(|row| row.trim().split_once(" => ").unwrap()) {
        let found = problems_of(input);
        assert_eq!(found.len(), 1, "{input}: {found:#?}");
        let said = format!("{} {}", found[0].message, found[0].hint.as_ref().unwrap());
        assert!(said.contains(words) && found[0].location.is_some(), "{input}: {said}");
    }
}

#[test]
fn a_bad_value_hides_no_error_that_would_stand_without_it() {
    let table = "
        iam: {policy: {statements: [{actions: 5, resources: [bucket]}]}} => does not take `bucket`
        autoScalingGroup: {maxSize: ten, mixedInstances: {instanceTypes: [m5.large, m5.large]}} => listed twice
        rootVolume: {size: big, type: gp2, iops: 3000} => take no iops
        rootVolume: {size: big, type: io1} => need iops
        rootVolume: {size: big, encrypted: false, kmsKeyId: abc} => needs an encrypted volume
        image: {family: Custom}, amiId: [x] => needs userData
    ";
    for (input, words) in table.trim().lines().map(|row| row.trim().split_once(" => ").unwrap()) {
        let found = in_pool(input);
        assert!(found.len() == 2 && found.iter().any(|it| it.message.contains(words)), "{input}: {found:#?}");
    }
}

#[test]
fn a_bad_value_in_a_pool_is_not_blamed_on_the_defaults_too() {
    let worker =
        "worker:\n  defaults:\n    image: {family: Custom}\n  nodePools:\n    - {name: web, amiId: [x], userData: a}\n";
    let found = problems(&format!("{TOP}{SUBNETS}{worker}"));
    let lines: Vec<_> = found.iter().map(|it| it.location.as_ref().unwrap().line).collect();
    assert_eq!(lines, [8], "{found:#?}");
}

#[test]
fn a_mistake_in_a_pool_is_reported_on_its_line() {
    let table = "
        autoScalingGroup: {minSize: 3, maxSize: 2} => minSize 3 is greater than maxSize 2
        count: 3, autoScalingGroup: {maxSize: 5} => count cannot be used
        subnets: [{name: privat-a}] => did you mean `private-a`
        spotPrice: 0.1, warmPool: {minSize: 1} => warm pool cannot be used with spot
        warmPool: {minSize: 1}, autoScalingGroup: {mixedInstances: {enabled: true, onDemandPercentageAboveBaseCapacity: 99}} => with spot
        warmPool: {minSize: 3, maxGroupPreparedCapacity: 2} => greater than maxGroupPreparedCapacity
        warmPool: {poolState: Hibernated}, rootVolume: {encrypted: false} => needs an encrypted root
        cpuOptions: {threadsPerCore: 1} => only together
        metadataOptions: {httpEndpoint: disabled} => cannot join without the instance metadata
        networkInterface: {ipv6AddressCount: 1, ipv6PrefixCount: 1} => either IPv6 addresses or
        enclaveOptions: {enabled: true}, warmPool: {poolState: Hibernated} => cannot hibernate
        instanceMarketOptions: {marketType: capacity-block} => has to be named
        instanceMarketOptions: {marketType: spot}, autoScalingGroup: {mixedInstances: {}} => cannot be used with mixed
        instanceMarketOptions: {marketType: spot}, warmPool: {minSize: 1} => warm pool cannot be used with spot
        volumeTags: {poolwright/pool: other} => reserved
        spotPrice: 0 => more than 0.001
        spotPrice: 0.1, tenancy: dedicated => dedicated tenancy
        autoScalingGroup: {mixedInstances: {enabled: true, onDemandPercentageAboveBaseCapacity: 0, instanceTypes: [m5.large, m5.large]}} => listed twice
        autoScalingGroup: {mixedInstances: {enabled: true, onDemandPercentageAboveBaseCapacity: 0, spotInstancePools: 3, spotAllocationStrategy: capacity-optimized}} => only goes with
        autoScalingGroup: {suspendedProcesses: [Launch]} => with Launch suspended
        autoScalingGroup: {metricsCollection: {metrics: [GroupMinSiz]}} => did you mean `GroupMinSize`
        autoScalingGroup: {lifecycleHooks: [{name: a, lifecycleTransition: 'autoscaling:EC2_INSTANCE_LAUNCHING', notificationTargetArn: 'arn:aws:sns:x'}]} => both notificationTargetArn and roleArn
        rootVolume: {type: gp2, iops: 3000} => take no iops
        rootVolume: {type: io1} => need iops
        rootVolume: {type: io1, size: 30, iops: 1501} => 100 to 1500 iops
        rootVolume: {type: gp2, throughput: 200} => take no throughput
        rootVolume: {throughput: 751} => needs 3004 iops
        rootVolume: {type: st1, size: 125} => cannot boot
        rootVolume: {encrypted: false, kmsKeyId: k} => needs an encrypted volume
        additionalVolumes: [{device: /dev/xvdb, size: 10, type: sc1}] => 125 to 16384
        additionalVolumes: [{device: /dev/xvdb, size: 1}, {device: /dev/xvdb, size: 2}] => two volumes
        capacityReservation: {capacityReservationPreference: open, capacityReservationTarget: {capacityReservationId: cr-1}} => preferences open and none
        image: {version: latest} => not a release
        image: {ssmParameter: /a}, amiId: ami-1 => amiId cannot be used with image.ssmParameter
        image: {ssmParameter: /a, variant: nvidia} => image.variant cannot be used with
        image: {ssmParameter: 'arn:aws:ssm:sa-east-1:123456789012:parameter/a'} => is in sa-east-1
        autoScalingGroup: {mixedInstances: {instanceRequirements: {vCpuCount: {min: 4, max: 2}, memoryMiB: {}}}} => vCpuCount.min is greater
        autoScalingGroup: {mixedInstances: {instanceTypes: [m5.large], instanceRequirements: {vCpuCount: {}, memoryMiB: {}}}} => cannot be used with instanceTypes
        autoScalingGroup: {mixedInstances: {onDemandAllocationStrategy: prioritized, instanceRequirements: {vCpuCount: {}, memoryMiB: {}}}} => no order of priority
        autoScalingGroup: {mixedInstances: {instanceRequirements: {vCpuCount: {}, memoryMiB: {}, allowedInstanceTypes: [m*], excludedInstanceTypes: [c*]}}} => cannot be used with allowedInstanceTypes
        image: {update: AtLaunch}, autoScalingGroup: {mixedInstances: {instanceRequirements: {vCpuCount: {}, memoryMiB: {}}}} => no types by attribute
        warmPool: {poolState: Hibernated}, autoScalingGroup: {mixedInstances: {instanceRequirements: {vCpuCount: {}, memoryMiB: {}}}} => types that cannot hibernate
        image: {family: AL2} => end of life
        image: {family: Bottlerocket, version: v20251103} => written like 1.50.0
        image: {family: Bottlerocket, version: 1.11.1} => 1.12.0 or later
        image: {family: Bottlerocket}, preBootstrapCommands: [date] => bootstrap-commands
        image: {family: Bottlerocket}, kubelet: {flags: [--v=2]} => use bottlerocket.settings.kubernetes
        image: {family: Bottlerocket}, warmPool: {poolState: Hibernated} => cannot hibernate
        image: {family: Bottlerocket}, bottlerocket: {settings: {autoscaling: {should-wait: false}}} => always on
        image: {family: Bottlerocket}, bottlerocket: {settings: {autoscaling: 1}} => must be a map
        image: {family: Bottlerocket}, bottlerocket: {settings: {kubernetes.max-pods: 1}} => nest the rest
        image: {family: Bottlerocket}, bottlerocket: {settings: {ntp: {time-servers: [null]}}} => TOML cannot write
        image: {family: Windows2022, version: v20251103} => no releases
        image: {family: Windows2022}, kubelet: {config: {maxPods: 9}} => use kubelet.flags
        image: {family: Windows2022}, rootVolume: {size: 30} => 50 GiB or more
        image: {family: Windows2022}, efa: true => Linux only
        image: {family: Custom}, userData: a => needs amiId
        image: {family: Custom}, amiId: ami-1 => needs userData
        image: {family: Custom}, amiId: ami-1, userData: a, warmPool: {minSize: 1} => userDataHasGate
        image: {family: Custom}, amiId: ami-1, userData: a, nodeLabels: {team: b} => does not mention `team`
        image: {family: Custom}, amiId: ami-1, userData: a, preBootstrapCommands: [date] => put it in userData
        bottlerocket: {settings: {motd: a}} => does not apply to the family AL2023
        userData: a => does not apply
        userDataHasGate: true => does not apply
        nodeLabels: {node-role.kubernetes.io/worker: ''} => refuse to start
        nodeLabels: {k8s.io/team: a} => refuse to start
        nodeLabels: {a/b/c: x} => not a valid label key
        nodeLabels: {team: 'a,b'} => not a valid label value
        taints: [{key: a, value: 'x y', effect: NoSchedule}] => not a valid taint value
        taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}] => duplicate taint
        kubelet: {flags: ['--v 2']} => cannot be passed
        instanceTags: {k8s.io/cluster-autoscaler/node-template/taint/a: b} => true:NoSchedule
        instanceTags: {k8s.io/cluster-autoscaler/node-template/resources/a: 1GB} => 500m
        instanceTags: {k8s.io/cluster-autoscaler/node-template/labels/a: b} => comes label/
        instanceTags: {k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaleDownUnneededTime: 1m} => lower case
        instanceTags: {k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime: soon} => a duration
        kubelet: {flags: [--node-labels=a=b]} => use nodeLabels
        instanceTags: {poolwright/pool: x} => reserved
        instanceTags: {'AWS:x': x} => reserved
        instanceTags: {k8s.io/cluster-autoscaler/enabled: 'false'} => whatever its value
        instanceTags: {kubernetes.io/cluster/prod: shared} => to be `owned`
        autoscaling: {clusterAutoscaler: {enabled: true}}, autoScalingGroup: {maxSize: 2} => addons.clusterAutoscaler
        autoscaling: {clusterAutoscaler: {resources: {memory: 4GB}}} => not a quantity
        autoscaling: {clusterAutoscaler: {options: {scaleDownUnneededTime: 10}}} => a duration
        autoscaling: {clusterAutoscaler: {options: {scaleDownUtilizationThreshold: 50}}} => from 0 to 1
        autoscaling: {clusterAutoscaler: {options: {scale-down-unneeded-time: 1m}}} => `scaleDownUnneededTime`
        iam: {instanceProfile: {arn: 'arn:aws:iam::123456789012:instance-profile/a'}, role: {name: a}} => never edited";
    each_has_one_problem(table, |settings| {
        let found = in_pool(settings);
        assert!(found.iter().all(|problem| problem.location.as_ref().unwrap().line == 7), "{found:#?}");
        found
    });
}

#[test]
fn a_statement_that_iam_would_refuse_is_reported() {
    let lists = "
        actions: ['s3:Get*'] => one of resources and notResources
        actions: ['*'], notActions: ['*'], resources: ['*'] => one of actions and notActions
        actions: [GetObject], resources: ['*'] => `GetObject` in actions
        actions: ['*'], resources: [bucket] => `bucket` in resources";
    each_has_one_problem(lists, in_statement);
    let conditions = "
        {StringEqual: {'aws:a': b}} => did you mean `StringEquals`
        {NullIfExists: {'aws:a': 'true'}} => not a condition operator
        {'Null': {'autoscaling:ResourceTag/kubernetes.io/cluster/*': 'false'}} => has a wildcard
        {Bool: {'aws:SecureTransport': maybe}} => true or false
        {StringEquals: {team: a}} => names no service
        {StringEquals: {'aws:a': []}} => has no value";
    each_has_one_problem(conditions, |it| in_statement(&format!("actions: ['*'], resources: ['*'], conditions: {it}")));
}

#[test]
fn a_mistake_outside_the_pools_is_reported() {
    let pool = "worker: {nodePools: [{name: a, securityGroupIds: [sg-1]}]}";
    let subnets = "
        [] => no subnets
        [{name: a}] => exactly one of id and idFromStackOutput
        [{name: a, id: subnet-1}, {name: a, id: subnet-2}] => duplicate subnet name";
    each_has_one_problem(subnets, |it| problems(&format!("{TOP}subnets: {it}\n{pool}")));
    let versioned = format!("{TOP}{SUBNETS}{SERVER}\nkubernetesVersion: '1.34'\n{pool}");
    let edits = "
        /16 -> /33 => not an address range
        LS0tLS1CRUdJTg== -> abcd => not a PEM certificate
        kubernetesVersion -> # => needs kubernetesVersion or amiId
        name: a, -> name: a, iam: {accessEntry: true}, => needs EKS
        [sg-1]} -> [sg-1]}, {name: a, securityGroupIds: [sg-1]} => duplicate pool name";
    each_has_one_problem(edits, |edit| {
        let (from, to) = edit.split_once(" -> ").unwrap();
        problems(&versioned.replace(from, to))
    });
}

#[test]
fn what_aws_and_kubelet_take_is_not_reported() {
    for settings in [
        "count: 0",
        "count: 1, autoScalingGroup: {minSize: 0, maxSize: 4}",
        "nodeLabels: {empty: '', a.node.kubernetes.io/b: c, topology.kubernetes.io/zone: z, notk8s.io/a: b}",
        "taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}]",
        "rootVolume: {type: gp2, iops: 0}",
        "rootVolume: {throughput: 750}",
        "spotPrice: 0.1, warmPool: {enabled: false}",
        "autoscaling: {clusterAutoscaler: {resources: {a: 1.5Gi, b: 1e3}, options: {scaledownunreadytime: 1h30m}}}",
    ] {
        assert_eq!(in_pool(settings), [], "{settings}");
    }
    let conditions = "conditions: {'ForAnyValue:StringLikeIfExists': {'aws:TagKeys': ['a*', b]}}";
    assert_eq!(in_statement(&format!("actions: ['s3:*'], resources: ['arn:aws:s3:::a/*'], {conditions}")), []);
}

#[test]
fn a_mistake_in_defaults_is_reported_once_for_all_pools() {
    let pools: String = (0..2000).map(|index| format!("  - name: p{index}\n")).collect();
    let found =
        problems(&format!("{TOP}{SUBNETS}worker:\n  defaults: {{nodeLabels: {{k8s.io/a: b}}}}\n  nodePools:\n{pools}"));
    assert_eq!(found.len(), 1);
    assert!(found[0].message.starts_with("pools p0, p1, p2, p3, p4 and 1995 more: "), "{}", found[0].message);
}

#[test]
fn rollout_settings_under_which_nothing_could_move_are_refused() {
    let table = "
        maxSurge: 0 => both zero
        maxSurge: 0%, maxUnavailable: 00 => both zero
        strategy: None, maxSurge: 0 => both zero
        strategy: Autoscaler => needs an autoscaled pool
        readyTimeout: 0 => readyTimeout is zero
        drainTimeout: 0h0m => drainTimeout is zero
        fallbackPools: [wbe] => no pool named `wbe`
        windows: [{start: '22:00', end: '04:00', timeZone: Europe/Berln}] => did you mean `Europe/Berlin`
        readinessGates: [{}] => exactly one
        readinessGates: [{label: a, resource: b}] => exactly one";
    each_has_one_problem(table, |settings| in_pool(&format!("rollout: {{{settings}}}")));
    assert_eq!(in_pool("rollout: {maxSurge: 0, maxUnavailable: 10%, gracePeriod: 0}"), []);
}

#[test]
fn a_mistake_in_a_drain_rule_is_reported_wherever_a_rollout_is_accepted() {
    let table = r#"
        {selector: 'app in web', action: Wait} => in parentheses
        {selector: 'app: web', action: Skip} => `app:` is not a label's key
        {selector: {app: web, tier: 1}, action: Skip} => write `selector: "app=web,tier=1"`
        {selector: {matchLabels: {app: web}}, action: Wait} => write `selector: "app=web"`
        {selector: {matchExpressions: [{key: a, operator: NotIn, values: [b, c]}, {key: d, operator: DoesNotExist}]}, order: 1} => "a notin (b,c),!d"
        {selector: {matchLabels: [a]}, order: 1} => as for `kubectl get -l`
        {namespace: 'kube-*', action: Skip} => is not valid for
        {action: Skip} => terminate every node undrained
        {selector: ' ', action: Skip} => terminate every node undrained
        {namespace: a, action: Skip, order: 1} => order has no effect with Skip
        {namespace: a, action: Skip, waitForReady: false} => waitForReady has no effect with Skip
        {namespace: a} => sets none of
        {namespace: a, action: Skipp} => did you mean `Skip`
        {namespace: a, order: 2147483648} => a whole number from
        {order: 1}, {namespace: a, action: Wait} => never reached"#;
    let in_a_pool = |rules: &str| in_pool(&format!("rollout: {{drainRules: [{rules}]}}"));
    each_has_one_problem(table, in_a_pool);
    each_has_one_problem(table, |rules| {
        problems(&format!("{TOP}discover: [{{name: web, rollout: {{drainRules: [{rules}]}}}}]"))
    });
    each_has_one_problem(table, |rules| {
        problems(&format!("{TOP}{SUBNETS}worker: {{nodePools: [], defaults: {{rollout: {{drainRules: [{rules}]}}}}}}"))
    });
    let many = |count| in_a_pool(&"{namespace: a, action: Skip},".repeat(count));
    assert_eq!((many(100).len(), many(101).len()), (0, 1));
}
