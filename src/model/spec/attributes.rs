//! Whether an instance type has the attributes that a pool requires.

use std::collections::BTreeSet;

use super::{Count, Decimal, Inclusion, InstanceRequirements};
use crate::model::facts::{Attributes, InstanceType};
use crate::model::ignore::is_match;

impl InstanceRequirements {
    /// Whether the type is known to fall short. `known` is what EC2 says of it.
    ///
    /// This replaces nodes, so it goes only by what a type has for good: never by its price or its generation.
    pub fn rules_out(&self, name: &str, known: Option<&InstanceType>) -> bool {
        let is_in = |patterns: &BTreeSet<String>| patterns.iter().any(|pattern| is_match(pattern, name));
        let by_name = is_in(&self.excluded_instance_types)
            || !(self.allowed_instance_types.is_empty() || is_in(&self.allowed_instance_types));
        let by_facts = |known: &InstanceType| {
            !self.admits_size(known) || known.attributes.as_ref().is_some_and(|it| !self.admits(it, known.hibernates))
        };
        by_name || known.filter(|it| it.vcpus > 0).is_some_and(by_facts)
    }

    fn admits_size(&self, known: &InstanceType) -> bool {
        let memory = u32::try_from(known.memory_mib).unwrap_or(u32::MAX);
        self.v_cpu_count.contains(Count(known.vcpus))
            && self.memory_mib.contains(Count(memory))
            && self.memory_gib_per_v_cpu.contains(Decimal(f64::from(memory) / 1024.0 / f64::from(known.vcpus)))
    }

    fn admits(&self, it: &Attributes, hibernates: bool) -> bool {
        let goes = |wanted: Option<Inclusion>, default, has: bool| match wanted.unwrap_or(default) {
            Inclusion::Included => true,
            Inclusion::Excluded => !has,
            Inclusion::Required => has,
        };
        let is_among = |wanted: &BTreeSet<String>, own: &Option<String>| {
            wanted.is_empty() || own.as_ref().is_none_or(|own| wanted.contains(own))
        };
        let names_accelerators = [&self.accelerator_types, &self.accelerator_manufacturers, &self.accelerator_names];
        goes(self.bare_metal, Inclusion::Excluded, it.bare_metal)
            && goes(self.burstable_performance, Inclusion::Excluded, it.burstable)
            && goes(self.local_storage, Inclusion::Included, it.local_storage_gb > 0)
            && self.total_local_storage_gb.contains(Decimal(f64::from(it.local_storage_gb)))
            && (hibernates || !self.require_hibernate_support)
            && is_among(&self.cpu_manufacturers, &it.cpu_manufacturer)
            && self.accelerator_count.contains(Count(it.accelerators))
            && (it.accelerators > 0 || names_accelerators.iter().all(|it| it.is_empty()))
            && is_among(&self.accelerator_manufacturers, &it.gpu_manufacturer)
            && is_among(&self.accelerator_names, &it.gpu_name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rules_out(mut more: Value, known: Option<&InstanceType>) -> bool {
        for key in ["vCpuCount", "memoryMiB"] {
            more.as_object_mut().unwrap().entry(key).or_insert(json!({}));
        }
        serde_json::from_value::<InstanceRequirements>(more).unwrap().rules_out("g4dn.xlarge", known)
    }

    #[test]
    fn a_type_is_ruled_out_by_what_it_has_for_good() {
        let attributes = Attributes {
            cpu_manufacturer: Some("intel".into()),
            local_storage_gb: 125,
            accelerators: 1,
            gpu_manufacturer: Some("nvidia".into()),
            gpu_name: Some("t4".into()),
            ..Attributes::default()
        };
        let known = InstanceType { vcpus: 4, memory_mib: 16384, attributes: Some(attributes), ..Default::default() };
        for (key, admitting, refusing) in [
            ("vCpuCount", json!({"min": 4, "max": 4}), json!({"min": 5})),
            ("memoryMiB", json!({"max": 16384}), json!({"max": 16383})),
            ("memoryGiBPerVCpu", json!({"min": 4}), json!({"min": 4.5})),
            ("allowedInstanceTypes", json!(["m5.*", "g4*"]), json!(["g4.*"])),
            ("excludedInstanceTypes", json!(["*.large"]), json!(["*4*"])),
            ("cpuManufacturers", json!(["amd", "intel"]), json!(["amd"])),
            ("bareMetal", json!("included"), json!("required")),
            ("burstablePerformance", json!("excluded"), json!("required")),
            ("localStorage", json!("required"), json!("excluded")),
            ("totalLocalStorageGB", json!({"min": 125}), json!({"min": 126})),
            ("requireHibernateSupport", json!(false), json!(true)),
            ("acceleratorCount", json!({"min": 1}), json!({"max": 0})),
            ("acceleratorManufacturers", json!(["nvidia"]), json!(["amd"])),
            ("acceleratorNames", json!(["t4"]), json!(["a100"])),
        ] {
            assert!(!rules_out(json!({key: admitting}), Some(&known)), "{key}");
            assert!(rules_out(json!({key: refusing}), Some(&known)), "{key}");
        }
        assert!(!rules_out(json!({"instanceGenerations": ["previous"]}), Some(&known)));
        assert!(!rules_out(json!({"vCpuCount": {"min": 64}}), None));
    }
}
