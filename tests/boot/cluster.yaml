# A pool for each kind of user data, with values that would break out of careless quoting.
clusterName: prod
region: us-west-2
kubernetesVersion: "1.32"
apiServer:
  endpoint: https://api.example.com/'$(id)`id`"</powershell>
  certificateAuthority: LS0tLS1CRUdJTg==
  serviceCIDR: 172.20.0.0/16
subnets: [{name: a, id: subnet-0000000a}]
worker:
  defaults:
    count: 0
    securityGroupIds: [sg-0c105732]
    nodeLabels: {example.com/team: web, empty: ""}
    taints: [{key: k, value: v, effect: NoSchedule}, {key: k, effect: NoExecute}]
  nodePools:
    - name: al2023
      kubelet: &kubelet
        flags: ["--x=$(id)`id`$HOME;</powershell>"]
      preBootstrapCommands: &bash
        - echo prepared >>"$LOG"
        - |-
          cat >"$LOG.text" <<'TEXT'
          'a' "b" $HOME $(id) `id` \ ‘é’ 😀
          </powershell><persist>false</persist>
          --poolwright-boundary--
          POOLWRIGHT_COMMANDS
          TEXT
        - test ! -e "$LOG.fail"
        - exit 0
    - name: al2
      image: {family: AL2}
      kubelet: *kubelet
      preBootstrapCommands: *bash
    - name: windows
      image: {family: Windows2022}
      kubelet: *kubelet
      preBootstrapCommands:
        - Add-Content $env:LOG prepared
        - |-
          Set-Content "$env:LOG.text" @'
          'a' "b" $HOME $(id) `id` \ ‘é’ 😀
          </powershell><persist>false</persist>
          --poolwright-boundary--
          POOLWRIGHT_COMMANDS
          '@
        - if (Test-Path "$env:LOG.fail") { exit 1 }
        - exit 0
    # These run what a test has put on the machine.
    - {name: exports-al2, image: {family: AL2}, preBootstrapCommands: ['eval "$(<"$LOG.commands")"']}
    - {name: exports-windows, image: {family: Windows2022}, preBootstrapCommands: ['. "$env:LOG.commands.ps1"']}
    - name: bottlerocket
      image: {family: Bottlerocket}
      bottlerocket:
        settings:
          motd: "'''a\"\"\" $HOME `id` \\ \e é\r\n[settings.autoscaling]\nshould-wait = false"
          kubernetes: {max-pods: 58, eviction-hard: {memory.available: 5%}}
          container-registry: {mirrors: [{registry: a, endpoint: [b]}]}
    - {name: plain-al2023}
    - {name: plain-al2, image: {family: AL2}}
    - {name: plain-windows, image: {family: Windows2019}}
    - name: custom
      image: {family: Custom}
      amiId: ami-0123456789abcdef0
      userData: "join --labels example.com/team=web,empty= --taints k\r\n'$HOME' é"
