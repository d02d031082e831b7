# yaml-language-server: $schema=../schema/cluster.schema.json
# A production EKS cluster: fixed system nodes, an autoscaled general pool, and a batch pool that scales from zero.
clusterName: prod
region: us-west-2
# accountId: "111122223333"     # refuse credentials for any other account
kubernetesVersion: "1.34"       # raise it after the control plane, to replace the nodes

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}
  - {name: private-b, idFromStackOutput: network-PrivateB}   # a CloudFormation export

addons:
  clusterAutoscaler:
    enabled: true

worker:
  defaults:
    rootVolume: {size: 50}
    instanceTags: {CostCenter: "42"}
    iam:
      role:
        managedPolicies:
          - arn: arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore

  nodePools:
    - name: system
      instanceType: m7g.large
      count: 2
      nodeLabels: {role: system}
      taints:
        - {key: CriticalAddonsOnly, effect: NoSchedule}

    - name: general
      instanceType: m6i.large
      rootVolume: {size: 80}
      autoScalingGroup: {minSize: 2, maxSize: 20}
      autoscaling: {clusterAutoscaler: {enabled: true}}
      nodeLabels: {team: web}
      iam:
        policy:
          statements:
            - effect: Allow
              actions: [s3:GetObject]
              resources: ["arn:aws:s3:::prod-assets/*"]
              conditions:
                Bool: {aws:SecureTransport: "true"}

    - name: batch
      instanceType: c6i.2xlarge
      subnets: [{name: private-a}]
      autoScalingGroup: {minSize: 0, maxSize: 10}
      autoscaling:
        clusterAutoscaler:
          enabled: true
          options: {scaleDownUnneededTime: 5m}
      nodeLabels: {workload: batch}
      taints:
        - {key: dedicated, value: batch, effect: NoSchedule}
      kubelet:
        config: {shutdownGracePeriod: 60s}
