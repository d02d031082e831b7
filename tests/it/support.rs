//! What the end-to-end tests stand on.

pub mod cluster;
pub mod configs;
pub mod gce;
pub mod gitea;
pub mod kubernetes;
pub mod moto;
pub mod prometheus;
pub mod proxy;
pub mod site;
pub mod state;
pub mod suite;
pub mod webhook;
pub mod workspace;
