//! The engine against the simulator, from the text of a file to the last write.

mod canary;
mod drains;
mod file;
mod fleets;
mod images;
mod large;
mod lease;
mod others;
mod pace;
mod races;
mod seeded;
mod site;
