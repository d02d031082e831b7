//! The engine against the simulator, from the text of a file to the last write.

mod autoscaler;
mod canary;
mod drains;
mod error_types;
mod file;
mod first_nodes;
mod fleets;
mod images;
mod lease;
mod others;
mod pace;
mod races;
mod returns;
mod room;
mod safeguards;
mod seeded;
mod sequence;
mod site;
mod sizes;
mod stops;
mod tolerations;
mod workloads;
