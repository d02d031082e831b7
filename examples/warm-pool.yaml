# yaml-language-server: $schema=../schema/cluster.schema.json
# AL2023 nodes that are prepared and stopped ahead of time, and join only when the group needs them.
clusterName: dev
region: us-west-2

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  nodePools:
    - name: web
      instanceType: m7g.large
      autoScalingGroup: {minSize: 1, maxSize: 10}
      warmPool: {minSize: 2, maxGroupPreparedCapacity: 3, poolState: Stopped}
      kubelet:
        config: {maxPods: 58}
      preBootstrapCommands:
        - dnf install --assumeyes nfs-utils
