# The node pools of one cluster. `poolwright validate` checks this file offline, `poolwright plan` shows what it
# would change, and `poolwright apply` changes it.
#
# For completion in an editor, run `poolwright schema > cluster.schema.json` and start this file with the comment
# `yaml-language-server: $schema=cluster.schema.json`.

# The EKS cluster that the nodes join. It must exist already.
clusterName: {clusterName}
region: {region}
{cluster}

# Deploys cluster-autoscaler, with a role of its own. Autoscaled pools need it.
# addons:
#   clusterAutoscaler:
#     enabled: true

worker:
  # Any pool key. A pool's own value wins.
  defaults:
    rootVolume:
      size: 80

  nodePools:
    - name: general
      instanceType: m6i.large
      autoScalingGroup:
        minSize: 2
        maxSize: 4
      nodeLabels:
        workload: general
      # autoscaling:
      #   clusterAutoscaler:
      #     enabled: true
      # taints:
      #   - {key: dedicated, value: general, effect: NoSchedule}
