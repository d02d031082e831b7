//! Which groups a cluster-autoscaler looks for, from its command line.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::cluster_autoscaler::{CACHE_FLAG, OLD_STARTUP_FLAG, STARTUP_FLAG, STATUS_FLAG};
use crate::model::discovery::{Search, TagTest};
use crate::model::labels::STARTUP_PREFIXES;
use crate::model::spec::Tags;

const DISCOVERY: &str = "node-group-auto-discovery";
const NODES: &str = "nodes";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    /// A group is found if it passes every test of any one of these.
    pub searches: Vec<Vec<TagTest>>,
    /// The groups of `--nodes`, with the least and greatest size given there.
    pub named: BTreeMap<String, (u32, u32)>,
    /// The value of [`CACHE_FLAG`].
    pub cache_time: Option<String>,
    /// The keys of the taints that it is told to leave out of its model of a new node.
    pub passing_taints: BTreeSet<String>,
    /// The region of its environment.
    pub region: Option<String>,
    /// It scales something other than Auto Scaling groups.
    pub other_provider: bool,
    /// Flags that it refuses to start with, each with the reason.
    pub invalid: Vec<String>,
    /// Why cluster-autoscaler may find more groups than these flags show.
    pub unknown: Option<String>,
}

impl Flags {
    pub fn read(installation: &Installation) -> Self {
        let words = words(installation);
        let variable = |name: &str| installation.env.get(name).cloned().flatten().filter(|value| !value.is_empty());
        let mut flags = Self {
            region: variable("AWS_REGION"),
            other_provider: values(&words, "cloud-provider").last().is_some_and(|it| *it != "aws" && !it.contains('$')),
            cache_time: values(&words, CACHE_FLAG).last().map(|value| (*value).to_owned()),
            passing_taints: [STARTUP_FLAG, OLD_STARTUP_FLAG, STATUS_FLAG]
                .into_iter()
                .flat_map(|flag| values(&words, flag))
                .map(str::to_owned)
                .collect(),
            ..Self::default()
        };
        for flag in [DISCOVERY, NODES] {
            for value in values(&words, flag) {
                if value.contains(['$', '`']) {
                    flags.unknown = Some(format!("--{flag}={value} is filled in only when it starts"));
                } else if let Err(why) = flags.add(flag, value) {
                    flags.invalid.push(format!("--{flag}={value} ({why})"));
                }
            }
        }
        if let Some(word) = loose_variable(&words) {
            flags.unknown.get_or_insert(format!("{word} on its command line may hold more flags"));
        }
        if let Some(wrapper) = installation.command.first().filter(|_| !words.iter().any(|word| is_program(word))) {
            flags.unknown.get_or_insert(format!("it is started by {wrapper}, which may add flags"));
        }
        flags
    }

    fn add(&mut self, flag: &str, value: &str) -> Result<(), String> {
        if flag == NODES {
            let (name, sizes) = named_group(value).ok_or("it is not min:max:name, with min at most max")?;
            self.named.insert(name.to_owned(), sizes);
            return Ok(());
        }
        match value.parse::<Search>().map_err(|error| error.to_string())? {
            Search::Tags(tests) => self.searches.push(tests),
            Search::Name(_) | Search::Prefix { .. } => return Err("on AWS it has to start with `asg:`".to_owned()),
        }
        Ok(())
    }

    /// Whether it expects a node to lose this taint. A value that is filled in only when it starts may be any key.
    pub fn may_expect_to_lose(&self, key: &str) -> bool {
        STARTUP_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            || self.passing_taints.iter().any(|given| given == key || given.contains(['$', '`']))
    }

    pub fn looks_in(&self, region: &str) -> bool {
        self.region.as_ref().is_none_or(|own| own == region)
    }

    pub fn finds(&self, name: &str, tags: &Tags) -> bool {
        self.named.contains_key(name) || self.searches.iter().any(|tests| lacking(tests, tags).is_empty())
    }

    /// The tags that a group lacks for the search that it comes closest to.
    pub fn nearest_miss(&self, tags: &Tags) -> Option<Vec<String>> {
        self.searches.iter().map(|tests| lacking(tests, tags)).min_by_key(Vec::len)
    }
}

fn lacking(tests: &[TagTest], tags: &Tags) -> Vec<String> {
    let passes = |(key, wanted): &&TagTest| tags.get(key).is_some_and(|it| wanted.as_ref().is_none_or(|w| w == it));
    let spelled = |(key, wanted): &TagTest| wanted.as_ref().map_or_else(|| key.clone(), |it| format!("{key}={it}"));
    tests.iter().filter(|test| !passes(test)).map(spelled).collect()
}

