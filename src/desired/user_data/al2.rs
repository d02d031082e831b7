//! Amazon Linux 2: the image's `bootstrap.sh`, which also enables kubelet for later boots.

use super::{Cluster, kubelet_flags, mime, shell};
use crate::config::file::Pool;

pub fn render(cluster: &Cluster, pool: &Pool) -> String {
    let mut options = vec![
        ("--apiserver-endpoint", cluster.endpoint.to_owned()),
        ("--b64-cluster-ca", cluster.certificate_authority.clone()),
        ("--dns-cluster-ip", cluster.dns_address().unwrap_or_default()),
        ("--kubelet-extra-args", kubelet_flags(pool).join(" ")),
    ];
    if cluster.is_ipv6() {
        options.extend([("--ip-family", "ipv6".to_owned()), ("--service-ipv6-cidr", cluster.service_cidr.to_owned())]);
    }
    options.retain(|(_, value)| !value.is_empty());
    let options: Vec<_> = options.iter().map(|(name, value)| format!("{name} {}", shell::quoted(value))).collect();
    let (name, options) = (shell::quoted(cluster.name), options.join(" \\\n  "));
    let steps = format!(
        r#"[[ -e $progress/joined ]] && exit 0
prepare || exit
wait_for_service
# shellcheck disable=SC2016
/etc/eks/bootstrap.sh {name} \
  {options} || exit
touch "$progress/joined"
"#
    );
    mime::multipart(&shell::parts(pool, &steps))
}
