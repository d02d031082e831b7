# yaml-language-server: $schema=../schema/cluster.schema.json
# Bottlerocket on Graviton and on GPUs. The architecture and the NVIDIA variant follow the instance type.
clusterName: dev
region: us-west-2

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  nodePools:
    - name: general
      image: {family: Bottlerocket}
      instanceType: m7g.large
      rootVolume: {size: 80} # the data disk
      bottlerocket:
        settings:
          kubernetes: {max-pods: 58}
          kernel:
            sysctl: {vm.max_map_count: "262144"}
    - name: gpu
      image: {family: Bottlerocket}
      instanceType: g5.xlarge
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
