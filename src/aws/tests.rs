//! The adapter as a whole: against moto, and against scripted replies for what moto cannot do.

#[cfg(unix)]
mod environment;
mod failures;
#[path = "../../tests/it/support/moto.rs"]
mod moto;
mod on_moto;
mod replies;
mod script;
mod throttling;
