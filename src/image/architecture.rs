//! The processor and the accelerator of a pool's instance types, which decide its image.

use crate::config::file::{Arch, Pool, Variant, spelling};
use crate::model::facts::Facts;
use crate::model::spec::InstanceRequirements;

/// The maker of Graviton and Inferentia, as instance requirements spell it.
pub const AWS: &str = "amazon-web-services";

/// The pool's architecture, as EC2 spells it.
pub fn arch(pool: &Pool, facts: &Facts) -> String {
    let in_file = pool.image.arch.or(pool.requirements().map(arch_by_attributes));
    in_file.map_or_else(|| arch_of_type(pool.first_instance_type().unwrap_or_default(), facts), spelling)
}

/// `arm64` where nothing else could match. AWS launches only the types that can run the image.
fn arch_by_attributes(required: &InstanceRequirements) -> Arch {
    let allowed = &required.allowed_instance_types;
    let by_name = !allowed.is_empty() && allowed.iter().all(|pattern| arch_by_name(pattern) == Arch::Arm64);
    if by_name || required.cpu_manufacturers.iter().eq([AWS]) { Arch::Arm64 } else { Arch::X86_64 }
}

pub fn arch_of_type(name: &str, facts: &Facts) -> String {
    facts.instance_types.get(name).map_or_else(|| spelling(arch_by_name(name)), |known| known.arch.clone())
}

/// Graviton families have a `g` just after the generation: `m7g`, `im4gn`, `g5g`. `a1` predates that.
pub fn arch_by_name(name: &str) -> Arch {
    let options = name.trim_start_matches(char::is_alphabetic).trim_start_matches(char::is_numeric);
    if options.starts_with('g') || name.starts_with("a1.") { Arch::Arm64 } else { Arch::X86_64 }
}

/// The drivers that a type needs. This picks images, so another answer for an existing type would replace nodes.
pub fn accelerator_by_name(name: &str) -> Option<Variant> {
    match name.split(|character: char| character.is_ascii_digit()).next()? {
        // The GPUs of g4ad are AMD's.
        "g" | "gr" | "p" if !name.starts_with("g4ad.") => Some(Variant::Nvidia),
        "inf" | "trn" => Some(Variant::Neuron),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_ec2_does_not_describe_gets_its_architecture_from_its_name() {
        for name in ["m7g.large", "c6gn.xlarge", "im4gn.large", "g5g.xlarge", "a1.medium", "hpc7g.4xlarge"] {
            assert_eq!(arch_by_name(name), Arch::Arm64, "{name}");
        }
        for name in ["m7i.large", "g4dn.xlarge", "g6.xlarge", "gr6.4xlarge", "m7i-flex.large", "u-6tb1.metal"] {
            assert_eq!(arch_by_name(name), Arch::X86_64, "{name}");
        }
    }
}
