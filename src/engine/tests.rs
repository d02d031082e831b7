//! The engine against the simulator, from the text of a file to the last write.

mod canary;
mod drains;
mod file;
mod fleets;
mod images;
mod lease;
mod others;
mod pace;
mod races;
mod returns;
mod room;
mod seeded;
mod sequence;
mod site;
mod tolerations;
mod workloads;
