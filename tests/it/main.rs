//! The only integration-test binary, so that the AWS SDK is linked once.

mod access;
mod action;
mod addon;
mod agreement;
mod apply;
mod boot;
mod config;
mod control_plane;
mod drift;
mod export;
mod fixture;
mod fleets;
mod github;
mod guards;
mod images;
mod import;
mod layering;
mod permissions;
mod plan;
mod recovery;
mod rehearse;
mod roll;
mod rollout;
mod stale_nodes;
mod support;
mod watch;
