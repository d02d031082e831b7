//! Instance types by attribute, wherever a live group has them.

use super::Found;
use crate::config::file::MIXED;
use crate::import::draft::Draft;

/// The template's requirements count only where the group has no override.
pub fn convert(found: &Found, pool: &mut Draft) {
    let mixed = found.group.spec.mixed_instances.as_ref();
    if mixed.is_some_and(|it| !it.instance_types.is_empty()) {
        return;
    }
    let in_template = || found.template.as_ref()?.instance_requirements.as_ref();
    if let Some(required) = mixed.and_then(|it| it.instance_requirements.as_ref()).or_else(in_template) {
        pool.set(&format!("{MIXED}.instanceRequirements"), required.written());
        pool.set(&format!("{MIXED}.onDemandAllocationStrategy"), "lowest-price");
    }
}
