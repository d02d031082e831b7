# yaml-language-server: $schema=../schema/cluster.schema.json
# Nodes for a control plane that is not looked up in EKS. It must accept the nodes' IAM role,
# for instance through aws-iam-authenticator.
clusterName: onsite
region: us-west-2
kubernetesVersion: "1.34"

apiServer:
  endpoint: https://api.onsite.example.com
  serviceCIDR: 10.100.0.0/16
  certificateAuthority: |
    LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJmekNDQVNXZ0F3SUJBZ0lVZEZTZGdiWG81YUlyUy9CZXhlajZpclJialpN
    d0NnWUlLb1pJemowRUF3SXcKRlRFVE1CRUdBMVVFQXd3S2EzVmlaWEp1WlhSbGN6QWVGdzB5TmpFeU1qVXdOalV4TkRSYUZ3MHpO
    akV5TWpJdwpOalV4TkRSYU1CVXhFekFSQmdOVkJBTU1DbXQxWW1WeWJtVjBaWE13V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPClBR
    TUJCd05DQUFUbnQva3FpVE5XcURTSkptOHdLRlpRL2I0ZzdQZmNBSENlc05VcEF3b3FzT1k0T1Rmd3M1dGMKUXNxRlZoc1FyVlIr
    WFVSYkI4aXBUUFdWaThsb1RObWpvMU13VVRBZEJnTlZIUTRFRmdRVTBRRzdySVVlYm9DZApQWmQ3Y3dLdzV4K3FsZ2d3SHdZRFZS
    MGpCQmd3Rm9BVTBRRzdySVVlYm9DZFBaZDdjd0t3NXgrcWxnZ3dEd1lEClZSMFRBUUgvQkFVd0F3RUIvekFLQmdncWhrak9QUVFE
    QWdOSUFEQkZBaUVBaGI1eUNKNjNYeDlXTUhVUmNTQTUKT0VGKzNaSWxrSmNnRmNrK2RJMng0ZFlDSUF3MEl0dGxtS1FRNk1BL29m
    M3lrelJFV1ZHaVZ5YWNGNkpIS3hBNQpVRzRCCi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K

subnets:
  - {name: private-a, id: subnet-0a1b2c3d4e5f60001}
  - {name: private-b, id: subnet-0a1b2c3d4e5f60002}

worker:
  nodePools:
    - name: general
      instanceType: m6i.xlarge
      count: 3
      # There is no EKS security group to fall back on.
      securityGroupIds: [sg-0a1b2c3d4e5f60001]
      additionalVolumes:
        - {device: /dev/xvdb, size: 200}
      preBootstrapCommands:
        - mkfs.xfs /dev/xvdb
        - mkdir -p /mnt/data
        - echo '/dev/xvdb /mnt/data xfs defaults,nofail 0 2' >> /etc/fstab
        - mount /mnt/data
      kubelet:
        config:
          kubeReserved: {cpu: 250m, memory: 1Gi}
