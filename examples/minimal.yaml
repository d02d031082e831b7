# yaml-language-server: $schema=../schema/cluster.schema.json
# Two nodes for an EKS cluster. The image, the role and the security group are filled in.
clusterName: dev
region: us-west-2

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  nodePools:
    - name: general
      instanceType: t3.large
      count: 2
