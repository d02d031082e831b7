read -r _ kib _ </proc/meminfo
raised=$(jq --argjson mib "$((wanted < kib / 2048 ? wanted : kib / 2048))" \
  '.kubeReserved.memory as $now | select(($now | rtrimstr("Mi") | tonumber) < $mib) | .kubeReserved.memory = "\($mib)Mi"' \
  "$config") || exit
[[ -z $raised ]] || printf '%s\n' "$raised" >"$config"
