//! The adapter as a whole: against moto, and against scripted replies for what moto cannot do.

#[cfg(unix)]
mod acceptance;
mod alarms;
#[cfg(unix)]
mod contract;
#[cfg(unix)]
mod environment;
mod failures;
#[path = "../../tests/it/support/moto.rs"]
mod moto;
mod on_moto;
mod replies;
mod script;
#[cfg(unix)]
#[path = "../../tests/it/support/suite.rs"]
mod suite;
mod throttling;
