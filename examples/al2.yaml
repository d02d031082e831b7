# yaml-language-server: $schema=../schema/cluster.schema.json
# Amazon Linux 2 beside the pool that succeeds it. EKS has no AL2 image after Kubernetes 1.32.
clusterName: dev
region: us-west-2
kubernetesVersion: "1.32"

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  nodePools:
    - name: old
      image: {family: AL2}
      instanceType: m6i.large
      kubelet:
        flags: [--max-pods=58]
    - name: new
      image: {family: AL2023}
      instanceType: m6i.large
      kubelet:
        config: {maxPods: 58}
