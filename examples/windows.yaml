# yaml-language-server: $schema=../schema/cluster.schema.json
# Windows nodes, with a Linux pool for CoreDNS. The cluster's VPC CNI must have enable-windows-ipam on.
clusterName: dev
region: us-west-2

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  nodePools:
    - name: system
      instanceType: m6i.large
    - name: windows
      image: {family: Windows2022}
      instanceType: m6i.xlarge
      taints: [{key: os, value: windows, effect: NoSchedule}]
      preBootstrapCommands:
        - Set-TimeZone -Id UTC
