//! GitHub's REST API on loopback, with what a Gitea lacks: paging, the size limit, rate limits and a read-only token.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, Response, Uri};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub const TOKEN: &str = "token-for-the-mock";
pub const RUNNER_TOKEN: &str = "token-for-the-runner";
pub const BOT: &str = "github-actions[bot]";
pub const PULL: u64 = 7;

/// In place of a status: the connection is cut.
pub const DROPPED: u16 = 0;

type Reply = (u16, Vec<(&'static str, String)>, Value);

pub enum Entry {
    File(String),
    Link(&'static str),
    Folder,
}

#[derive(Default)]
pub struct Hub {
    /// Whose token it is. `None` for a workflow's, which cannot ask.
    pub user: Option<&'static str>,
    /// The app whose token it is, which only GraphQL tells.
    pub app: Option<&'static str>,
    pub read_only: bool,
    pub edits_forbidden: bool,
    /// Given to the next requests in place of their answers.
    pub interruptions: VecDeque<Reply>,
    /// The statuses that the next POSTs get, and whether each is carried out first.
    pub failing_posts: VecDeque<(u16, bool)>,
    /// On the pull requests.
    pub comments: Vec<Value>,
    /// The pull request that brought each commit. While it is empty, [`PULL`] has brought them all.
    pub merges: BTreeMap<String, u64>,
    /// The commits of `main`, oldest first.
    pub commits: Vec<String>,
    /// Each commit whose pull request was asked for.
    pub asked: Vec<String>,
    pub issues: Vec<Value>,
    pub issue_comments: Vec<Value>,
    /// `cluster.yaml` at each commit.
    pub files: BTreeMap<String, String>,
    /// What lies beside it at each commit. An entry's name is also the id of its blob.
    pub others: BTreeMap<String, BTreeMap<&'static str, Entry>>,
    pub merge_base: Option<String>,
    /// The newest commit of `main`.
    pub tip: Option<String>,
    pub oidc_tokens: usize,
}

pub struct Mock {
    pub url: String,
    hub: Arc<Mutex<Hub>>,
    _server: tokio::runtime::Runtime,
}

impl Mock {
    pub fn start() -> Self {
        let server = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, hub) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Hub>>::default());
        let routes = axum::Router::new().fallback(serve).with_state(Arc::clone(&hub));
        server.spawn(async { axum::serve(listener, routes).await });
        Self { url, hub, _server: server }
    }

    pub fn hub(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock().unwrap()
    }

    /// The text of each comment on the pull request.
    pub fn comments(&self) -> Vec<String> {
        self.hub().comments.iter().map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn only_comment(&self) -> String {
        let mut comments = self.comments();
        assert_eq!(comments.len(), 1, "{comments:#?}");
        comments.remove(0)
    }
}

async fn serve(
    State(hub): State<Arc<Mutex<Hub>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response<Body> {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let url = reqwest::Url::parse(&format!("http://{}{uri}", header("host"))).unwrap();
    let body = serde_json::from_str(&body).unwrap_or_default();
    let (status, headers, body) = hub.lock().unwrap().answer(method.as_str(), &url, header("authorization"), &body);
    let response =
        headers.into_iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
    if status == DROPPED {
        let cut = futures::stream::iter([Err::<String, _>(std::io::Error::other("cut"))]);
        return response.body(Body::from_stream(cut)).unwrap();
    }
    response.status(status).body(body.to_string().into()).unwrap()
}

fn ok(body: Value) -> Reply {
    (200, Vec::new(), body)
}

fn refusal(status: u16, message: &str) -> Reply {
    (status, Vec::new(), json!({ "message": message }))
}

pub fn add(list: &mut Vec<Value>, author: &str, mut note: Value) -> Value {
    let number = list.len() + 1;
    (note["id"], note["number"]) = (number.into(), number.into());
    (note["user"], note["state"]) = (json!({ "login": author }), "open".into());
    list.push(note.clone());
    note
}

fn edit(list: &mut [Value], number: &str, patch: &Value) -> Reply {
    let note = &mut list[number.parse::<usize>().unwrap() - 1];
    note.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
    ok(note.clone())
}

fn query(url: &reqwest::Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// Pages are shorter than asked for, so only the Link header tells that more follow.
fn page(url: &reqwest::Url, items: &[Value]) -> Reply {
    const SIZE: usize = 30;
    let number: usize = query(url, "page").map_or(1, |page| page.parse().unwrap());
    let next = format!("<{}?page={}>; rel=\"next\"", url.join(url.path()).unwrap(), number + 1);
    let links = Vec::from_iter((items.len() > number * SIZE).then_some(("link", next)));
    (200, links, items.iter().skip((number - 1) * SIZE).take(SIZE).cloned().collect())
}

impl Hub {
    fn answer(&mut self, method: &str, url: &reqwest::Url, authorization: &str, body: &Value) -> Reply {
        let bears = |token| authorization == format!("Bearer {token}");
        if url.path() == "/oidc" && bears(RUNNER_TOKEN) && query(url, "audience").unwrap() == "sts.amazonaws.com" {
            self.oidc_tokens += 1;
            return ok(json!({ "value": format!("oidc-token-{}", self.oidc_tokens) }));
        }
        let forbidden = refusal(403, "Resource not accessible by integration");
        if !bears(TOKEN) {
            return refusal(401, "Bad credentials");
        } else if let Some(reply) = self.interruptions.pop_front() {
            return reply;
        } else if let Some((status, carried_out)) = self.failing_posts.pop_front_if(|_| method == "POST") {
            if carried_out {
                let later = std::mem::take(&mut self.failing_posts);
                self.answer(method, url, authorization, body);
                self.failing_posts = later;
            }
            return refusal(status, "Server Error");
        } else if let Some(app) = self.app.filter(|_| url.path() == "/api/graphql") {
            return ok(json!({"data": {"viewer": {"login": app}}}));
        } else if (self.read_only && method != "GET") || (self.edits_forbidden && method == "PATCH") {
            return forbidden;
        } else if body["body"].as_str().is_some_and(|text| text.len() > 65_536) {
            return refusal(422, "Body is too long (maximum is 65536 characters)");
        } else if url.path() == "/api/v3/user" {
            return self.user.map_or(forbidden, |login| ok(json!({ "login": login })));
        }
        let path = url.path().strip_prefix("/api/v3/repos/acme/infra/").unwrap_or_default();
        self.route(method, &Vec::from_iter(path.split('/')), url, body).unwrap_or_else(|| refusal(404, "Not Found"))
    }

    fn route(&mut self, method: &str, path: &[&str], url: &reqwest::Url, body: &Value) -> Option<Reply> {
        let author = self.user.or(self.app).unwrap_or(BOT);
        Some(match (method, path) {
            ("GET", ["issues", pull, "comments"]) if self.merges.values().any(|it| it.to_string() == *pull) => {
                page(url, &Vec::from_iter(self.comments.iter().filter(|it| it["pull"] == *pull).cloned()))
            }
            ("POST", ["issues", pull, "comments"]) if self.merges.values().any(|it| it.to_string() == *pull) => {
                ok(add(&mut self.comments, author, json!({"body": body["body"], "pull": pull})))
            }
            ("GET", ["issues", "7", "comments"]) => page(url, &self.comments),
            ("POST", ["issues", "7", "comments"]) => ok(add(&mut self.comments, author, body.clone())),
            ("GET", ["issues", _, "comments"]) => page(url, &self.issue_comments),
            ("POST", ["issues", _, "comments"]) => ok(add(&mut self.issue_comments, author, body.clone())),
            ("PATCH", ["issues", "comments", id]) => edit(&mut self.comments, id, body),
            ("GET", ["issues"]) => {
                page(url, &Vec::from_iter(self.issues.iter().filter(|it| it["state"] == "open").cloned()))
            }
            ("POST", ["issues"]) => ok(add(&mut self.issues, author, body.clone())),
            ("PATCH", ["issues", number]) => edit(&mut self.issues, number, body),
            ("GET", ["commits"]) => {
                let commits = self.commits.windows(2).rev();
                ok(commits.map(|pair| json!({"sha": pair[1], "parents": [{"sha": pair[0]}]})).collect())
            }
            ("GET", ["commits", commit, "pulls"]) if !self.merges.is_empty() => {
                self.asked.push((*commit).to_owned());
                let pull = self.merges.get(*commit).into_iter();
                ok(pull.map(|pull| json!({"number": pull, "merged_at": "2026-01-01T00:00:00Z"})).collect())
            }
            ("GET", ["commits", _, "pulls"]) => {
                ok(json!([{"number": PULL, "merged_at": "2026-01-01T00:00:00Z"}, {"number": 8, "merged_at": null}]))
            }
            ("GET", ["branches", "main"]) => ok(json!({"commit": {"sha": self.tip.as_ref()?}})),
            ("GET", ["compare", _]) => ok(json!({"merge_base_commit": {"sha": self.merge_base.as_ref()?}})),
            ("GET", ["contents"] | ["contents", ""]) => {
                let commit = query(url, "ref").filter(|commit| self.files.contains_key(commit))?;
                let others = self.others.get(&commit).into_iter().flatten().map(|(name, entry)| {
                    json!({"name": name, "sha": name, "type": if let Entry::Link(_) = entry { "symlink" } else { "file" }})
                });
                ok(others.chain([json!({"name": "cluster.yaml"})]).collect())
            }
            ("GET", ["contents", "cluster.yaml"]) => {
                let content = BASE64_STANDARD.encode(self.files.get(&query(url, "ref")?)?);
                ok(json!({"encoding": "base64", "content": content + "\n"}))
            }
            ("GET", ["contents", name] | ["git", "blobs", name]) => {
                let is_asked = |commit: &&String| query(url, "ref").is_none_or(|asked| asked == **commit);
                let content = match self.others[self.others.keys().find(is_asked)?].get(name)? {
                    Entry::File(text) => text.as_str(),
                    Entry::Link(target) => target,
                    Entry::Folder => return Some(ok(json!([]))),
                };
                ok(json!({"encoding": "base64", "content": BASE64_STANDARD.encode(content)}))
            }
            _ => return None,
        })
    }
}
