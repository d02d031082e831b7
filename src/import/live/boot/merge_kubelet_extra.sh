cat >/etc/kubernetes/merge-kubelet-extra <<'END'
config=/etc/kubernetes/kubelet/kubelet-config.json
merged=$(jq -s '.[0] * .[1]' "$config" /etc/kubernetes/kubelet-extra.json) && printf '%s\n' "$merged" >"$config"
END
mkdir -p /etc/systemd/system/kubelet.service.d
printf '[Service]\nExecStartPre=/bin/bash %s\n' /etc/kubernetes/merge-kubelet-extra \
  >/etc/systemd/system/kubelet.service.d/60-kubelet-extra.conf
