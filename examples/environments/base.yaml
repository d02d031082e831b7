# What staging and production share. A change here is applied to staging first.
worker:
  defaults:
    rollout:
      soak: 5m
  nodePools:
    - name: general
      instanceType: m6i.large
      autoScalingGroup: {minSize: 1, maxSize: 4}

    - name: kafka
      instanceType: r6i.large
      autoScalingGroup: {minSize: 3, maxSize: 4}
      nodeLabels: {workload: kafka}
      taints:
        - {key: dedicated, value: kafka, effect: NoSchedule}
      rollout:
        maxSurge: 1 # one broker at a time

notifications:
  - {urlFromEnv: SLACK_WEBHOOK_URL, format: Slack, events: [WaitingForApproval, Stopped, RolledBack, Finished]}
