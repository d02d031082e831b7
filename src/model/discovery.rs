//! Which groups made elsewhere a file asks about, in cluster-autoscaler's own grammar.

use std::str::FromStr;

use regex_lite::Regex;

use super::live::Group;
use super::policy::RolloutPolicy;

/// One entry of `discover`.
#[derive(Clone, Debug)]
pub struct Rule {
    /// As it was written, for messages.
    pub text: String,
    pub search: Search,
    /// The Google Cloud project, for [`Search::Prefix`].
    pub project: String,
    pub exclude: Vec<glob::Pattern>,
    pub exclude_tags: Vec<TagTest>,
    /// Without a policy, the groups found are only reported and never rolled.
    pub policy: Option<RolloutPolicy>,
}

/// A key, and the value that it must have, if any.
pub type TagTest = (String, Option<String>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Search {
    Name(String),
    /// Auto Scaling groups with all of these.
    Tags(Vec<TagTest>),
    /// Managed instance groups, which have no bounds of their own.
    Prefix {
        prefix: String,
        min: u32,
        max: u32,
    },
}

/// What is wrong with a discovery spec.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SpecError(String);

fn refuse<T>(message: impl Into<String>) -> Result<T, SpecError> {
    Err(SpecError(message.into()))
}

impl FromStr for Search {
    type Err = SpecError;

    fn from_str(spec: &str) -> Result<Self, SpecError> {
        match spec.trim().split_once(':') {
            Some(("asg", rest)) => match rest.strip_prefix("tag=") {
                Some(tags) => tags.split(',').map(tag_test).collect::<Result<_, _>>().map(Self::Tags),
                None => refuse("`asg:` has to be followed by `tag=`"),
            },
            Some(("mig", rest)) => prefix_search(rest),
            _ => refuse("a match starts with `asg:` or `mig:`"),
        }
    }
}

/// Reads `key` or `key=value`. As for cluster-autoscaler, an empty value asks only for the key.
pub fn tag_test(text: &str) -> Result<TagTest, SpecError> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    if key.trim().is_empty() {
        return refuse("a tag has no key");
    }
    if value.contains('=') {
        return refuse(format!("`{text}` has a stray `=`"));
    }
    Ok((key.trim().to_owned(), Some(value.trim().to_owned()).filter(|value| !value.is_empty())))
}

fn prefix_search(pairs: &str) -> Result<Search, SpecError> {
    let (mut prefix, mut min, mut max) = (None, None, None);
    for pair in pairs.split(',').map(str::trim) {
        let Some((key, value)) = pair.split_once('=').filter(|(_, value)| !value.contains('=')) else {
            return refuse(format!("`{pair}` needs exactly one `=`"));
        };
        let slot = match key {
            "namePrefix" | "prefix" => &mut prefix,
            "min" | "minNodes" => &mut min,
            "max" | "maxNodes" => &mut max,
            _ => return refuse(format!("`{key}` is not one of namePrefix, min and max")),
        };
        if slot.replace(value).is_some() {
            return refuse(format!("`{key}` is given twice"));
        }
    }
    let number = |text: &str| text.parse::<u32>().or_else(|_| refuse(format!("`{text}` is not a number of nodes")));
    let Some(prefix) = prefix.filter(|prefix| !prefix.is_empty()) else { return refuse("there is no namePrefix") };
    let Some(max) = max else { return refuse("there is no max") };
    let (min, max) = (min.map_or(Ok(0), number)?, number(max)?);
    if max == 0 || min > max {
        return refuse(format!("max ({max}) has to be at least 1, and at least min ({min})"));
    }
    prefix_pattern(prefix)?;
    Ok(Search::Prefix { prefix: prefix.to_owned(), min, max })
}

/// To cluster-autoscaler a prefix is a regular expression, and something has to follow it.
pub fn prefix_pattern(prefix: &str) -> Result<Regex, SpecError> {
    Regex::new(&format!("^{prefix}.+"))
        .or_else(|cause| refuse(format!("namePrefix `{prefix}` is not a valid pattern: {cause}")))
}

impl Rule {
    pub fn excludes(&self, group: &Group) -> bool {
        let has = |(key, wanted): &TagTest| {
            group.tag(key).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
        };
        self.exclude.iter().any(|pattern| pattern.matches(group.short_name())) || self.exclude_tags.iter().any(has)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_may_hold_colons_and_need_no_value() {
        let tags = [("k8s.io/enabled", None), ("eks:cluster-name", Some("prod")), ("blank", None)];
        let tags = tags.map(|(key, value): (&str, Option<&str>)| (key.to_owned(), value.map(str::to_owned)));
        assert_eq!("asg:tag=k8s.io/enabled,eks:cluster-name=prod,blank=".parse(), Ok(Search::Tags(tags.into())));
    }

    #[test]
    fn early_spellings_mean_the_same() {
        let search = Ok(Search::Prefix { prefix: "workers".into(), min: 1, max: 10 });
        assert_eq!("mig:namePrefix=workers,min=1,max=10".parse(), search);
        assert_eq!("mig:prefix=workers,minNodes=1,maxNodes=10".parse(), search);
    }

    #[test]
    fn a_group_named_exactly_as_the_prefix_is_not_matched() {
        let pattern = prefix_pattern("workers").unwrap();
        assert_eq!(["workers", "workers-a", "old-workers-a"].map(|name| pattern.is_match(name)), [false, true, false]);
    }

    #[test]
    fn a_bad_spec_says_what_is_wrong_with_it() {
        for (spec, words) in [
            ("tag=a", "starts with"),
            ("asg:name=a", "followed by `tag=`"),
            ("asg:tag=", "no key"),
            ("asg:tag=a,,b", "no key"),
            ("asg:tag=a=b=c", "stray `=`"),
            ("mig:min=0,max=1", "no namePrefix"),
            ("mig:namePrefix=a", "no max"),
            ("mig:namePrefix=a,max=0", "at least 1"),
            ("mig:namePrefix=a,min=3,max=2", "at least min (3)"),
            ("mig:namePrefix=a,max=-1", "not a number"),
            ("mig:namePrefix=a(,max=1", "not a valid pattern"),
            ("mig:namePrefix=a=b,max=1", "exactly one `=`"),
            ("mig:namePrefix=a,max=1,maxNodes=2", "twice"),
            ("mig:namePrefix=a,max=1,zone=b", "not one of"),
        ] {
            let error = spec.parse::<Search>().unwrap_err().to_string();
            assert!(error.contains(words), "{spec}: {error}");
        }
    }
}
