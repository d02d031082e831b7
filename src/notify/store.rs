//! Where the ledger is kept between runs: on launch templates, else on the Lease, else on this machine.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write as _;
use std::path::PathBuf;

use futures::future::join_all;

use super::about::About;
use super::ledger::{ENTRY_LENGTH, Entry, Ledger, Subject};
use crate::model::cluster::Lease;
use crate::model::digest;
use crate::model::live::Template;
use crate::model::marks::{self, Scope};
use crate::model::spec::Tags;
use crate::model::write::{TemplateWrite, Write};
use crate::ports::{Cloud, Cluster, Select};

const ENTRIES_PER_TAG: usize = (marks::TAG_VALUE_LIMIT + 1) / (ENTRY_LENGTH + 1);

/// A template can have 50 tags, and the other records need their share.
const MOST_TAGS: usize = 16;

/// What every machine that applies the file can see.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub scope: &'a Scope,
    /// `None` for a file that has nothing on AWS.
    pub cloud: Option<&'a dyn Cloud>,
    /// `None` if it is out of reach or off limits, and while this run holds the Lease.
    pub cluster: Option<&'a dyn Cluster>,
}

impl Shared<'_> {
    pub fn out_of_reach(self) -> Self {
        Self { cloud: None, cluster: None, ..self }
    }

    async fn templates(&self) -> Result<Vec<Template>, String> {
        let Some(cloud) = self.cloud else { return Ok(Vec::new()) };
        let tags = [(marks::CLUSTER, &self.scope.cluster), (marks::OWNER, &self.scope.owner)];
        let ours = Select::Tagged(tags.map(|(key, value)| (key.to_owned(), Some(value.clone()))).into());
        let mut templates = cloud.templates(&ours).await.map_err(|error| error.to_string())?;
        templates.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(templates)
    }

    async fn lease(&self) -> Result<(&dyn Cluster, Lease), String> {
        let cluster = self.cluster.ok_or("the file has no launch template, and Kubernetes is not in reach")?;
        Ok((cluster, cluster.lease(&self.scope.lease_name()).await.map_err(|error| error.to_string())?))
    }

    pub async fn read(&self) -> Result<Ledger, String> {
        match self.templates().await?.as_slice() {
            [] => Ok(Ledger::read(&self.lease().await?.1.notified)),
            templates => Ok(templates.iter().flat_map(|template| on(template).0).collect()),
        }
    }

    /// Leaves alone whatever else has been stored since it was read.
    pub async fn amend(&self, added: &Ledger, removed: &Ledger) -> Result<(), String> {
        let templates = self.templates().await?;
        let Some(cloud) = self.cloud.filter(|_| !templates.is_empty()) else {
            let (cluster, lease) = self.lease().await?;
            let notified = Ledger::read(&lease.notified).without(removed).with(added).to_string();
            // A write would look like a sign of life from its holder.
            if lease.holder.is_none() {
                let written = cluster.put_lease(&self.scope.lease_name(), &Lease { notified, ..lease }).await;
                if written.map_err(|error| error.to_string())?.is_some() {
                    return Ok(());
                }
            }
            return Err("another run has the Lease".to_owned());
        };
        let writes = amendments(self.scope, &templates, added, removed);
        let written = join_all(writes.iter().map(|write| cloud.write(write))).await;
        written.into_iter().try_for_each(|result| result.map(drop).map_err(|error| error.to_string()))
    }
}

fn is_ours(key: &str) -> bool {
    key.starts_with(marks::NOTIFIED)
}

fn on(template: &Template) -> Ledger {
    template.tags.iter().filter(|(key, _)| is_ours(key)).flat_map(|(_, value)| Ledger::read(value).0).collect()
}

