//! What two accounts of the same trouble have in common, though they differ by node, pod, count or time.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::model::error_type::ErrorType;

/// What can hold a drain. The words that match are the cause.
const OBSTACLES: &str = "budget [^ /]+/[a-z0-9.-]+|more than one budget|is annotated [a-z./-]+|no controller|emptyDir\
    |fail its Job|drainRules|cannot spare pod|cannot be evicted|fit on no other node";

/// A call to the cloud or to Kubernetes, as `ports::Error` names it.
const CALL: &str = "(?:[a-z0-9]+:[A-Za-z]+|Kubernetes [a-z]+ [a-z/]+|compute[.A-Za-z]+) failed";

const CHECK: &str = r"\bcheck `?([^ `:;,]+)";

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

/// The causes in `message`: at least one. `checks` are the names of the pool's own checks, and `nodes` of all nodes.
pub fn of(error_type: ErrorType, message: &str, checks: &[String], nodes: &BTreeSet<String>) -> BTreeSet<String> {
    static PATTERNS: LazyLock<[Option<Regex>; 3]> = LazyLock::new(|| [CHECK, OBSTACLES, CALL].map(pattern));
    let [check, obstacles, call] = &*PATTERNS;
    let mut named = check.iter().flat_map(|it| it.captures_iter(message)).filter_map(|it| it.get(1));
    // Only the first counts: what follows is the check's own output, which can be anything.
    if let Some(name) = named.find(|name| checks.iter().any(|check| check == name.as_str())) {
        return [format!("check {}", name.as_str())].into();
    }
    let found = |pattern: &Option<Regex>| -> BTreeSet<String> {
        let matches = pattern.iter().flat_map(|it| it.find_iter(message));
        matches.map(|it| format!("{} {}", error_type.label(), it.as_str())).collect()
    };
    let causes = match error_type {
        // Whichever call meets an outage first is chance.
        ErrorType::NoCapacity | ErrorType::Throttled | ErrorType::Unavailable | ErrorType::OlderCommit => {
            return [error_type.label().to_owned()].into();
        }
        _ => Some(found(obstacles)).filter(|it| !it.is_empty()).unwrap_or_else(|| found(call)),
    };
    match error_type {
        _ if !causes.is_empty() => causes,
        ErrorType::BlockedDrain => [error_type.label().to_owned()].into(),
        // A mistake in the file reads the same each time, and its names and numbers are the mistake.
        ErrorType::BadConfig => [message.to_owned()].into(),
        _ => [gist(message, nodes)].into(),
    }
}

/// The words of `message` that are not a name, a number, a unit or a plural's ending.
fn gist(message: &str, nodes: &BTreeSet<String>) -> String {
    const COUNTING: [&str; 9] = ["s", "min", "h", "and", "more", "is", "are", "has", "have"];
    let words = message.split_whitespace().map(|word| word.trim_matches(|it: char| !it.is_alphanumeric()));
    let varies = |word: &str| word.contains(|it: char| it.is_numeric() || it == '/') || nodes.contains(word);
    let kept = words.filter(|word| !varies(word) && !COUNTING.contains(word)).map(|word| word.trim_end_matches('s'));
    Vec::from_iter(BTreeSet::from_iter(kept)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::error_type::ErrorType::{BlockedDrain, Denied, Other, Throttled};

    #[test]
    fn wording_varies_within_a_cause_and_causes_differ() {
        let held = |node: &str, budget: &str, pod: &str| {
            format!("gave up waiting for {node} to drain: budget shop/{budget} allows no disruption of pod shop/{pod}")
        };
        let kinds: [(ErrorType, [String; 2]); 9] = [
            (BlockedDrain, [held("ip-1", "web", "web-abcde"), held("gke-x", "web", "web-fghij") + ", and 2 more"]),
            (BlockedDrain, [held("ip-1", "db", "db-0"), held("ip-2", "db", "db-1")]),
            (
                Other,
                ["check in-sync failed on ip-1: lagging", "check `in-sync` failed: see check smoke"].map(Into::into),
            ),
            (Other, ["check smoke failed: budget a/b", "check smoke failed: ec2:Foo failed"].map(Into::into)),
            (Other, ["waited 45 s for 1 node: gke-x", "waited 2 h 5 min for 3 nodes: ip-7 and 2 more"].map(Into::into)),
            (
                Other,
                ["pod a/b would fit on no other node: cpu", "pod a/c would fit on no other node: memory"]
                    .map(Into::into),
            ),
            (Denied, ["iam:GetRole failed: session a", "iam:GetRole failed: session b"].map(Into::into)),
            (Denied, ["Kubernetes patch nodes failed: x", "Kubernetes patch nodes failed: y"].map(Into::into)),
            (Throttled, ["iam:GetRole failed: slow", "ec2:CreateTags failed: slower"].map(Into::into)),
        ];
        let (checks, nodes) = (["in-sync".to_owned(), "smoke".to_owned()], ["gke-x".to_owned()].into());
        let mut seen = BTreeSet::new();
        for (error_type, [one, other]) in kinds {
            let causes = of(error_type, &one, &checks, &nodes);
            assert_eq!(causes, of(error_type, &other, &checks, &nodes), "{one}");
            assert!(seen.insert(causes), "{one}");
        }
    }
}