fn named_group(value: &str) -> Option<(&str, (u32, u32))> {
    let mut parts = value.splitn(3, ':');
    let (min, max, name) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
    (min <= max && !name.is_empty()).then_some((name, (min, max)))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_program(word: &str) -> bool {
    file_name(word) == "cluster-autoscaler"
}

/// A shell variable that could expand to more flags: one that is neither a flag's value nor `$@`.
fn loose_variable(words: &[String]) -> Option<&String> {
    let takes_value = |word: &str| word.starts_with("--") && !word.contains('=');
    let loose = |before: &str, word: &str| word.starts_with('$') && word != "$@" && !takes_value(before);
    words.iter().zip(words.iter().skip(1)).find(|(before, word)| loose(before, word)).map(|(_, word)| word)
}

/// The command line as the program receives it. A shell's script is taken apart.
fn words(installation: &Installation) -> Vec<String> {
    let substitute = |text: &str, spellings: &[(&str, &str)]| {
        let known = installation.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        known.fold(text.to_owned(), |text, (name, value)| {
            spellings.iter().fold(text, |text, (open, close)| text.replace(&format!("{open}{name}{close}"), value))
        })
    };
    let (mut words, mut in_shell, mut script_next) = (Vec::new(), false, false);
    for word in installation.command.iter().chain(&installation.args) {
        let word = substitute(word, &[("$(", ")")]);
        if script_next && !word.starts_with('-') {
            let script = substitute(&word, &[("${", "}")]);
            words
                .extend(shlex::split(&script).unwrap_or_default().iter().map(|it| it.trim_end_matches(';').to_owned()));
            (in_shell, script_next) = (false, false);
            continue;
        }
        script_next |= in_shell && word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        in_shell |= matches!(file_name(&word), "sh" | "bash" | "ash" | "dash");
        words.push(word);
    }
    words
}

/// Every value of a flag: after one dash or two, after `=` or a space, and with `_` for `-` in its name.
fn values<'a>(words: &'a [String], flag: &str) -> Vec<&'a str> {
    let value = |(index, word): (usize, &'a String)| {
        let word = word.strip_prefix("--").or_else(|| word.strip_prefix('-'))?;
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        (name.replace('_', "-") == flag).then(|| value.or(words.get(index + 1).map(String::as_str)).unwrap_or_default())
    };
    words.iter().enumerate().filter_map(value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(command: &[&str], args: &[&str]) -> Flags {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        let env = [("KEY".to_owned(), Some("b".to_owned())), ("SECRET".to_owned(), None)].into();
        Flags::read(&Installation { command: owned(command), args: owned(args), env, ..Installation::default() })
    }

    const PROGRAM: &str = "./cluster-autoscaler";

    #[test]
    fn every_spelling_gives_the_same_flags() {
        let expected = Flags {
            searches: vec![vec![("a".into(), None), ("b".into(), Some("c".into()))]],
            named: [("web:1".into(), (1, 5))].into(),
            ..Flags::default()
        };
        let (search, nodes) = ("--node-group-auto-discovery=asg:tag=a,b=c", "--nodes=1:5:web:1");
        let script = "set -e\nexec /cluster-autoscaler \\\n --node-group-auto-discovery='asg:tag=a,${KEY}=c' \\\n --nodes \"1:5:web:1\";";
        let table: [(&[&str], &[&str]); 9] = [
            (&[PROGRAM, "--v=4", search, nodes, "--max-nodes-total=9"], &[]),
            (&[PROGRAM, search], &[nodes]),
            (&[], &[search, nodes]),
            (&[PROGRAM], &["--node-group-auto-discovery", "asg:tag=a,b=c", "--nodes", "1:5:web:1"]),
            (&[PROGRAM], &["-node-group-auto-discovery=asg:tag=a,b=c", "-nodes=1:5:web:1"]),
            (&[PROGRAM], &["--node_group_auto_discovery=asg:tag=a,b=c", nodes, "--cloud-provider=aws"]),
            (&[PROGRAM], &["--node-group-auto-discovery=asg:tag=a,$(KEY)=c", nodes]),
            (&["/bin/sh", "-ec"], &[script]),
            (&["bash", "-c", "/cluster-autoscaler \"$@\"", "--"], &[search, nodes]),
        ];
        for (command, args) in table {
            assert_eq!(read(command, args), expected, "{command:?} {args:?}");
        }
    }

    #[test]
    fn what_is_only_known_at_the_start_is_unknown_and_not_invalid() {
        let table: [&[&str]; 5] = [
            &[PROGRAM, "--node-group-auto-discovery=asg:tag=$(SECRET)"],
            &[PROGRAM, "--v=4", "$(MORE)"],
            &["sh", "-c", "/cluster-autoscaler --nodes=1:2:$GROUP"],
            &["sh", "-c", "/cluster-autoscaler 'unclosed"],
            &["/start.sh"],
        ];
        for command in table {
            let flags = read(command, &[]);
            assert!(flags.unknown.is_some() && flags.invalid.is_empty(), "{command:?}: {flags:?}");
        }
    }

    #[test]
    fn flags_that_stop_it_from_starting_are_invalid() {
        let discovery = ["asg:tag=", "mig:namePrefix=a,max=1"].map(|spec| format!("--{DISCOVERY}={spec}"));
        let nodes = ["--nodes=5:1:web", "--nodes=web", "--nodes=1:2:", "--nodes"];
        for flag in discovery.iter().map(String::as_str).chain(nodes) {
            assert_eq!(read(&[PROGRAM, flag], &[]).invalid.len(), 1, "{flag}");
        }
    }
}
