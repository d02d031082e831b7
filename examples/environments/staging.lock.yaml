# Written by `poolwright pin`. Commit it: another id here replaces the pool's nodes.
formatVersion: 1
images:
  - pool: "general"
    settings:
      region: "us-east-2"
      family: "AL2023"
      arch: "x86_64"
      variant: "standard"
      kubernetesVersion: "1.34"
    name: "amazon-eks-node-al2023-x86_64-standard-1.34-v20251101"
    id: "ami-ce62a45bf136add77"
  - pool: "kafka"
    settings:
      region: "us-east-2"
      family: "AL2023"
      arch: "x86_64"
      variant: "standard"
      kubernetesVersion: "1.34"
    name: "amazon-eks-node-al2023-x86_64-standard-1.34-v20251101"
    id: "ami-ce62a45bf136add77"
