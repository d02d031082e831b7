//! The release in the name of an image that AWS publishes. It is the same in every region, where ids are not.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release<'a> {
    /// What comes before it in the name: the family, the build and the Kubernetes version.
    line: &'a str,
    /// `v20251103`, `v1.50.0` or `2025.11.14`.
    pub text: &'a str,
}

impl<'a> Release<'a> {
    pub fn in_name(name: &'a str) -> Option<Self> {
        let (line, text) = if name.starts_with("amazon-eks-") {
            name.rsplit_once('-').filter(|(_, text)| text.starts_with('v'))?
        } else if name.starts_with("bottlerocket-aws-k8s-") {
            // A commit follows the version.
            name.rsplit_once('-')?.0.rsplit_once('-').filter(|(_, text)| text.starts_with('v'))?
        } else {
            let version = name.strip_prefix("Windows_Server-")?.split_once("-EKS_Optimized-")?.1;
            let text = version.split_once('-')?.1;
            (name.strip_suffix(text)?, text)
        };
        Some(Self { line, text }).filter(|release| release.numbers().is_some())
    }

    fn numbers(self) -> Option<Vec<u64>> {
        self.text.trim_start_matches('v').split(['.', '-']).map(|part| part.parse().ok()).collect()
    }

    /// `None` for releases of different families, builds or Kubernetes versions.
    pub fn order(self, other: Self) -> Option<Ordering> {
        (self.line == other.line).then(|| self.numbers().cmp(&other.numbers()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_has_its_release_in_its_names() {
        for (name, release) in [
            ("amazon-eks-node-al2023-x86_64-standard-1.33-v20251103", Some("v20251103")),
            ("amazon-eks-gpu-node-1.32-v20251103", Some("v20251103")),
            ("bottlerocket-aws-k8s-1.34-nvidia-aarch64-v1.50.0-80378023", Some("v1.50.0")),
            ("Windows_Server-2022-English-Core-EKS_Optimized-1.32-2025.11.14", Some("2025.11.14")),
            ("amazon-eks-node-1.32-v2025/../x", None),
            ("golden-v12", None),
            ("", None),
        ] {
            assert_eq!(Release::in_name(name).map(|it| it.text), release, "{name}");
        }
    }

    #[test]
    fn releases_are_ordered_by_number_within_one_line() {
        let names = [("1.34", "1.9.0"), ("1.34", "1.10.0"), ("1.35", "1.8.0")]
            .map(|(kubernetes, release)| format!("bottlerocket-aws-k8s-{kubernetes}-x86_64-v{release}-0123abcd"));
        let [old, new, other] = names.each_ref().map(|name| Release::in_name(name).unwrap());
        assert_eq!([old.order(new), old.order(other)], [Some(Ordering::Less), None]);
    }
}
