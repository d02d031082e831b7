//! Which checks a plan's work will ask, and how a file's checks differ from its base's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::check::{Check, Probe, When};
use crate::model::digest;
use crate::model::job::{Goal, Job};
use crate::model::plan::Action;
use crate::model::plan::checks::{CheckChange, PlannedCheck, Scripts};
use crate::model::work::Program;

pub const DIGITS: usize = 32;

/// The place of the checks for the deletion of a pool that has left the file.
pub const DEFAULTS: &str = "worker.defaults";

/// A file's checks, by the pool or other place that has them.
pub type Declared = BTreeMap<String, Vec<Found>>;

/// A check, with the files that its command names.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub check: Check,
    pub scripts: Scripts,
    /// The words that may be files and could not be read, each with the reason.
    pub unread: BTreeMap<String, String>,
}

/// The words of a command that may be relative paths: the program, an interpreter's script, an option's value, or a
/// word in a line for a shell. What such a line writes to is left out.
pub fn named_files(check: &Check) -> BTreeSet<String> {
    let Probe::Command(arguments) = &check.probe else { return BTreeSet::new() };
    let mut words = BTreeSet::new();
    for argument in arguments {
        words.insert(argument.as_str());
        for (place, part) in argument.split('>').enumerate() {
            let parts = part.split(|it: char| it.is_whitespace() || "=;&|<()'\"`".contains(it));
            words.extend(parts.filter(|word| !word.is_empty()).skip(usize::from(place > 0)));
        }
    }
    let is_path = |word: &&str| !word.is_empty() && !word.starts_with(['/', '-']) && !word.contains("://");
    words.into_iter().filter(is_path).filter(|word| !word.contains(char::is_control)).map(str::to_owned).collect()
}

fn moments<'a>(when: impl IntoIterator<Item = &'a When>) -> Vec<String> {
    when.into_iter().map(|when| format!("{when:?}")).collect()
}

fn planned(check: &Check, scripts: Scripts) -> PlannedCheck {
    PlannedCheck {
        name: check.name.clone(),
        when: moments(&check.when),
        probe: check.probe.describe(),
        digest: digest::of_text(&format!("{check:?}"), DIGITS),
        scripts,
    }
}

/// The proof of a new pool drains nothing.
fn reaches(job: &Job, check: &Check, when: When) -> bool {
    let proves_pool = matches!(&job.goal, Goal::Replace(replacement) if replacement.awaits_all);
    job.asks(check, when) && !(proves_pool && matches!(when, When::BeforeDrain | When::AfterDrain))
}

/// Gives each change the checks of its job. A job that has no node to drain yet may have one by the time it runs.
pub fn list(program: &mut Program, declared: impl FnOnce() -> Declared) {
    let jobs = program.plan.changes.iter_mut().zip(&program.work);
    let jobs = jobs.filter_map(|(change, work)| Some((change, work.job.as_ref()?)));
    let jobs = Vec::from_iter(jobs.filter(|(_, job)| !job.policy.checks.is_empty()));
    let declared = if jobs.is_empty() { Declared::new() } else { declared() };
    for (change, job) in jobs {
        let scripts = |check: &Check| {
            let places = declared.get(job.pool.in_file()).into_iter().chain(declared.get(DEFAULTS));
            let found = places.chain(declared.values()).flatten().find(|found| found.check == *check);
            found.map(|found| found.scripts.clone()).unwrap_or_default()
        };
        let asked = job.policy.checks.iter().map(|check| PlannedCheck {
            when: moments(check.when.iter().filter(|when| reaches(job, check, **when))),
            ..planned(check, scripts(check))
        });
        change.checks = asked.filter(|check| !check.when.is_empty()).collect();
    }
}

/// How `after` differs from `before`. A change that several pools have in common is listed once.
pub fn changes(before: &Declared, after: &Declared) -> Vec<CheckChange> {
    let by_name = |declared: &Declared| -> BTreeMap<(String, String), Found> {
        let all = declared.iter().flat_map(|(place, checks)| checks.iter().map(move |check| (place, check)));
        all.map(|(place, check)| ((check.check.name.clone(), place.clone()), check.clone())).collect()
    };
    let (before, after) = (by_name(before), by_name(after));
    let mut changes: Vec<CheckChange> = Vec::new();
    for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let Some(change) = change(before.get(key), after.get(key)) else { continue };
        let mut namesakes = changes.iter_mut().rev().take_while(|it| it.check.name == change.check.name);
        let is_same = |it: &&mut CheckChange| {
            (it.action, &it.check, &it.differences) == (change.action, &change.check, &change.differences)
        };
        match namesakes.find(is_same) {
            Some(same) => same.pools.push(key.1.clone()),
            None => changes.push(CheckChange { pools: vec![key.1.clone()], ..change }),
        }
    }
    changes
}

