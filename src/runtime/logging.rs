//! Structured logging on top of `tracing`. Each event is one line of JSON: `time`, `event`, then the event's fields.
//!
//! Events are discarded until [`init_logging`] selects an output. `RUST_LOG` sets the level; the default is `info`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use serde_json::{Map, Value, json};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::domain::Timestamp;
use crate::error::Result;
use crate::i18n;

/// The only `tracing` target that is logged. Drivers are excluded, since their events can contain credentials.
const TARGET: &str = "flashops";
/// The path of the console's log, relative to the user's data directory.
const LOG_FILE: &str = "flashops/console.log";
/// Minimum time between two errors with the same message. An outage fails every iteration of every loop.
const ERROR_REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// The destination of log lines.
#[derive(Clone, Copy)]
pub enum LogOutput {
    Stdout,
    Stderr,
    /// [`LOG_FILE`], which the first event creates.
    File,
}

impl LogOutput {
    fn write_line(self, line: &str) -> io::Result<()> {
        match self {
            Self::Stdout => writeln!(io::stdout().lock(), "{}", escape_json_line(line)),
            Self::Stderr => writeln!(io::stderr(), "{}", i18n::escape_control_characters(line)),
            Self::File => {
                let path = dirs::data_dir().ok_or(io::ErrorKind::NotFound)?.join(LOG_FILE);
                if let Some(directory) = path.parent() {
                    fs::create_dir_all(directory)?;
                }
                // A single append, so that the lines of concurrent consoles do not interleave.
                let line = format!("{}\n", escape_json_line(line));
                OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())
            }
        }
    }
}

/// Escapes the control characters that JSON allows unescaped but that a terminal interprets.
pub fn escape_json_line(line: &str) -> String {
    i18n::replace_control_characters(line, |character: char| format!("\\u{:04x}", character as u32)).into()
}

/// Passes each `tracing` event to a function, as one line of JSON.
struct JsonLineLayer<W>(W);

impl<S: Subscriber, W: Fn(&str) + 'static> Layer<S> for JsonLineLayer<W> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Map::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            fields.insert(field.name().into(), format!("{value:?}").into());
        });
        match fields.get("document").and_then(Value::as_str) {
            Some(line) => (self.0)(line),
            // An event from a plain `tracing` macro is named after its level.
            None => {
                (self.0)(&build_event(&event.metadata().level().as_str().to_lowercase(), fields.into()).to_string())
            }
        }
    }
}

/// Returns the level that `directives`, in `RUST_LOG` syntax, give to flashops, or `INFO` if they give none.
fn parse_level(directives: &str) -> LevelFilter {
    let targets = match directives.parse::<Targets>() {
        Ok(targets) if !directives.is_empty() => targets,
        _ => return LevelFilter::INFO,
    };
    let own_level = targets.iter().find(|(target, _)| *target == TARGET).map(|(_, level)| level);
    own_level.or(targets.default_level()).unwrap_or(LevelFilter::INFO)
}

fn build_subscriber(level: LevelFilter, write_line: impl Fn(&str) + Send + Sync + 'static) -> impl Subscriber {
    tracing_subscriber::registry().with(JsonLineLayer(write_line)).with(Targets::new().with_target(TARGET, level))
}

/// Sends this process's events to `output`. Only the first call has an effect.
pub fn init_logging(output: LogOutput) {
    let level = std::env::var("RUST_LOG").map_or(LevelFilter::INFO, |directives| parse_level(&directives));
    // A failure to write the log cannot be logged, and must not stop a sale.
    let subscriber = build_subscriber(level, move |line| _ = output.write_line(line));
    _ = tracing::subscriber::set_global_default(subscriber);
}

/// Builds the document of the event `name` at the current time. `fields` is a JSON object.
pub fn build_event(name: &str, fields: Value) -> Value {
    let mut document = Map::new();
    document.insert("time".into(), json!(Timestamp::now()));
    document.insert("event".into(), name.into());
    if let Value::Object(fields) = fields {
        document.extend(fields);
    }
    document.into()
}

/// Logs a document from [`build_event`]. The event `error` has level `ERROR`, and all others have `INFO`.
pub fn log_document(document: &Value) {
    if document["event"] == "error" {
        tracing::event!(target: TARGET, Level::ERROR, %document);
    } else {
        tracing::event!(target: TARGET, Level::INFO, %document);
    }
}

/// Logs the event `name`. `fields` is a JSON object.
pub fn log_event(name: &str, fields: Value) {
    log_document(&build_event(name, fields));
}

/// Logs errors, each distinct message at most once per [`ERROR_REPEAT_INTERVAL`]. Clones share that limit.
#[derive(Clone, Default)]
pub struct ErrorLogger {
    logged_at: Arc<Mutex<HashMap<String, Instant>>>,
}

impl ErrorLogger {
    pub fn log_error(&self, error: impl ToString) {
        let message = error.to_string();
        let mut logged_at = self.logged_at.lock().unwrap_or_else(PoisonError::into_inner);
        logged_at.retain(|_, time| time.elapsed() < ERROR_REPEAT_INTERVAL);
        if let Entry::Vacant(entry) = logged_at.entry(message) {
            log_event("error", json!({ "message": entry.key() }));
            entry.insert(Instant::now());
        }
    }

    /// Returns the value of `result`, or logs its error and returns `None`. For work that will be retried.
    pub fn ok_or_log<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| self.log_error(error)).ok()
    }
}

/// Runs `action` and returns the documents that it logs on this thread at level `INFO` or above.
#[cfg(test)]
pub(super) fn capture_events(action: impl FnOnce()) -> Vec<Value> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let write_line = move |line: &str| sender.send(serde_json::from_str(line).unwrap()).unwrap();
    tracing::subscriber::with_default(build_subscriber(LevelFilter::INFO, write_line), action);
    receiver.try_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn event_has_time_and_name_before_its_fields() {
        let events = capture_events(|| log_event("started", json!({ "url": "a\"b", "count": 2, "through": null })));
        let time = &events[0]["time"];
        let expected = format!(r#"{{"time":{time},"event":"started","url":"a\"b","count":2,"through":null}}"#);
        assert_eq!(events[0].to_string(), expected);
    }

    #[test]
    fn repeated_error_is_logged_once() {
        let log = ErrorLogger::default();
        let events = capture_events(|| ["a", "b", "a"].into_iter().for_each(|message| log.log_error(message)));
        let messages: Vec<_> = events.iter().map(|event| &event["message"]).collect();
        assert_eq!(messages, ["a", "b"]);
    }

    #[test]
    fn events_of_other_crates_and_lower_levels_are_discarded() {
        let events = capture_events(|| {
            tracing::error!(target: "sqlx::query", "from a driver");
            tracing::debug!("below the level");
            tracing::warn!("kept");
        });
        assert_eq!(events.len(), 1);
        assert_eq!(events[0]["event"], "warn");
        assert_eq!(events[0]["message"], "kept");
    }

    #[test]
    fn level_is_info_unless_rust_log_sets_it_for_flashops() {
        for (directives, expected) in [
            ("", LevelFilter::INFO),
            ("error", LevelFilter::ERROR),
            ("off", LevelFilter::OFF),
            ("warn,flashops=debug", LevelFilter::DEBUG),
            ("other_program=trace", LevelFilter::INFO),
            ("flashops=invalid", LevelFilter::INFO),
        ] {
            assert_eq!(parse_level(directives), expected, "RUST_LOG={directives}");
        }
    }
}
