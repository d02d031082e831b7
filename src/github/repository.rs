//! The job's repository: our comments and issues in it, and the history that a shallow checkout lacks.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::client::{ATTEMPTS_AT_A_FAULT, Client};
use super::{Error, ErrorKind, Result, variable};

/// In bytes, for an issue's body too.
const COMMENT_LIMIT: usize = 65_536;

/// Who a workflow's own token writes as. None of these names can be registered.
const WORKFLOW_USERS: [&str; 3] = ["github-actions[bot]", "gitea-actions", "forgejo-actions"];

const PAGE: (&str, &str) = ("per_page", "100");

/// How long to wait before checking for a failed write, which GitHub may finish after a gateway has given up.
const LISTED_WITHIN: Duration = Duration::from_secs(2);

/// The hidden first line by which a comment or an issue is found again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker(String);

impl Marker {
    pub fn new<'a>(purpose: &str, subject: impl IntoIterator<Item = &'a str>) -> Self {
        let encode = |part| percent_encoding::utf8_percent_encode(part, percent_encoding::NON_ALPHANUMERIC).to_string();
        let subject: Vec<String> = subject.into_iter().map(encode).collect();
        Self(format!("<!-- poolwright {purpose} {} -->\n", subject.join("/")))
    }

    /// How long a text under this marker may be.
    pub fn room(&self) -> usize {
        COMMENT_LIMIT.saturating_sub(self.0.len())
    }

    pub fn over(&self, text: &str) -> String {
        format!("{}{text}", self.0)
    }
}

/// A comment or an issue.
#[derive(Clone, Debug, Deserialize)]
pub struct Note {
    #[serde(default)]
    id: u64,
    /// Of an issue.
    #[serde(default)]
    pub number: u64,
    body: Option<String>,
    #[serde(default)]
    user: Value,
    pull_request: Option<Value>,
}

impl Note {
    pub fn body(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }
}

pub struct Repository {
    client: Client,
    name: String,
    authors: OnceCell<Vec<String>>,
}

impl Repository {
    pub fn from_env(token: Option<String>) -> Result<Self> {
        let name = variable("GITHUB_REPOSITORY").ok_or_else(|| Error::new("GITHUB_REPOSITORY is not set"))?;
        let api = variable("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".to_owned());
        Ok(Self { client: Client::new(&api, token)?, name, authors: OnceCell::new() })
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        self.client.url(format!("repos/{}/{path}", self.name).trim_end_matches('/'), query)
    }

    /// The logins that our token may write as.
    async fn authors(&self) -> Result<Vec<String>> {
        match self.client.get(self.client.url("user", &[])).await {
            Ok(user) => {
                if let Some(login) = user["login"].as_str() {
                    return Ok(vec![login.to_owned()]);
                }
            }
            Err(error) if error.is_refusal() || error.kind == ErrorKind::Unauthorized => {}
            Err(error) => return Err(error),
        }
        Ok(self.app().await?.map_or_else(|| WORKFLOW_USERS.map(str::to_owned).into(), |app| vec![app]))
    }

