//! Rollouts judged by what becomes of the workloads, as an observer of a real control plane's pods sees it.
//!
//! Each test tells several stories at once in one cluster. `POOLWRIGHT_TEST_STORY=soak` picks stories by name.

mod approval;
mod checks;
mod cloud;
mod drains;
mod going_back;
mod health;
mod manifests;
mod pods;
mod stage;
mod story;
mod volumes;
