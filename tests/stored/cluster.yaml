# What `capture` applies. `web` is rolled, and the other pools are there for their stored formats.
clusterName: prod
region: us-west-2
accountId: "123456789012"

subnets:
  - {name: a, id: subnet-0000000a}
  - {name: b, id: subnet-0000000b}

worker:
  defaults:
    instanceType: m6i.large
    autoScalingGroup: {minSize: 0, maxSize: 1}
    nodeLabels: {team: shop}

  nodePools:
    - name: al2
      image: {family: AL2}
      kubernetesVersion: "1.32"

    - name: bottlerocket
      image: {family: Bottlerocket}
      taints: [{key: dedicated, value: batch, effect: NoSchedule}]

    - name: windows
      image: {family: Windows2022}

    - name: spot
      autoScalingGroup:
        mixedInstances: {instanceTypes: [m6i.large, m5.large], onDemandPercentageAboveBaseCapacity: 25}

    - name: warm
      warmPool: {minSize: 1}
      autoScalingGroup:
        lifecycleHooks:
          - {name: flush, lifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING", heartbeatTimeout: 60}

    - name: web
      autoScalingGroup: {minSize: 3, maxSize: 5}
      rootVolume: {size: 80}
      instanceTags: {CostCenter: "42"}
      kubelet:
        config: {maxPods: 58}
        flags: [--v=2]
      iam:
        policy:
          statements:
            - {effect: Allow, actions: ["s3:GetObject"], resources: ["arn:aws:s3:::assets/*"]}
