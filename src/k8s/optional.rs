//! Reads that a rollout can do without, and that RBAC may therefore forbid.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::api::{GetParams, ListParams};
use kube::core::Request;
use kube::{Client, ResourceExt as _};
use tokio::time::Instant;

use super::connection::{Connection, Object};
use super::failure::found;
use crate::ports::{ErrorKind, Result};

/// How long a 403 is cached. Caching keeps drains from filling the audit log; expiry lets a widened role be noticed.
const REMEMBERED: Duration = Duration::from_secs(300);

/// Each method gives `None` for a read that is forbidden.
pub struct Optional {
    pub connection: Arc<Connection>,
    /// When each call was forbidden, by verb and path: a role may hold in some namespaces only.
    forbidden: Mutex<BTreeMap<String, Instant>>,
}

impl Optional {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection, forbidden: Mutex::default() }
    }

    /// What `keep` makes of the objects in one namespace, or with `None` in the cluster.
    pub async fn list<K: Object, T>(
        &self,
        namespace: Option<&str>,
        keep: impl Fn(K) -> Option<T>,
    ) -> Result<Option<Vec<T>>> {
        let call = format!("list {}", K::url_path(&(), namespace));
        self.unless_forbidden(call, self.connection.select(namespace, ListParams::default(), keep)).await
    }

    /// The objects in `names` that exist. With more than `most_gets` names, one list replaces the single reads.
    pub async fn named<K: Object, T>(
        &self,
        namespace: Option<&str>,
        names: &BTreeSet<&str>,
        most_gets: usize,
        convert: fn(K) -> T,
    ) -> Result<Option<BTreeMap<String, T>>> {
        if names.len() > most_gets {
            let keep = |it: K| names.contains(it.name_any().as_str()).then(|| (it.name_any(), convert(it)));
            return Ok(self.list(namespace, keep).await?.map(BTreeMap::from_iter));
        }
        let path = K::url_path(&(), namespace);
        let mut objects = BTreeMap::new();
        for name in names {
            let Some(object) = self.unless_forbidden(format!("get {path}"), self.get(&path, name)).await? else {
                return Ok(None);
            };
            objects.extend(object.map(|object| ((*name).to_owned(), convert(object))));
        }
        Ok(Some(objects))
    }

    async fn get<K: Object>(&self, path: &str, name: &str) -> Result<Option<K>> {
        // A pod can name a claim or an owner by an invalid name, which would change the request's path.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
        if matches!(name, "" | "." | "..") || !name.bytes().all(is_plain) {
            return Ok(None);
        }
        let request = |client: Client| async move {
            client
                .request(Request::new(path).get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?)
                .await
        };
        found(self.connection.retrying(request).await).map_err(|it| it.during(&format!("get {}", K::plural(&()))))
    }

    async fn unless_forbidden<T>(&self, call: String, read: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        if self.forbidden().get(&call).is_some_and(|since| since.elapsed() < REMEMBERED) {
            return Ok(None);
        }
        match read.await {
            Err(error) if error.kind == ErrorKind::Denied => {
                tracing::debug!("{error}");
                self.forbidden().insert(call, Instant::now());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn forbidden(&self) -> MutexGuard<'_, BTreeMap<String, Instant>> {
        self.forbidden.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
