//! The inputs that make one running node different from another.
//!
//! This is a stored format: a change to any value here replaces users' nodes. A new input must be null, false or empty
//! for every pool that does not use it, since those are left out of digests.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::context::Context;
use super::{security_groups, template};
use crate::config::file::{Family, Pool};
use crate::image::choice::Chosen;
use crate::model::desired::PoolNames;
use crate::model::digest;
use crate::model::fingerprint::{BOOT_KEY_DIGITS, BOOT_KEYS, Fingerprint, Input};
use crate::model::spec::TemplateData;

pub fn of(context: &Context, pool: &Pool, names: &PoolNames, data: &TemplateData, image: &Chosen) -> Fingerprint {
    Fingerprint::new(|input| match input {
        Input::Image if image.choice.floats => json!({"source": image.source}),
        Input::Image => json!(data.image_id),
        // This only tells which requirements a node was launched under. See `DesiredPool::ruled_out_for`.
        Input::InstanceType if pool.requirements().is_some() => {
            json!(pool.requirements().map(|it| it.clone().normal()))
        }
        // A mixed pool's nodes are compared with its list, so that adding a type replaces none.
        Input::InstanceType => json!(data.instance_type.as_ref().filter(|_| pool.mixed().is_none())),
        Input::Labels => json!(pool.labels()),
        Input::Taints => json!(pool.taints.iter().map(|it| (&it.key, &it.value, it.effect)).collect::<BTreeSet<_>>()),
        // The root device's name comes from a look-up, and only changes with the image.
        Input::Volumes => {
            json!({"root": template::volume(&pool.root_volume), "more": template::additional_volumes(pool)})
        }
        Input::SecurityGroups => json!(security_groups::declared(context, pool, names)),
        Input::Role => json!(data.instance_profile),
        Input::Boot => json!({
            "commands": pool.pre_bootstrap_commands,
            "kubeletConfig": as_text(&pool.kubelet.config),
            "kubeletFlags": pool.kubelet.flags,
            "family": Some(pool.image.family).filter(|family| *family != Family::Al2023),
            "bottlerocket": as_text(&pool.bottlerocket.settings),
            "userData": pool.user_data,
        }),
        Input::Machine => {
            let mut settings = data.machine_settings();
            settings["efa"] = json!(pool.efa);
            settings
        }
    })
}

/// In the order of [`BOOT_KEYS`].
pub fn boot_keys(pool: &Pool) -> String {
    let values: [Value; BOOT_KEYS.len()] = [
        json!(pool.pre_bootstrap_commands),
        json!(as_text(&pool.kubelet.config)),
        json!(pool.kubelet.flags),
        json!(as_text(&pool.bottlerocket.settings)),
        json!(pool.user_data),
        json!(pool.image.family),
    ];
    values.iter().map(|value| digest::of_value(value, BOOT_KEY_DIGITS)).collect()
}

/// As text, because here `false` and `[]` are settings, which a digest of the value would leave out.
fn as_text(settings: &BTreeMap<String, Value>) -> Option<String> {
    let mut config: Value = json!(settings);
    config.sort_all_objects();
    (!settings.is_empty()).then(|| config.to_string())
}
