//! Memory for kubelet and the container runtime, to match the pool's `maxPods`.
//!
//! Amazon Linux reserves for the instance type's default number of pods, whatever kubelet is told. That default is the
//! image's to know, and differs within a mixed pool, so the node itself raises the reservation. It never lowers it:
//! fewer pods are often larger ones, and the system's own processes have no other reservation. It stops at half of the
//! memory, since kubelet does not start on a small type that has less than is reserved.

use serde_json::Value;

use crate::config::file::{Kubelet, Pool};
use crate::model::facts::Facts;

const MIB_PER_POD: u64 = 11;
const BASE_MIB: u64 = 255;

const RAISE: &str = include_str!("reserve_memory.sh");

/// Shell that has systemd raise the reservation in the image's file `config` before kubelet starts. Only then is the
/// file final, and its CPU and storage reservations stay as they are.
pub fn steps(pool: &Pool, config: &str) -> String {
    let in_file = |_: &u64| values(&pool.kubelet, "kube-reserved").next().is_none();
    let Some(wanted) = wanted_mib(&pool.kubelet).filter(in_file) else { return String::new() };
    format!(
        r#"cat >"$progress/reserve-memory" <<'SCRIPT'
config={config} wanted={wanted} # kubeReserved.memory: {wanted}Mi, unless the image reserves more
{RAISE}SCRIPT
mkdir -p /etc/systemd/system/kubelet.service.d
printf '[Service]\nExecStartPre=-/bin/bash %s\n' "$progress/reserve-memory" \
  >/etc/systemd/system/kubelet.service.d/50-poolwright.conf
systemctl daemon-reload
"#
    )
}

/// `--kube-reserved` discards all of the file's reservations, so a pool that gives it without memory needs the flag
/// once more. Repeats of it add up.
pub fn flag(pool: &Pool, facts: &Facts) -> Option<String> {
    values(&pool.kubelet, "kube-reserved").next()?;
    let types = pool.instance_types().into_iter().filter_map(|name| facts.instance_types.get(name));
    let least = pool.requirements().map(|it| u64::from(it.memory_mib.least().0));
    let mib = types
        .map(|it| it.memory_mib)
        .chain(least)
        .map(|memory| memory / 2)
        .filter(|half| *half > 0)
        .fold(wanted_mib(&pool.kubelet)?, u64::min);
    Some(format!("--kube-reserved=memory={mib}Mi"))
}

fn wanted_mib(kubelet: &Kubelet) -> Option<u64> {
    let pods: u32 = match values(kubelet, "max-pods").last() {
        Some(flag) => flag.parse().ok()?,
        None => kubelet.config.get("maxPods")?.as_f64()?.to_string().parse().ok()?,
    };
    (pods > 0 && !reserves_memory(kubelet)).then(|| MIB_PER_POD * u64::from(pods) + BASE_MIB)
}

/// The memory manager's `reservedMemory` counts, since kubelet does not start unless the reservations add up to it.
fn reserves_memory(kubelet: &Kubelet) -> bool {
    let mut in_flags = values(kubelet, "kube-reserved").flat_map(|list| list.split(','));
    in_flags.any(|item| item.starts_with("memory="))
        || kubelet.config.get("kubeReserved").is_some_and(|it| it.get("memory").is_some())
        || values(kubelet, "reserved-memory").next().is_some()
        || kubelet.config.get("reservedMemory").and_then(Value::as_array).is_some_and(|nodes| !nodes.is_empty())
}

/// The values of a flag, in whose name kubelet takes `_` for `-`.
fn values<'a>(kubelet: &'a Kubelet, name: &'a str) -> impl Iterator<Item = &'a str> {
    let flags = kubelet.flags.iter().filter_map(|flag| flag.strip_prefix("--")?.split_once('='));
    flags.filter(move |(given, _)| given.replace('_', "-") == name).map(|(_, value)| value)
}
