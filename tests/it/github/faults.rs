//! A GitHub that fails in passing: no comment or issue is lost, and none is made twice.

use serde_json::json;

use super::mock::DROPPED;
use super::{Repo, assert_has, max_size};
use crate::support::configs::GROUP;

#[test]
fn a_comment_and_an_issue_are_made_once_whether_the_request_or_its_reply_is_lost() {
    let repo = Repo::applied(&max_size(5));
    repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 8}));
    repo.github.hub().failing_posts.push_back((502, true));
    repo.run("schedule", &json!({}), &[], 0).log.prints("Opened issue 1.");
    assert_eq!(repo.github.hub().issues.len(), 1);

    let event = repo.propose(&max_size(6));
    repo.github.hub().failing_posts.extend([(503, false), (DROPPED, true)]);
    let log = repo.run("pull_request", &event, &[], 0).log;
    assert!(!log.stdout.contains("could not"), "{log}");
    assert_has(&repo.github.only_comment(), &["→ `6`"]);
}

#[test]
fn an_apps_comment_is_found_behind_an_empty_page_and_is_not_doubled_while_graphql_is_down() {
    let repo = Repo::applied(&max_size(5));
    repo.github.hub().app = Some("deployer[bot]");
    let graphql = format!("{}/api/graphql", repo.github.url);
    let variables = [("GITHUB_GRAPHQL_URL", graphql.as_str())];
    repo.run("pull_request", &repo.propose(&max_size(6)), &variables, 0);

    let event = repo.propose(&max_size(7));
    repo.github.hub().failing_posts.extend([(502, false); 3]);
    repo.run("pull_request", &event, &variables, 0).log.prints("POST /api/graphql failed: HTTP 502");
    assert_has(&repo.github.only_comment(), &["→ `6`"]);

    let empty = (200, vec![("link", "<?page=1>; rel=\"next\"".to_owned())], json!([]));
    repo.github.hub().interruptions.extend([(DROPPED, Vec::new(), json!({})), empty]);
    repo.run("pull_request", &event, &variables, 0);
    assert_has(&repo.github.only_comment(), &["→ `7`"]);
}

#[test]
fn an_expired_token_is_not_taken_for_a_missing_permission() {
    let repo = Repo::applied(&max_size(5));
    let event = repo.propose(&max_size(6));
    repo.github.hub().failing_posts.push_back((401, false));
    let log = repo.run("pull_request", &event, &[], 0).log.prints("github-token has expired");
    assert!(!log.stdout.contains("permissions:"), "{log}");
}
