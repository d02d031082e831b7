# yaml-language-server: $schema=../schema/cluster.schema.json
# An image that joins in its own way. docs/warm-pools.md shows the gate that a warm pool would need.
clusterName: dev
region: us-west-2

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  nodePools:
    - name: ubuntu
      image: {family: Custom}
      amiId: ami-0123456789abcdef0
      instanceType: m6i.large
      nodeLabels: {team: web}
      userData: |
        #!/bin/bash
        /etc/eks/bootstrap.sh dev --kubelet-extra-args --node-labels=team=web
