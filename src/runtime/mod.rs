//! Process-level services that do not depend on a shop: logging, HTTP serving, metrics, progress, signals and task supervision.

pub mod http_server;
pub mod logging;
pub mod metrics;
pub mod progress;
pub mod signals;
pub mod supervisor;