    /// An app's token cannot ask REST who it is, but it can ask GraphQL.
    async fn app(&self) -> Result<Option<String>> {
        let Some(url) = variable("GITHUB_GRAPHQL_URL").and_then(|url| self.client.own(&url)) else { return Ok(None) };
        let reply = match self.client.write(Method::POST, url, &json!({"query": "{viewer{login}}"})).await {
            // Treating this as "not an app" would make us miss our own comment and post a duplicate.
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::RateLimited) => return Err(error),
            reply => reply.unwrap_or_default(),
        };
        let login = reply.pointer("/data/viewer/login").and_then(Value::as_str);
        Ok(login.map(|login| format!("{}[bot]", login.trim_end_matches("[bot]"))))
    }

    /// Our comments or issues that start with `opening`. Anybody can paste our marker, so the author has to match too.
    async fn ours(&self, list: Url, opening: &str) -> Result<Vec<Note>> {
        let mut notes: Vec<Note> = self.client.list(list).await?;
        notes.retain(|note| note.pull_request.is_none() && note.body().starts_with(opening.trim_end()));
        if !notes.is_empty() {
            let authors = self.authors.get_or_try_init(|| self.authors()).await?;
            notes.retain(|note| authors.iter().any(|login| note.user["login"] == **login));
        }
        Ok(notes)
    }

    /// Creates a comment or an issue, and returns an issue's number. Retries only if the write did not succeed.
    async fn create(&self, path: &str, request: &Value) -> Result<u64> {
        let mut attempt = 1;
        loop {
            let fault = match self.client.create(&self.url(path, &[]), request).await {
                Err(error) if error.kind == ErrorKind::Unavailable => error,
                made => return Ok(made?["number"].as_u64().unwrap_or_default()),
            };
            tokio::time::sleep(LISTED_WITHIN).await;
            let body = request["body"].as_str().unwrap_or_default();
            match self.ours(self.url(path, &[PAGE]), body).await.as_deref() {
                Ok([.., made]) => return Ok(made.number),
                Ok([]) if attempt < ATTEMPTS_AT_A_FAULT => attempt += 1,
                _ => return Err(fault),
            }
        }
    }

    /// Our newest comment with this marker, which is the one that took over if an older one could not be edited.
    pub async fn comment(&self, pull: u64, marker: &Marker) -> Result<Option<Note>> {
        let list = self.url(&format!("issues/{pull}/comments"), &[PAGE]);
        Ok(self.ours(list, &marker.0).await?.into_iter().max_by_key(|note| note.id))
    }

    /// Rewrites `existing`, or makes a new comment if there is none or it cannot be edited.
    pub async fn put_comment(&self, pull: u64, existing: Option<&Note>, body: &str) -> Result<()> {
        let request = json!({ "body": body });
        if let Some(note) = existing {
            if note.body().trim_end() == body.trim_end() {
                return Ok(());
            }
            let url = self.url(&format!("issues/comments/{}", note.id), &[]);
            match self.client.write(Method::PATCH, url, &request).await {
                Err(error) if error.is_refusal() => {}
                edited => return edited.map(drop),
            }
        }
        self.create(&format!("issues/{pull}/comments"), &request).await.map(drop)
    }

    /// Our open issues with this marker, oldest first.
    pub async fn issues(&self, marker: &Marker) -> Result<Vec<Note>> {
        let mut issues = self.ours(self.url("issues", &[("state", "open"), PAGE]), &marker.0).await?;
        issues.sort_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// Gives the new issue's number.
    pub async fn open_issue(&self, title: &str, body: &str) -> Result<u64> {
        self.create("issues", &json!({"title": title, "body": body})).await
    }

    pub async fn edit_issue(&self, issue: &Note, body: &str) -> Result<()> {
        self.patch_issue(issue, json!({ "body": body })).await
    }

    /// The issue keeps its text, as the record of what had drifted.
    pub async fn close_issue(&self, issue: &Note, why: &str) -> Result<()> {
        self.patch_issue(issue, json!({"state": "closed", "state_reason": "completed"})).await?;
        self.put_comment(issue.number, None, why).await
    }

    async fn patch_issue(&self, issue: &Note, request: Value) -> Result<()> {
        self.client.write(Method::PATCH, self.url(&format!("issues/{}", issue.number), &[]), &request).await.map(drop)
    }

    /// The pull request whose merge brought `commit`.
    pub async fn merged_pull(&self, commit: &str) -> Result<Option<u64>> {
        let pulls = match found(self.client.list(self.url(&format!("commits/{commit}/pulls"), &[PAGE])).await)? {
            Some(pulls) => pulls,
            // Gitea's endpoint returns a single pull request.
            None => Vec::from_iter(found(self.client.get(self.url(&format!("commits/{commit}/pull"), &[])).await)?),
        };
        let merged = pulls.iter().filter(|pull: &&Value| pull["merged_at"].is_string() || pull["merged"] == true);
        Ok(merged.max_by_key(|pull| pull["merge_commit_sha"] == commit).and_then(|pull| pull["number"].as_u64()))
    }

    /// `head` and the commits before it on its branch, as far as one page lists them.
    pub async fn first_parents(&self, head: &str) -> Result<Vec<String>> {
        let page = self.client.get(self.url("commits", &[("sha", head), PAGE])).await?;
        let commits = page.as_array().map(Vec::as_slice).unwrap_or_default();
        let parent = |id: &String| {
            let commit = commits.iter().find(|commit| commit["sha"] == *id)?;
            Some(commit.pointer("/parents/0/sha")?.as_str()?.to_owned())
        };
        Ok(std::iter::successors(Some(head.to_owned()), parent).take(commits.len() + 1).collect())
    }

    pub async fn default_branch(&self) -> Result<String> {
        self.text(self.url("", &[]), "/default_branch").await
    }

    /// The newest commit of `branch`.
    pub async fn tip(&self, branch: &str) -> Result<String> {
        let commit = &self.client.get(self.url(&format!("branches/{branch}"), &[])).await?["commit"];
        // Gitea calls it `id`.
        let id = commit["sha"].as_str().or(commit["id"].as_str());
        id.map(str::to_owned).ok_or_else(|| Error::new(format!("branch {branch} came without its commit")))
    }

    pub async fn merge_base(&self, base: &str, head: &str) -> Result<String> {
        self.text(self.url(&format!("compare/{base}...{head}"), &[("per_page", "1")]), "/merge_base_commit/sha").await
    }

    /// The files of `base` that `head` has changed, moved or deleted, as far as the API lists them.
    pub async fn changed_files(&self, base: &str, head: &str) -> Result<Vec<String>> {
        let comparison = self.client.get(self.url(&format!("compare/{base}...{head}"), &[])).await?;
        // Gitea lists them by commit.
        let commits = comparison["commits"].as_array().into_iter().flatten();
        let files = commits.chain([&comparison]).filter_map(|it| it["files"].as_array()).flatten();
        let names = files
            .filter(|file| file["status"] != "added")
            .filter_map(|file| file["previous_filename"].as_str().or(file["filename"].as_str()));
        Ok(names.map(str::to_owned).collect())
    }

    /// A file at a commit; `None` if the commit is there and the file is not.
    pub async fn file_at(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let at = |path: &str| self.client.get(self.url(&format!("contents/{path}"), &[("ref", commit)]));
        let Some(mut file) = found(at(path).await)? else {
            // A missing commit and a token that may not read give 404 as well.
            return at("").await.map(|_| None);
        };
        // A folder comes as a list.
        if file.is_array() || file["type"] == "submodule" {
            return Ok(None);
        }
        // Past 1 MB a file comes without its content.
        if let Some(blob) = file["sha"].as_str().filter(|_| file["encoding"] == "none") {
            file = self.client.get(self.url(&format!("git/blobs/{blob}"), &[])).await?;
        }
        content(&file).map(Some).ok_or_else(|| Error::new(format!("{path} is not a file at {commit}")))
    }

    /// Where the symbolic link at `path` points at a commit; `None` for anything else.
    ///
    /// Asked for the link itself, GitHub answers with the file that it points to. So this reads its folder.
    pub async fn link_at(&self, commit: &str, path: &str) -> Result<Option<String>> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let listing = found(self.client.get(self.url(&format!("contents/{folder}"), &[("ref", commit)])).await)?;
        let mut entries = listing.iter().filter_map(Value::as_array).flatten();
        let link = entries.find(|entry| entry["name"] == name && entry["type"] == "symlink");
        let Some(blob) = link.and_then(|link| link["sha"].as_str()) else { return Ok(None) };
        let target = content(&self.client.get(self.url(&format!("git/blobs/{blob}"), &[])).await?);
        let target = target.ok_or_else(|| Error::new(format!("the link {path} has no target at {commit}")))?;
        Ok(Some(String::from_utf8_lossy(&target).into_owned()))
    }

    async fn text(&self, url: Url, pointer: &str) -> Result<String> {
        let missing = Error::new(format!("GET {} gave no {pointer}", url.path()));
        self.client.get(url).await?.pointer(pointer).and_then(Value::as_str).map(str::to_owned).ok_or(missing)
    }
}

fn content(file: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(file["content"].as_str()?.replace('\n', "")).ok()
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
