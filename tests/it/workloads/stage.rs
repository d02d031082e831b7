//! One control plane for several stories, since starting one is slow and a story mostly waits.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::kubernetes::{ControlPlane, Request};

/// Images, by what their nodes do.
pub const OLD: &str = "ami-00000000000000001";
pub const HEALTHY: &str = "ami-00000000000000002";
pub const STARTS_NO_PODS: &str = "ami-00000000000000003";
pub const GOES_NOT_READY: &str = "ami-00000000000000004";
pub const NEVER_JOINS: &str = "ami-00000000000000005";

/// A story's share of the cluster.
pub struct Stage<'a> {
    pub plane: &'a ControlPlane,
    /// Where an account reports its instances.
    pub kubelets: &'a str,
    /// Of the story's pool, namespace, user, and owner. The last gives it a Lease of its own.
    pub name: String,
    audit: &'a Mutex<Vec<Request>>,
}

impl Stage<'_> {
    /// Those of the story's user since this was last asked.
    pub fn take_requests(&self) -> Vec<Request> {
        let user = format!("system:serviceaccount:default:{}", self.name);
        let mut audit = self.audit.lock().unwrap();
        audit.extend(self.plane.take_requests());
        audit.extract_if(.., |request| request.user == user).collect()
    }
}

/// `together![one_story, another]` runs each function on a thread named after it.
macro_rules! together {
    ($($story:ident),+ $(,)?) => {
        super::stage::tell(&[$((stringify!($story), $story)),+])
    };
}
pub(super) use together;

type Telling = fn(Stage);

pub fn tell(stories: &[(&str, Telling)]) {
    let wanted = std::env::var("POOLWRIGHT_TEST_STORY").unwrap_or_default();
    let stories = Vec::from_iter(stories.iter().filter(|(title, _)| title.contains(&wanted)));
    if stories.is_empty() {
        return;
    }
    let plane = &ControlPlane::start();
    let kubelets = &plane.kubelets(json!({
        "custom_host_names": true,
        "start_no_pods": [STARTS_NO_PODS],
        "not_ready_after": {GOES_NOT_READY: 10},
        "never_join": [NEVER_JOINS],
        "detach_seconds": 10,
    }));
    let audit = &Mutex::default();
    let failed: Vec<&str> = thread::scope(|scope| {
        let threads = Vec::from_iter(stories.iter().enumerate().map(|(number, (title, story))| {
            let stage = Stage { plane, kubelets, name: format!("story-{number}"), audit };
            (*title, thread::Builder::new().name((*title).to_owned()).spawn_scoped(scope, || story(stage)).unwrap())
        }));
        threads.into_iter().filter_map(|(title, thread)| thread.join().err().map(|_| title)).collect()
    });
    assert!(failed.is_empty(), "these stories failed: {failed:#?}");
}

/// Waits until `look` finds something.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(200));
    }
}
