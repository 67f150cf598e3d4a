//! Private servers, and a shop to run on them, for the demo, the tests and the benchmarks.

mod attached;
mod example_metrics;
pub mod example_shop;
pub mod local_server;
mod native;
pub mod session;
mod simulation;
