//! `/healthz`, `/readyz` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::time::Instant;

use super::telemetry::Telemetry;
use crate::session::error::{Error, Result};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves on the loops' own thread, so that a probe also goes unanswered when that is blocked.
pub async fn start(address: SocketAddr, telemetry: Arc<Telemetry>) -> Result<()> {
    let failed =
        |cause| Error::with_hint(format!("could not listen on {address}: {cause}"), "choose another with --listen");
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!("listening on {}", listener.local_addr().map_err(failed)?);
    let routes =
        Router::new().route("/healthz", get(healthz)).route("/readyz", get(readyz)).route("/metrics", get(metrics));
    tokio::spawn(axum::serve(listener, routes.with_state(telemetry)).into_future());
    Ok(())
}

async fn healthz(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, &'static str) {
    verdict(telemetry.health.stuck(Instant::now()))
}

async fn readyz(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, &'static str) {
    verdict(telemetry.health.unready(Instant::now()))
}

fn verdict(problem: Option<&'static str>) -> (StatusCode, &'static str) {
    problem.map_or((StatusCode::OK, "ok"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn metrics(State(telemetry): State<Arc<Telemetry>>) -> Response {
    match telemetry.metrics.text() {
        Ok(text) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
