mod controllers;
mod conversions;
#[path = "../../tests/it/support/kubernetes.rs"]
mod kubernetes;
mod real;
mod scheduler;
mod scheduling;
mod scripted;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::config::Surroundings;
use super::hosts::Own;
use super::{Eks, Kube, Settings};
use crate::ports::{Result, Tokens};

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// With nothing from this process's environment.
async fn connect(settings: &Settings) -> Result<Kube> {
    Kube::connect_from(settings, &Surroundings::default(), Own::default()).await
}

fn from_file(kubeconfig: impl Into<PathBuf>) -> Settings {
    Settings { kubeconfig: Some(kubeconfig.into()), ..Settings::default() }
}

/// An EKS cluster whose tokens are these in turn, and then the last one again.
fn eks(endpoint: &str, authority: &str, tokens: &[(&str, u64)]) -> Settings {
    let tokens = tokens.iter().map(|(token, seconds)| (token.to_string(), Duration::from_secs(*seconds))).collect();
    let token = Arc::new(Minted(tokens, AtomicUsize::new(0)));
    let eks = Eks { endpoint: endpoint.to_owned(), certificate_authority: authority.to_owned(), token };
    Settings { eks: Some(eks), ..Settings::default() }
}

struct Minted(Vec<(String, Duration)>, AtomicUsize);

#[async_trait]
impl Tokens for Minted {
    async fn token(&self) -> Result<(String, Duration)> {
        Ok(self.0[self.1.fetch_add(1, Ordering::SeqCst).min(self.0.len() - 1)].clone())
    }
}

async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.unwrap_or_else(|_| panic!("never: {what}"));
}
