//! EC2's quotas on running vCPUs. Each class of instance types has one for on-demand instances, and one for spot.

/// How the names of a class's types begin, the class, and the codes of its on-demand and spot quotas.
const CLASSES: [(&[&str], &str, &str, &str); 8] = [
    (&["a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"], "standard", "L-1216C47A", "L-34B43A08"),
    (&["g", "gr", "vt"], "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    (&["p"], "P", "L-417A185B", "L-7212CCBC"),
    (&["inf"], "Inf", "L-1945791B", "L-B5D1601B"),
    (&["trn"], "Trn", "L-2C3B7624", "L-6B0D517C"),
    (&["dl"], "DL", "L-6E869C2A", "L-85EED4F7"),
    (&["f"], "F", "L-74FC7D96", "L-88CF9481"),
    (&["x"], "X", "L-7295265B", "L-E3A00192"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quota {
    /// Its code in Service Quotas.
    pub code: &'static str,
    class: &'static str,
    spot: bool,
}

/// An instance that counts against a quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Running {
    pub instance_type: String,
    pub spot: bool,
}

impl Quota {
    /// `None` for a type of another class, such as `hpc7g.4xlarge`.
    pub fn of(instance_type: &str, spot: bool) -> Option<Self> {
        let series = instance_type.split(|it: char| !it.is_ascii_alphabetic()).next()?;
        let &(_, class, on_demand_code, spot_code) = CLASSES.iter().find(|(known, ..)| known.contains(&series))?;
        Some(Self { code: if spot { spot_code } else { on_demand_code }, class, spot })
    }
}

impl std::fmt::Display for Quota {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} instances ({})", self.class, if self.spot { "spot" } else { "on-demand" }, self.code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_goes_by_all_the_letters_before_the_generation() {
        let class = |name| Quota::of(name, false).map(|it| it.class);
        assert_eq!(["m7i-flex.large", "im4gn.large", "t3.nano"].map(class), [Some("standard"); 3]);
        assert_eq!(["inf2.xlarge", "trn1.2xlarge", "dl1.24xlarge"].map(class), ["Inf", "Trn", "DL"].map(Some));
        assert_eq!(["hpc7g.4xlarge", "mac2.metal", "u-6tb1.metal", ""].map(class), [None; 4]);
    }
}
