# yaml-language-server: $schema=../../schema/cluster.schema.json
#
# A cluster as it runs today. after.yaml is the pull request that upgrades it.

clusterName: prod
region: us-west-2
subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}
  - {name: private-b, id: subnet-0a1b2c3d4e5f60002}
addons:
  clusterAutoscaler: {enabled: true}
worker:
  nodePools:
    - name: general
      instanceType: m6i.large
      autoScalingGroup: {minSize: 6, maxSize: 10}
      autoscaling: {clusterAutoscaler: {enabled: true}}
