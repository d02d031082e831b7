# yaml-language-server: $schema=../schema/cluster.schema.json
# Mostly spot instances over an on-demand base, and a pool of CI runners that is all spot.
clusterName: staging
region: us-west-2

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}
  - {name: private-b, id: subnet-0a1b2c3d4e5f60002}

addons:
  clusterAutoscaler:
    enabled: true

worker:
  defaults:
    autoscaling: {clusterAutoscaler: {enabled: true}}
    autoScalingGroup:
      mixedInstances:
        enabled: true
        spotAllocationStrategy: price-capacity-optimized
      # Two minutes for a termination handler to drain a node that AWS takes back.
      lifecycleHooks:
        - name: drain
          lifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
          heartbeatTimeout: 120
          defaultResult: CONTINUE

  nodePools:
    - name: services
      autoScalingGroup:
        minSize: 2
        maxSize: 30
        mixedInstances:
          # cluster-autoscaler models only the first type, so all should have its CPU and memory.
          instanceTypes: [m6i.xlarge, m6a.xlarge, m5.xlarge]
          onDemandBaseCapacity: 2
          onDemandPercentageAboveBaseCapacity: 20
        metricsCollection:
          metrics: [GroupDesiredCapacity, GroupInServiceInstances]

    - name: ci
      rootVolume: {size: 150, throughput: 250}
      autoScalingGroup:
        minSize: 0
        maxSize: 40
        mixedInstances:
          instanceTypes: [c7g.2xlarge, c6g.2xlarge]
          onDemandPercentageAboveBaseCapacity: 0
      nodeLabels: {node.kubernetes.io/lifecycle: spot}
      taints:
        - {key: dedicated, value: ci, effect: NoSchedule}
