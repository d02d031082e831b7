//! The adapter as a whole: against moto, and against scripted replies for what moto cannot do.

mod failures;
mod on_moto;
mod replies;
mod script;
