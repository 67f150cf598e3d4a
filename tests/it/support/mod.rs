//! Private servers, and ways to set up and inspect a shop that share no code with the product.

pub mod api;
pub mod broker;
pub mod certificates;
pub mod environment;
pub mod http;
pub mod invariant_checker;
pub mod native;
pub mod pgbouncer;
pub mod proxy;
pub mod pty;
pub mod replication;
pub mod servers;
pub mod simulator;
pub mod sql;
pub mod tutorial;

use std::time::{Duration, Instant};

pub use environment::{CommandOutput, TestEnvironment};
pub use sql::Engine;

/// The timeout of every wait. It is long because it only bounds a failing test.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `attempt` until it returns a value. Panics with `description` after `TEST_TIMEOUT`.
#[track_caller]
pub fn wait_until<T>(description: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started_at = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started_at.elapsed() < TEST_TIMEOUT, "timed out waiting for: {description}");
        std::thread::sleep(Duration::from_millis(40));
    }
}

/// Generates one test for each SQL engine from each function that takes an `Engine`.
#[macro_export]
macro_rules! on_each_engine {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use $crate::support::Engine;
            #[test]
            fn mariadb() {
                super::$scenario(Engine::MariaDb);
            }
            #[test]
            fn postgres() {
                super::$scenario(Engine::Postgres);
            }
            #[test]
            fn sqlite() {
                super::$scenario(Engine::Sqlite);
            }
        }
    )*};
}
