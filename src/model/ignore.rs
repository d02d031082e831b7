//! What others have put on a role or a group, and the file says to leave out of every plan.

/// Names and ARNs, in which `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ignored(pub Vec<String>);

impl Ignored {
    pub fn covers(&self, name_or_arn: &str) -> bool {
        self.0.iter().any(|pattern| is_match(pattern, name_or_arn) || is_match(pattern, name(name_or_arn)))
    }
}

/// Whether all of `text` matches `pattern`, in which `*` stands for any text.
pub fn is_match(pattern: &str, text: &str) -> bool {
    let parts: Vec<String> = pattern.split('*').map(regex_lite::escape).collect();
    regex_lite::Regex::new(&format!("^{}$", parts.join(".*"))).is_ok_and(|whole| whole.is_match(text))
}

/// The name within a policy's or a target group's ARN.
pub fn name(name_or_arn: &str) -> &str {
    match name_or_arn.split_once(":targetgroup/") {
        _ if !name_or_arn.starts_with("arn:") => name_or_arn,
        Some((_, rest)) => rest.split('/').next().unwrap_or(rest),
        None => super::iam::iam_name(name_or_arn),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_a_name_an_arn_or_a_pattern() {
        let group = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/k8s-shop/0123456789abcdef";
        let covers = |entry: &str, name| Ignored(vec![entry.to_owned()]).covers(name);
        assert!([group, "k8s-shop", "k8s-*", "*", "**", "*-shop"].into_iter().all(|entry| covers(entry, group)));
        assert!(["k8s", "k8s-sho?", "0123456789abcdef", ""].into_iter().all(|entry| !covers(entry, group)));
        assert!(covers("Audit", "arn:aws:iam::123456789012:policy/security/Audit") && !covers("b", "a/b"));
    }
}
