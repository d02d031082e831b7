extends: base.yaml

clusterName: production
accountId: "222222222222"
region: us-west-2
kubeContext: production
kubernetesVersion: "1.34"

# `poolwright pin` gives this cluster only what staging has run for a day.
promotion:
  from: staging.yaml
  soaked: 24h
  roleArn: arn:aws:iam::111111111111:role/poolwright-soak

subnets:
  - {name: private-a, id: subnet-0f6e5d4c3b2a10001}

worker:
  defaults:
    nodeLabels: {environment: production}
  nodePools:
    - name: general
      autoScalingGroup: {minSize: 2, maxSize: 20}
      rollout:
        approveAfterCanary: true

    - name: kafka
      rollout:
        checks:
          - name: in-sync
            when: [BeforeDrain]
            command: [scripts/kafka-in-sync, "https://kafka-exporter.production.example.com/metrics"]
            timeout: 30m
