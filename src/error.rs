//! The error type of the whole program: a kind for control flow, and a message for the operator.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error that is cheap to clone. Two errors are equal if their `kind` and `message` are.
#[derive(Clone)]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause and the next step, in the operator's language. It never contains a secret.
    pub message: String,
    origin: Option<StoreKind>,
    /// The driver's error. Its text is not redacted, so neither `Display` nor `Debug` prints it.
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A failure that no other kind describes.
    Failed,
    /// A store timed out or is unreachable, so a write sent to it may or may not have been applied.
    Unreachable,
    /// The store's user lacks a permission, or the store does not support the command.
    PermissionDenied,
    /// A SQL server rejected a statement, or the rows that it would write.
    StatementRejected,
    /// The requested object does not exist, such as a stream after Redis lost its data.
    NotFound,
    /// A transaction lost a deadlock or timed out on a lock, and can be retried.
    TransactionConflict,
    /// An invalid argument, input file or config.
    InvalidInput,
    /// A precondition or a guard prohibited the operation.
    Refused,
    Cancelled,
}

/// The kind of store whose client reported an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    Redis,
    Sql,
    Amqp,
    Http,
}

impl Error {
    pub fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, origin: None, source: None }
    }

    pub fn failed(message: String) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn invalid_input(message: String) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub fn refused(message: String) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn with_origin(self, origin: StoreKind) -> Self {
        Self { origin: Some(origin), ..self }
    }

    pub fn with_source(self, source: impl StdError + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Replaces the message with the result of `render`, and keeps the kind, the origin and the source.
    pub fn with_context(self, render: impl FnOnce(&Self) -> String) -> Self {
        Self { message: render(&self), ..self }
    }

    /// The store whose client reported this error, or `None` if flashops detected it.
    pub fn origin(&self) -> Option<StoreKind> {
        self.origin
    }

    /// Whether a store caused this error, rather than the operator or the config.
    pub fn is_store_failure(&self) -> bool {
        !matches!(self.kind, ErrorKind::InvalidInput | ErrorKind::Refused | ErrorKind::Cancelled)
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for Error {}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Error")
            .field("kind", &self.kind)
            .field("message", &self.message)
            .field("origin", &self.origin)
            .finish_non_exhaustive()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Applies [`Error::with_context`] to the error of a `Result`.
pub trait Context<T> {
    fn with_context(self, render: impl FnOnce(&Error) -> String) -> Result<T>;
}

impl<T> Context<T> for Result<T> {
    fn with_context(self, render: impl FnOnce(&Error) -> String) -> Result<T> {
        self.map_err(|error| error.with_context(render))
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn build_driver_error() -> Error {
        let source = io::Error::new(io::ErrorKind::TimedOut, "redis://:hunter2@cache");
        Error::new(ErrorKind::Unreachable, "timeout".into()).with_origin(StoreKind::Redis).with_source(source)
    }

    #[test]
    fn with_context_keeps_kind_origin_and_source() {
        let error = Err::<(), _>(build_driver_error()).with_context(|error| format!("step 2: {error}")).unwrap_err();
        assert_eq!(error, Error::new(ErrorKind::Unreachable, "step 2: timeout".into()));
        assert_eq!(error.origin(), Some(StoreKind::Redis));
        assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
    }

    #[test]
    fn display_and_debug_omit_source_text() {
        let error = build_driver_error();
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}