fn change(before: Option<&Found>, after: Option<&Found>) -> Option<CheckChange> {
    let edits = before.zip(after).map(|(old, new)| script_edits(old, new)).unwrap_or_default();
    let is_new_command = after.is_some_and(|new| {
        matches!(new.check.probe, Probe::Command(_)) && before.is_none_or(|old| old.check.probe != new.check.probe)
    });
    let brings_code = is_new_command || !edits.is_empty();
    let (action, differences) = match (before, after) {
        (Some(old), Some(new)) if old.check == new.check && edits.is_empty() => return None,
        (Some(old), Some(new)) => (Action::Update, [differences(&old.check, &new.check), edits].concat()),
        (None, _) => (Action::Create, edits),
        (_, None) => (Action::Delete, edits),
    };
    let Found { check, scripts, .. } = after.or(before)?;
    Some(CheckChange { action, pools: Vec::new(), check: planned(check, scripts.clone()), differences, brings_code })
}

/// What becomes of each file that both commands name.
fn script_edits(old: &Found, new: &Found) -> Vec<String> {
    let edit = |path: &String| {
        let what = match (new.unread.get(path).or(old.unread.get(path)), old.scripts.get(path), new.scripts.get(path)) {
            (Some(why), _, _) => format!("may have changed: {why}"),
            (_, before, after) if before == after => return None,
            (_, None, _) => "is new".to_owned(),
            (_, _, None) => "is deleted".to_owned(),
            _ => "changes".to_owned(),
        };
        Some(format!("its script {path} {what}"))
    };
    named_files(&old.check).intersection(&named_files(&new.check)).filter_map(edit).collect()
}

fn differences(old: &Check, new: &Check) -> Vec<String> {
    let exactly = |duration: Duration| format!("{:#}", jiff::SignedDuration::try_from(duration).unwrap_or_default());
    let time = |what: &str, old: Duration, new: Duration| {
        (old != new).then(|| format!("its {what} was {} and becomes {}", exactly(old), exactly(new)))
    };
    let probe = (old.probe != new.probe).then(|| match old.probe.describe() {
        shown if shown != new.probe.describe() => format!("it was {shown}"),
        _ => "it differs in a part that is not shown here, such as a header or the URL's query".to_owned(),
    });
    let when = (old.when != new.when).then(|| format!("it was asked at {}", moments(&old.when).join(", ")));
    let times = [time("timeout", old.timeout, new.timeout), time("interval", old.interval, new.interval)];
    let names = |check: &Check| Vec::from_iter(check.secrets.iter().cloned()).join(", ");
    let secrets =
        (old.secrets != new.secrets).then(|| format!("its secrets were [{}] and become [{}]", names(old), names(new)));
    [when, probe, secrets].into_iter().chain(times).flatten().collect()
}

