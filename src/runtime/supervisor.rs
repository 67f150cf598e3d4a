//! Restarts background tasks that panic.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use super::logging::ErrorLogger;
use crate::error::{Error, Result};
use crate::i18n;

/// Keeps a task that panics on every start from using a whole core.
const RESTART_DELAY: Duration = Duration::from_millis(250);

/// Converts a panic in `task` to an error that names `task_name` and the panic's message.
pub async fn catch_panic<T>(task_name: &str, task: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(task).catch_unwind().await.map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Error::failed(i18n::native::task_panicked(task_name, message.unwrap_or(i18n::UNKNOWN)))
    })
}

/// Runs the task that `start_task` creates until it returns. After a panic, logs the error and creates it again.
pub async fn supervise<F: Future<Output = ()>>(task_name: &str, log: &ErrorLogger, start_task: impl Fn() -> F) {
    while let Err(error) = catch_panic(task_name, Box::pin(start_task())).await {
        log.log_error(error);
        tokio::time::sleep(RESTART_DELAY).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::super::logging::capture_events;
    use super::*;

    #[test]
    fn task_is_logged_and_restarted_after_each_panic() {
        let start_count = AtomicU32::new(0);
        let start_task = || async {
            tokio::task::yield_now().await;
            match start_count.fetch_add(1, Relaxed) {
                0 => panic!("literal payload"),
                index @ 1 => panic!("formatted payload {index}"),
                _ => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let events = capture_events(|| runtime.block_on(supervise("refresh", &ErrorLogger::default(), start_task)));
        assert_eq!(start_count.load(Relaxed), 3);
        let messages: Vec<_> = events.iter().map(|event| event["message"].clone()).collect();
        let expected =
            ["literal payload", "formatted payload 1"].map(|cause| i18n::native::task_panicked("refresh", cause));
        assert_eq!(messages, expected);
    }
}