/// A pool's entries go on its own template, and all others on the first.
fn amendments(scope: &Scope, templates: &[Template], added: &Ledger, removed: &Ledger) -> Vec<Write> {
    let subject = |template: &Template| Some(Subject::new(scope.pool_of(&template.tags)?.as_str(), ""));
    let subjects: Vec<Option<Subject>> = templates.iter().map(subject).collect();
    let home = |entry: &Entry| subjects.iter().position(|it| it.as_ref().is_some_and(|it| it.has(entry))).unwrap_or(0);
    let mut writes = Vec::new();
    for (place, template) in templates.iter().enumerate() {
        let new = added.0.iter().filter(|entry| home(entry) == place).cloned().collect();
        let entries = Vec::from_iter(on(template).without(removed).with(&new).0);
        let tag = |(entries, number): (&[Entry], usize)| {
            let key = if number == 1 { marks::NOTIFIED.to_owned() } else { format!("{}-{number}", marks::NOTIFIED) };
            (key, Ledger::from_iter(entries.iter().cloned()).to_string())
        };
        let mut tags: Tags = entries.chunks(ENTRIES_PER_TAG).zip(1..=MOST_TAGS).map(tag).collect();
        let spare: BTreeSet<String> =
            template.tags.keys().filter(|key| is_ours(key) && !tags.contains_key(*key)).cloned().collect();
        tags.retain(|key, value| template.tags.get(key) != Some(value));
        let untag = (!spare.is_empty()).then_some(TemplateWrite::Untag(spare));
        let tag = (!tags.is_empty()).then_some(TemplateWrite::Tag(tags));
        writes.extend(untag.into_iter().chain(tag).map(|write| Write::Template(template.name.clone(), write)));
    }
    writes
}

/// What only this machine or process can see.
pub enum Local {
    /// `None` where there is no home folder.
    Folder(Option<PathBuf>),
    Memory(RefCell<BTreeMap<String, Ledger>>),
}

impl Local {
    pub fn on_disk() -> Self {
        let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual =
            || Some(path("XDG_STATE_HOME").or_else(|| Some(path("HOME")?.join(".local/state")))?.join("poolwright"));
        Self::Folder(path("POOLWRIGHT_STATE_DIR").or_else(usual))
    }

    pub fn in_memory() -> Self {
        Self::Memory(RefCell::default())
    }

    /// The name of the ledger of one `purpose` for one file.
    pub fn name(purpose: &str, about: &About) -> String {
        let Scope { cluster, region, owner } = &about.scope;
        format!("{purpose}-{cluster}-{}", digest::of_value(&(region, owner, &about.account, &about.access.profile), 12))
    }

    pub fn read(&self, name: &str) -> Ledger {
        match self {
            Self::Folder(folder) => {
                let text = folder.as_ref().and_then(|folder| std::fs::read_to_string(folder.join(name)).ok());
                Ledger::read(&text.unwrap_or_default())
            }
            Self::Memory(ledgers) => ledgers.borrow().get(name).cloned().unwrap_or_default(),
        }
    }

    pub fn write(&self, name: &str, ledger: &Ledger) -> Result<(), String> {
        let folder = match self {
            _ if self.read(name) == *ledger => return Ok(()),
            Self::Memory(ledgers) => {
                ledgers.borrow_mut().insert(name.to_owned(), ledger.clone());
                return Ok(());
            }
            Self::Folder(folder) => folder.as_ref().ok_or("neither POOLWRIGHT_STATE_DIR nor HOME is set")?,
        };
        let path = folder.join(name);
        let write = || {
            // An empty ledger is a file too: a cache does not save a folder that is gone, and would bring back the old.
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{ledger}")?;
            file.persist(&path).map(drop).map_err(|it| it.error)
        };
        write().map_err(|cause| format!("could not write {}: {cause}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_spill_over_tags_that_fit_and_leave_none_behind() {
        let scope = Scope { cluster: "prod".into(), region: "us-west-2".into(), owner: "default".into() };
        let template = |pool: &str| Template {
            name: pool.to_owned(),
            id: None,
            latest_version: 1,
            default_version: 1,
            tags: scope.tags(&pool.into()),
        };
        let mut templates = [template("first"), template("web")];
        let entries = |pool: &str| (0..40).map(|it| Subject::new(pool, "1").entry("HOOK", &it.to_string())).collect();
        let (web, foreign): (Ledger, Ledger) = (entries("web"), entries("discovered"));
        let mut amend = |added: &Ledger, removed: &Ledger| {
            for write in amendments(&scope, &templates, added, removed) {
                let Write::Template(name, write) = write else { panic!("{write:?}") };
                let tags = &mut templates.iter_mut().find(|it| it.name == name).unwrap().tags;
                match write {
                    TemplateWrite::Tag(new) => tags.extend(new),
                    TemplateWrite::Untag(keys) => tags.retain(|key, _| !keys.contains(key)),
                    other => panic!("{other:?}"),
                }
                assert!(tags.values().all(|value| value.len() <= marks::TAG_VALUE_LIMIT));
            }
            templates.clone()
        };
        let all = web.with(&foreign);
        assert_eq!(amend(&all, &Ledger::default()).each_ref().map(on), [foreign, web]);
        assert_eq!(amend(&Ledger::default(), &all), [template("first"), template("web")]);
    }
}
