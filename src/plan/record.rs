//! The commit and the digests that are recorded with a change, and what they tell a later run.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::Inputs;
use super::step::{Pool, Step};
use crate::model::desired::DesiredPool;
use crate::model::digest;
use crate::model::live::{Group, Live};
use crate::model::marks::{self, Scope};
use crate::model::plan::{Change, Commit, Kind, Origin, Phase};
use crate::model::spec::{GroupTag, GroupTags, Tags};
use crate::model::work::Records;
use crate::model::write::{GroupWrite, TemplateWrite, Write};

const DIGITS: usize = 12;

/// Stands in for the digest of a section that is only partly applied.
pub const UNFINISHED: &str = "unfinished";

/// Each part of a pool has its own digest, so a new label in git does not hide a role edited by hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Identity,
    Template,
    Group,
    WarmPool,
}

impl Section {
    /// In stored order.
    const ALL: [Self; 4] = [Self::Identity, Self::Template, Self::Group, Self::WarmPool];

    /// The section that a change which waits leaves unfinished. Nodes leave none: they carry their own fingerprints.
    fn left_open_by(change: &Change) -> Option<Self> {
        if change.pending.is_none() || change.origin == Origin::Edited {
            return None;
        }
        Some(match change.kind {
            Kind::Role | Kind::InstanceProfile | Kind::AccessEntry => Self::Identity,
            Kind::LaunchTemplate => Self::Template,
            Kind::AutoScalingGroup if change.phase == Phase::Rollout => Self::Template,
            Kind::AutoScalingGroup => Self::Group,
            Kind::WarmPool => Self::WarmPool,
            _ => return None,
        })
    }

    fn digest(self, pool: &DesiredPool) -> String {
        match self {
            Self::Identity => digest::of_value(&(&pool.names.role, &pool.role, &pool.access_entry), DIGITS),
            Self::Template => digest::of_value(&(&pool.template, &pool.stamp), DIGITS),
            Self::Group => digest::of_value(&(&pool.names.group, &pool.group, &pool.tags, &pool.hooks), DIGITS),
            Self::WarmPool => digest::of_value(&pool.warm_pool, DIGITS),
        }
    }
}

/// The digest of each [`Section`] of a pool. Nearly every step asks for one, so each is made once.
#[derive(Default)]
pub struct Digests([OnceCell<String>; Section::ALL.len()]);

fn digest_of<'a>(pool: &'a Pool<'_>, section: Section) -> &'a str {
    pool.digests.0[section as usize].get_or_init(|| section.digest(pool.desired))
}

/// Who is behind a difference in `section`.
pub fn origin(pool: &Pool<'_>, section: Section) -> Origin {
    let edited = match pool.live.templates.get(&pool.desired.names.template) {
        Some(template) => {
            let recorded = template.tags.get(marks::SPEC).and_then(|record| record.split('.').nth(section as usize));
            recorded == Some(digest_of(pool, section))
        }
        // No run leaves a group of ours without its template.
        None => pool.group.is_some_and(|group| group.tag(marks::POOL).is_some()),
    };
    if edited { Origin::Edited } else { Origin::Unapplied }
}

pub fn for_pool(pool: &Pool<'_>, steps: &[Step]) -> Records {
    let template = &pool.desired.names.template;
    let open = |section| steps.iter().any(|step| Section::left_open_by(&step.change) == Some(section));
    let digest = |section: Section| if open(section) { UNFINISHED } else { digest_of(pool, section) };
    let spec = Section::ALL.map(digest).join(".");
    let recorded = pool.live.templates.get(template).and_then(|template| template.tags.get(marks::SPEC));
    let after = (recorded != Some(&spec))
        .then(|| Write::Template(template.clone(), TemplateWrite::Tag(Tags::from([(marks::SPEC.to_owned(), spec)]))));
    let before = pool.group.and_then(|group| commit_write(group, pool.inputs.commit));
    Records { before: before.into_iter().collect(), after: after.into_iter().collect() }
}

/// A deleted pool takes its tags with it, so the commit goes on a group that stays.
pub fn for_removal(inputs: Inputs<'_>) -> Records {
    let staying = inputs.pools.iter().filter_map(|pool| inputs.live.groups.get(&pool.names.group));
    let mut ours = staying.filter(|group| inputs.scope.pool_of(&group.plain_tags()).is_some());
    let before = ours.next().and_then(|group| commit_write(group, inputs.commit));
    Records { before: before.into_iter().collect(), after: Vec::new() }
}

pub fn commit_tag(commit: &Commit) -> (String, GroupTag) {
    (marks::COMMIT.to_owned(), GroupTag::group_only(format!("{}@{}", commit.id, commit.time)))
}

fn commit_write(group: &Group, commit: Option<&Commit>) -> Option<Write> {
    let (key, tag) = commit_tag(commit?);
    (group.tag(&key) != Some(&tag.value))
        .then(|| Write::Group(group.name.clone(), GroupWrite::PutTags(GroupTags::from([(key, tag)]))))
}

/// The id and time of each commit recorded on a group of ours.
pub fn commits(scope: &Scope, live: &Live) -> BTreeSet<(String, i64)> {
    live.groups
        .values()
        .filter(|group| scope.pool_of(&group.plain_tags()).is_some())
        .filter_map(|group| {
            let (id, time) = group.tag(marks::COMMIT)?.split_once('@')?;
            Some((id.to_owned(), time.parse().ok()?))
        })
        .collect()
}
