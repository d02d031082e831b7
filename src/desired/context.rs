//! What every part of a pool is built from.

use super::cluster::Cluster;
use super::lookups;
use crate::config::file::File;
use crate::config::lock::Lock;
use crate::model::facts::Facts;
use crate::model::live::Live;
use crate::model::marks::Scope;

/// What every pool is built from, besides its own settings.
pub struct Context<'a> {
    pub file: &'a File,
    pub lock: &'a Lock,
    pub scope: Scope,
    pub facts: &'a Facts,
    pub live: &'a Live,
    pub cluster: Cluster<'a>,
    pub subnets: lookups::Subnets<'a>,
}
