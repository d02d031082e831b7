//! What each operating system takes. A key that it would ignore is an error.

use serde_json::Value;

use super::Section;
use crate::config::file::{Family, Pool, PoolState, WINDOWS_DISK, spelling};

/// The first Bottlerocket that can wait in a warm pool. An earlier one does not boot with that setting.
const FIRST_BOTTLEROCKET: (u32, u32) = (1, 12);

/// The Bottlerocket settings that poolwright writes, each with what to do instead.
const OWN_SETTINGS: [(&str, &str, &str); 6] = [
    ("kubernetes", "cluster-name", "it comes from clusterName"),
    ("kubernetes", "api-server", "it comes from EKS, or from apiServer"),
    ("kubernetes", "cluster-certificate", "it comes from EKS, or from apiServer"),
    ("kubernetes", "node-labels", "use nodeLabels"),
    ("kubernetes", "node-taints", "use taints"),
    ("autoscaling", "should-wait", "remove it: it is always on, so that a warm pool can be added at any time"),
];

pub fn check(pool: &Pool, section: &mut Section) {
    check_keys(pool, section);
    match pool.image.family {
        Family::Al2023 => {}
        Family::Al2 => section.warning(
            "image.family",
            "AL2 has reached its end of life: EKS published its last image on 2025-11-26, for Kubernetes 1.32",
            "move to AL2023 or Bottlerocket",
        ),
        Family::Bottlerocket => check_bottlerocket(pool, section),
        Family::Windows2019 | Family::Windows2022 | Family::Windows2025 => check_windows(pool, section),
        Family::Custom => check_custom(pool, section),
    }
}

fn check_keys(pool: &Pool, section: &mut Section) {
    let family = pool.image.family;
    let (bottlerocket, custom) = (family == Family::Bottlerocket, family == Family::Custom);
    let scripted = !bottlerocket && !custom;
    let instead = |on_bottlerocket: &'static str| match family {
        Family::Bottlerocket => on_bottlerocket,
        Family::Custom => "put it in userData",
        _ => "use kubelet.flags",
    };
    let kubelet = instead("use bottlerocket.settings.kubernetes");
    let commands = instead("use bootstrap-commands or bootstrap-containers under bottlerocket.settings");
    let keys = [
        ("preBootstrapCommands", !pool.pre_bootstrap_commands.is_empty(), scripted, commands),
        ("kubelet.flags", !pool.kubelet.flags.is_empty(), scripted, kubelet),
        ("kubelet.config", !pool.kubelet.config.is_empty(), family == Family::Al2023, kubelet),
        ("bottlerocket.settings", !pool.bottlerocket.settings.is_empty(), bottlerocket, "it is for Bottlerocket"),
        ("userData", pool.user_data.is_some(), custom, "use preBootstrapCommands, or the family Custom"),
        ("userDataHasGate", pool.user_data_has_gate, custom, "poolwright writes this family's gate"),
        ("image.variant", pool.image.variant.is_some(), !custom, "amiId or image.ssmParameter alone chooses the image"),
        ("efa", pool.efa, !family.is_windows(), "EKS has Elastic Fabric Adapters on Linux only"),
    ];
    for (path, _, _, hint) in keys.into_iter().filter(|(_, given, applies, _)| *given && !applies) {
        section.depending_on(&["family"]).error(
            path,
            format!("{path} does not apply to the family {}", spelling(family)),
            hint,
        );
    }
}

fn check_bottlerocket(pool: &Pool, section: &mut Section) {
    const SETTINGS: &str = "bottlerocket.settings";
    let settings = &pool.bottlerocket.settings;
    for (key, value) in settings {
        if key == "settings" || key.contains('.') {
            let hint = "leave `settings` out and nest the rest, as in `kubernetes: {max-pods: 58}`";
            section.key_error(SETTINGS, key, format!("`{key}` is not a Bottlerocket setting"), hint);
        } else if OWN_SETTINGS.iter().any(|(table, ..)| table == key) && !value.is_object() {
            section.key_error(SETTINGS, key, format!("`{key}` must be a map"), "put its settings under it");
        } else if !fits_toml(value) {
            let message = format!("`{key}` holds a null or a number that TOML cannot write");
            section.key_error(SETTINGS, key, message, "give each key a value, and quote very large numbers");
        }
    }
    for (table, key, hint) in OWN_SETTINGS {
        if settings.get(table).is_some_and(|table| table.get(key).is_some()) {
            section.key_error(&format!("{SETTINGS}.{table}"), key, format!("poolwright writes {key} itself"), hint);
        }
    }
    if pool.image.version.as_deref().and_then(release).is_some_and(|release| release < FIRST_BOTTLEROCKET) {
        section.error("image.version", "this Bottlerocket cannot wait in a warm pool", "use 1.12.0 or later");
    }
    if pool.warm().is_some_and(|warm| warm.pool_state == PoolState::Hibernated) {
        section.error("warmPool.poolState", "Bottlerocket cannot hibernate", "use Stopped or Running");
    }
}

fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn fits_toml(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Number(number) => number.is_i64() || number.is_f64(),
        Value::Array(items) => items.iter().all(fits_toml),
        Value::Object(map) => map.values().all(fits_toml),
        Value::Bool(_) | Value::String(_) => true,
    }
}

fn check_windows(pool: &Pool, section: &mut Section) {
    if pool.own_image_key().is_none() && pool.root_volume.size < WINDOWS_DISK {
        let message = format!("a Windows image needs a root volume of {WINDOWS_DISK} GiB or more");
        section.depending_on(&["amiId", "ssmParameter"]).error(
            "rootVolume.size",
            message,
            "raise it: EC2 launches nothing on a disk smaller than its image",
        );
    }
}

fn check_custom(pool: &Pool, section: &mut Section) {
    if pool.own_image_key().is_none() {
        section.depending_on(&["amiId", "ssmParameter"]).error(
            "image.family",
            "the family Custom needs amiId or image.ssmParameter",
            "give the id of your image, or the SSM parameter that holds it",
        );
    }
    let Some(user_data) = &pool.user_data else {
        let hint = "give what joins a node to the cluster, or \"\" for an image that needs none";
        return section.depending_on(&["userData"]).error("image.family", "the family Custom needs userData", hint);
    };
    if pool.warm().is_some() && !pool.user_data_has_gate {
        section.depending_on(&["userDataHasGate"]).error(
            "warmPool",
            "poolwright adds no gate to Custom user data, so warming instances would join the cluster",
            "have userData wait for InService, as docs/warm-pools.md shows, and set userDataHasGate: true",
        );
    }
    let labels = pool.node_labels.keys().map(|key| ("nodeLabels", key));
    let taints = pool.taints.iter().map(|taint| ("taints", &taint.key));
    for (path, key) in labels.chain(taints).filter(|(_, key)| !user_data.contains(key.as_str())) {
        let hint = format!("register it there: on a Custom pool, {path} only tells cluster-autoscaler what to expect");
        section.warning(path, format!("userData does not mention `{key}`"), hint);
    }
}
