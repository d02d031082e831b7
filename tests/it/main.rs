//! The only integration-test binary, so that the AWS SDK is linked once.

mod access;
mod apply;
mod boot;
mod config;
mod control_plane;
mod drift;
mod fixture;
mod github;
mod guards;
mod layering;
mod plan;
mod recovery;
mod rehearse;
mod roll;
mod rollout;
mod stale_nodes;
mod support;
