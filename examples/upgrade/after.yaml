# yaml-language-server: $schema=../../schema/cluster.schema.json
#
# before.yaml with a newer instance type and more headroom. To see how the upgrade would go:
#   poolwright rehearse -f after.yaml --against before.yaml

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
      instanceType: m7i.large
      autoScalingGroup: {minSize: 6, maxSize: 20}
      autoscaling: {clusterAutoscaler: {enabled: true}}
