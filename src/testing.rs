//! What only tests use: fuzzers, the contract of the cloud ports, and trials in the simulator.

pub mod contract;
pub mod fuzz;
pub mod trial;
