//! The file's `discover` entries as rules.

use crate::config::file::File;
use crate::model::discovery::{self, Rule, Search};
use crate::rollout;

/// Rules by name come first, since they take precedence over searches. Invalid entries were refused at load time.
pub fn rules(file: &File) -> Vec<Rule> {
    let rules = file.discover.iter().filter_map(|entry| {
        let (text, search) = match (&entry.name, &entry.spec) {
            (Some(name), _) => (name, Search::Name(name.clone())),
            (None, spec) => (spec.as_ref()?, spec.as_ref()?.parse().ok()?),
        };
        Some(Rule {
            text: text.clone(),
            search,
            project: entry.project.clone().unwrap_or_default(),
            exclude: entry.exclude.iter().filter_map(|pattern| glob::Pattern::new(pattern).ok()).collect(),
            exclude_tags: entry.exclude_tags.iter().filter_map(|tag| discovery::tag_test(tag).ok()).collect(),
            policy: entry.rollout.as_ref().map(rollout::policy::policy),
        })
    });
    let mut rules: Vec<Rule> = rules.collect();
    rules.sort_by_key(|rule| !matches!(rule.search, Search::Name(_)));
    rules
}
