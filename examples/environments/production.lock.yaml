# Written by `poolwright pin`. Commit it: another id here replaces the pool's nodes.
formatVersion: 1
images:
  - pool: "general"
    settings:
      region: "us-west-2"
      family: "AL2023"
      arch: "x86_64"
      variant: "standard"
      kubernetesVersion: "1.34"
    promotedFrom: "staging"
    name: "amazon-eks-node-al2023-x86_64-standard-1.34-v20251101"
    id: "ami-563a300e9b76c53ec"
  - pool: "kafka"
    settings:
      region: "us-west-2"
      family: "AL2023"
      arch: "x86_64"
      variant: "standard"
      kubernetesVersion: "1.34"
    promotedFrom: "staging"
    name: "amazon-eks-node-al2023-x86_64-standard-1.34-v20251101"
    id: "ami-563a300e9b76c53ec"
