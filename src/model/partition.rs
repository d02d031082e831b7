//! AWS's partitions, and all that poolwright spells differently in them.
//!
//! The rest is the same everywhere: the principals of EKS, Pod Identity and Auto Scaling, the audience of a service
//! account's token, and the names of managed policies and of public SSM parameters.

#[derive(Debug, PartialEq, Eq)]
pub struct Partition {
    /// As an ARN has it.
    pub id: &'static str,
    region_prefix: &'static str,
    pub dns_suffix: &'static str,
    /// The service principal that assumes a node's role.
    pub ec2_principal: &'static str,
    /// The audience of a CI job's OIDC token.
    pub audience: &'static str,
    /// Cut off from the internet, and so from github.com and public registries.
    pub isolated: bool,
}

pub const COMMERCIAL: Partition = Partition {
    id: "aws",
    region_prefix: "",
    dns_suffix: "amazonaws.com",
    ec2_principal: "ec2.amazonaws.com",
    audience: "sts.amazonaws.com",
    isolated: false,
};
const ISOLATED: Partition = Partition { isolated: true, ..COMMERCIAL };

const OTHERS: &[Partition] = &[
    Partition {
        id: "aws-cn",
        region_prefix: "cn-",
        dns_suffix: "amazonaws.com.cn",
        ec2_principal: "ec2.amazonaws.com.cn",
        audience: "sts.amazonaws.com.cn",
        isolated: false,
    },
    Partition { id: "aws-us-gov", region_prefix: "us-gov-", ..COMMERCIAL },
    Partition { id: "aws-eusc", region_prefix: "eusc-de-", dns_suffix: "amazonaws.eu", ..COMMERCIAL },
    Partition {
        id: "aws-iso",
        region_prefix: "us-iso-",
        dns_suffix: "c2s.ic.gov",
        ec2_principal: "ec2.c2s.ic.gov",
        ..ISOLATED
    },
    Partition {
        id: "aws-iso-b",
        region_prefix: "us-isob-",
        dns_suffix: "sc2s.sgov.gov",
        ec2_principal: "ec2.sc2s.sgov.gov",
        ..ISOLATED
    },
    Partition { id: "aws-iso-e", region_prefix: "eu-isoe-", dns_suffix: "cloud.adc-e.uk", ..ISOLATED },
    Partition { id: "aws-iso-f", region_prefix: "us-isof-", dns_suffix: "csp.hci.ic.gov", ..ISOLATED },
];

impl Partition {
    /// `None` for a name that fits no partition here. Those of commercial regions have three parts.
    pub fn find(region: &str) -> Option<&'static Self> {
        let other = OTHERS.iter().find(|partition| region.starts_with(partition.region_prefix));
        other.or((region.split('-').count() <= 3).then_some(&COMMERCIAL))
    }

    /// For the region of a checked file.
    pub fn of(region: &str) -> &'static Self {
        Self::find(region).unwrap_or(&COMMERCIAL)
    }

    /// The partition that `arn` names, if that is plainly not this one. A wildcard or a variable may stand for this one.
    pub fn other_in<'a>(&self, arn: &'a str) -> Option<&'a str> {
        let (named, _) = arn.strip_prefix("arn:")?.split_once(':')?;
        (named != self.id && !named.contains(['*', '?', '$'])).then_some(named)
    }

    pub fn aws_managed_policy(&self, name: &str) -> String {
        format!("arn:{}:iam::aws:policy/{name}", self.id)
    }
}

/// Whether `url` is the address of some EKS cluster.
pub fn is_eks_endpoint(url: &str) -> bool {
    OTHERS.iter().chain([&COMMERCIAL]).any(|partition| url.contains(&format!(".eks.{}", partition.dns_suffix)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eks_endpoint_is_known_in_any_partition() {
        assert!(is_eks_endpoint("https://a.gr7.us-west-2.eks.amazonaws.com"));
        assert!(is_eks_endpoint("https://a.gr7.eusc-de-east-1.eks.amazonaws.eu"));
        assert!(!is_eks_endpoint("https://api.eks.example.com"));
    }
}
