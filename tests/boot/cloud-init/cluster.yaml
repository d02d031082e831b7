clusterName: prod
region: us-west-2
kubernetesVersion: "1.32"
apiServer: {endpoint: "https://api.example.com", certificateAuthority: LS0tLS1CRUdJTg==, serviceCIDR: 172.20.0.0/16}
subnets: [{name: a, id: subnet-0000000a}]
worker:
  defaults:
    count: 0
    securityGroupIds: [sg-0c105732]
    preBootstrapCommands:
      - echo prepared >>/var/log/events
      - trap 'echo cleaned >>/var/log/events' EXIT
      # Beyond ASCII, so that cloud-init has to decode the part.
      - export https_proxy=http://user:sécret@proxy.invalid
      - exit 0
  nodePools:
    - {name: al2023, kubelet: {config: {maxPods: 110}}}
    - {name: al2, image: {family: AL2}, kubelet: {flags: [--max-pods=110]}}
