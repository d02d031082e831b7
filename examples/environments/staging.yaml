extends: base.yaml

clusterName: staging
accountId: "111111111111"
region: us-east-2
kubeContext: staging
kubernetesVersion: "1.34"

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}

worker:
  defaults:
    nodeLabels: {environment: staging}
  nodePools:
    - name: kafka
      rollout:
        checks:
          - name: in-sync
            when: [BeforeDrain]
            command: [scripts/kafka-in-sync, "https://kafka-exporter.staging.example.com/metrics"]
            timeout: 30m