/// How the checks of a fresh change go beyond, or fall short of, those that a saved plan lists for its pool.
pub fn excess<'a>(
    listed: impl Iterator<Item = &'a PlannedCheck> + Clone,
    promised: &[PlannedCheck],
    fresh: &[PlannedCheck],
) -> Option<String> {
    let unlisted = fresh.iter().find_map(|check| {
        let namesakes = || listed.clone().filter(|it| it.name == check.name);
        let alike = || namesakes().filter(|it| it.digest == check.digest);
        let is_listed =
            |it: &PlannedCheck| it.scripts == check.scripts && check.when.iter().all(|at| it.when.contains(at));
        let why = if alike().any(is_listed) {
            return None;
        } else if alike().any(|it| it.scripts != check.scripts) {
            "runs a script that has changed since"
        } else if namesakes().next().is_some() {
            "is not the one that was saved"
        } else {
            "is not in it"
        };
        Some(format!("its check {} {why}", check.name))
    });
    let dropped = promised.iter().find(|it| !fresh.iter().any(|check| check.name == it.name));
    unlisted.or(dropped.map(|check| format!("it would no longer ask the check {}", check.name)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::check::{Endpoint, Text};

    fn command(words: &[&str]) -> Check {
        Check {
            name: "in-sync".into(),
            when: [When::BeforeDrain].into(),
            probe: Probe::Command(words.iter().map(|word| (*word).to_owned()).collect()),
            secrets: BTreeSet::new(),
            timeout: Duration::from_mins(5),
            interval: Duration::from_secs(10),
        }
    }

    fn declared(pools: &[(&str, &Check)]) -> Declared {
        let found = |check: &Check| Found { check: check.clone(), scripts: Scripts::new(), unread: BTreeMap::new() };
        pools.iter().map(|(pool, check)| ((*pool).to_owned(), vec![found(check)])).collect()
    }

    #[test]
    fn a_script_is_found_however_a_command_names_it() {
        for words in [
            &["bin/sync"][..],
            &["bash", "-e", "bin/sync"],
            &["run", "--script=bin/sync"],
            &["sh", "-c", "true&&'bin/sync' --all >>log 2> errors; cat /etc/hosts"],
        ] {
            let named = named_files(&command(words));
            assert!(named.contains("bin/sync"), "{words:?}");
            assert!(["log", "errors", "/etc/hosts", "-e"].iter().all(|it| !named.contains(*it)), "{named:?}");
        }
        assert!(named_files(&command(&["my checks/sync"])).contains("my checks/sync"));
    }

    #[test]
    fn each_difference_is_told_once_for_the_pools_that_share_it() {
        let old = command(&["bin/sync"]);
        let slower = Check { timeout: Duration::from_mins(10), ..old.clone() };
        let before = declared(&[("a", &old), ("b", &old), ("gone", &old), ("same", &old)]);
        let found = changes(&before, &declared(&[("a", &slower), ("b", &slower), ("new", &old), ("same", &old)]));
        let found = Vec::from_iter(found.iter().map(|it| (it.action, it.pools.join(" "), it.brings_code)));
        let expected = [(Action::Update, "a b", false), (Action::Delete, "gone", false), (Action::Create, "new", true)];
        assert_eq!(found, expected.map(|(action, pools, code)| (action, pools.to_owned(), code)));
        assert_eq!(differences(&old, &slower), ["its timeout was 5m and becomes 10m"]);
    }

    #[test]
    fn a_script_that_differs_or_cannot_be_read_changes_its_check() {
        let with = |script: Option<&str>, unread: Option<&str>| {
            let at_path = |it: Option<&str>| it.map(|it| ("bin/sync".to_owned(), it.to_owned())).into_iter().collect();
            let found = Found { check: command(&["bin/sync"]), scripts: at_path(script), unread: at_path(unread) };
            Declared::from([("web".to_owned(), vec![found])])
        };
        let before = with(Some("1"), None);
        assert_eq!(changes(&before, &before), []);
        for (after, said) in [
            (with(Some("2"), None), "changes"),
            (with(None, None), "is deleted"),
            (with(None, Some("denied")), "may have changed: denied"),
        ] {
            let found = changes(&before, &after);
            assert_eq!(
                (&found[0].differences, found[0].brings_code),
                (&vec![format!("its script bin/sync {said}")], true)
            );
        }
    }

    #[test]
    fn a_change_to_a_secret_part_is_told_and_not_shown() {
        let http = |key: &str| {
            let url = Text::Written(format!("https://smoke.example.com/?key={key}"));
            let endpoint = Endpoint { url, headers: BTreeMap::new(), token: None };
            declared(&[("web", &Check { probe: Probe::Http { endpoint, posts: true }, ..command(&[]) })])
        };
        let text = format!("{:?}", changes(&http("hunter1"), &http("hunter2")));
        assert!(text.contains("not shown here") && !text.contains("hunter"), "{text}");
    }

    #[test]
    fn a_saved_plan_allows_exactly_the_checks_that_it_lists() {
        let with = |check: &Check, script: &str| vec![planned(check, [("bin/sync".into(), script.into())].into())];
        let saved = with(&command(&["bin/sync"]), "1");
        let why = |fresh: &[PlannedCheck]| excess(saved.iter(), &saved, fresh).unwrap_or_default();
        assert_eq!(why(&saved), "");
        assert!(why(&with(&command(&["bin/sync"]), "2")).contains("script that has changed"));
        assert!(why(&with(&command(&["bin/sync", "-f"]), "1")).contains("not the one that was saved"));
        assert!(why(&[]).contains("no longer ask"));
        assert_eq!(excess([].iter(), &[], &saved).unwrap(), "its check in-sync is not in it");
    }
}
