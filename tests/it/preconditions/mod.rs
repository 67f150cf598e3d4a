//! The preconditions of a write: each refuses what it must, and allows a repair of a correctly mapped shop.

mod console;
mod doctor;
mod expiry;
mod ledger;
mod mapping;
mod queues;
mod resume;
mod shared_holders;

use crate::support::TestEnvironment;

/// Returns `name status` for each precondition in the preview of `command`.
fn list_preconditions(env: &TestEnvironment, command: &str) -> Vec<String> {
    let document = env.run_command(&format!("{command} --dry-run --json")).parse_json();
    let checks = document["preview"]["preconditions"].as_array().unwrap_or_else(|| panic!("{document}"));
    checks.iter().map(|check| format!("{} {}", check["name"], check["status"]).replace('"', "")).collect()
}
