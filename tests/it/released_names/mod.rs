//! Snapshots of the names that users, scripts and stored data depend on.
//!
//! Many of these names derive from Rust identifiers, so a rename can change them without a compile error.
//! A line that is added to a snapshot is a new name. A line that is removed is a breaking change.

mod attached;
mod command_line;
mod config;
mod enums;
mod native;
mod schema;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::environment::read_example_config;
use crate::support::sql::TestDatabase;
use crate::support::{Engine, TestEnvironment};

/// Sorted, deduplicated names under headings. `render` returns the text of a snapshot.
#[derive(Default)]
struct NameCatalog {
    sections: BTreeMap<String, BTreeSet<String>>,
}

impl NameCatalog {
    fn add_names<T: Into<String>>(&mut self, heading: &str, names: impl IntoIterator<Item = T>) {
        self.sections.entry(heading.into()).or_default().extend(names.into_iter().map(Into::into));
    }

    /// Adds the path of each key in `document`, such as `.campaigns[].id`.
    fn add_key_paths(&mut self, heading: &str, document: &Value) {
        let mut paths = Vec::new();
        collect_key_paths(document, "", &mut paths);
        self.add_names(heading, paths);
    }

    /// Runs `arguments` with `--json`, adds the key paths of the output under `heading`, and returns the output.
    #[track_caller]
    fn add_command_output(&mut self, heading: &str, env: &TestEnvironment, arguments: &str, exit_code: i32) -> Value {
        let document = env.run_command(&format!("{arguments} --json")).assert_exit_code(exit_code).parse_json();
        self.add_key_paths(heading, &document);
        document
    }

    /// Adds the distinct values of `column`, which is written as `table.column`.
    fn add_column_values(&mut self, database: &TestDatabase, column: &str) {
        let (table, _) = column.split_once('.').unwrap();
        self.add_names(&format!("values of {column}"), database.query_column(&format!("SELECT {column} FROM {table}")));
    }

    /// Adds the key paths of the JSON documents in `column`, which is written as `table.column`.
    fn add_column_key_paths(&mut self, database: &TestDatabase, column: &str) {
        let (table, _) = column.split_once('.').unwrap();
        for body in database.query_column(&format!("SELECT {column} FROM {table}")) {
            self.add_key_paths(&format!("keys of {column}"), &serde_json::from_str(&body).unwrap());
        }
    }

    /// Adds the name and type of each Redis key that flashops created.
    fn add_redis_keys(&mut self, env: &TestEnvironment) {
        for key in env.query_redis::<Vec<String>>("KEYS flashops:*") {
            let key_type: String = env.query_redis(&format!("TYPE {key}"));
            self.add_names("Redis keys", [format!("{key} {key_type}")]);
        }
    }

    /// Adds the key paths of a log event under the name of the event.
    fn add_log_event(&mut self, command: &str, event: &Value) {
        self.add_key_paths(&format!("{command} event {}", event["event"].as_str().unwrap()), event);
    }

    /// Adds each series of a Prometheus page as its metric name and label names.
    fn add_metrics(&mut self, heading: &str, page: &str) {
        for line in page.lines().filter(|line| !line.starts_with('#')) {
            let (series, _value) = line.rsplit_once(' ').unwrap();
            let text_outside_quotes: String = series.split('"').step_by(2).collect();
            self.add_names(heading, [text_outside_quotes.replace('=', "")]);
        }
    }

    fn render(&self) -> String {
        let render_section = |(heading, names): (&String, &BTreeSet<String>)| {
            format!("{heading}\n{}", names.iter().map(|name| format!("  {name}\n")).collect::<String>())
        };
        self.sections.iter().map(render_section).collect()
    }
}

fn collect_key_paths(value: &Value, prefix: &str, paths: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                let path = format!("{prefix}.{key}");
                collect_key_paths(field, &path, paths);
                paths.push(path);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| collect_key_paths(item, &format!("{prefix}[]"), paths)),
        _ => {}
    }
}

/// Returns the string at `key` in each element of the array `items`.
fn list_field_values<'a>(items: &'a Value, key: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// Creates an environment for commands that do not depend on the contents of the stores.
fn create_empty_environment() -> TestEnvironment {
    TestEnvironment::new(Engine::Sqlite, &read_example_config("a-set-and-stream"))
}

fn open_state_store(env: &TestEnvironment) -> TestDatabase {
    TestDatabase::connect(Engine::Sqlite, "state", format!("sqlite://{}", env.resolve_path("state.db").display()))
}
