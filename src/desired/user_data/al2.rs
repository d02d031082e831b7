//! Amazon Linux 2: the image's `bootstrap.sh`, which also enables kubelet for later boots.

use super::shell::{self, Script};
use super::{Cluster, kubelet_flags, mime, reserved_memory};
use crate::config::file::Pool;
use crate::model::facts::Facts;

const FINAL_MODULES: &[&str] = &[
    "scripts-vendor",
    "scripts-per-once",
    "scripts-per-boot",
    "scripts-per-instance",
    shell::SCRIPTS_AT_EVERY_BOOT,
    "ssh-authkey-fingerprints",
    "keys-to-console",
    "phone-home",
    "final-message",
    "power-state-change",
];

const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/kubelet-config.json";

/// Runs the file `$0`, and leaves what it exports in `$0.exports`, since the node may join at a later boot.
const KEEP_EXPORTS: &str = include_str!("keep_exports.sh");

/// Runs its arguments with the variables in the file `$0`. They are on no command line, which anyone could read.
const WITH_EXPORTS: &str = include_str!("with_exports.sh");

pub fn render(cluster: &Cluster, pool: &Pool, facts: &Facts) -> String {
    let flags: Vec<_> = kubelet_flags(pool).into_iter().chain(reserved_memory::flag(pool, facts)).collect();
    let mut options = vec![
        ("--apiserver-endpoint", cluster.endpoint.to_owned()),
        ("--b64-cluster-ca", cluster.certificate_authority.clone()),
        ("--dns-cluster-ip", cluster.dns_address().unwrap_or_default()),
        ("--kubelet-extra-args", flags.join(" ")),
    ];
    if cluster.is_ipv6() {
        options.extend([("--ip-family", "ipv6".to_owned()), ("--service-ipv6-cidr", cluster.service_cidr.to_owned())]);
    }
    options.retain(|(_, value)| !value.is_empty());
    let options: Vec<_> = options.iter().map(|(name, value)| format!("{name} {}", shell::quoted(value))).collect();
    let (name, options) = (shell::quoted(cluster.name), options.join(" \\\n  "));
    let reserve = reserved_memory::steps(pool, KUBELET_CONFIG);
    let (with_exports, forget_exports) = if pool.pre_bootstrap_commands.is_empty() {
        Default::default()
    } else {
        let file = r#""$progress/commands.exports""#;
        (format!("env -i /bin/bash -c {} {file} \\\n  ", shell::quoted(WITH_EXPORTS)), format!("rm -f {file}\n"))
    };
    let steps = format!(
        r#"[[ -e $progress/joined ]] && exit 0
{reserve}prepare || exit
wait_for_service
{with_exports}/etc/eks/bootstrap.sh {name} \
  {options} || exit
touch "$progress/joined"
{forget_exports}"#
    );
    let interpreter = format!("bash -o errexit -c {}", shell::quoted(KEEP_EXPORTS));
    let script = Script { final_modules: FINAL_MODULES, interpreter: &interpreter, steps: &steps };
    mime::multipart(&shell::parts(pool, &script))
}
