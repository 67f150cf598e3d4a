//! A circuit breaker for Redis. While it is open, claims fail immediately instead of queueing.
//! On a cluster it opens only if no primary answers: the connection itself fails fast for one unreachable node.

use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{RuntimeWriter, ServerContext};
use crate::error::{ErrorKind, Result};

const PROBE_INTERVAL: Duration = Duration::from_millis(200);
pub const PROBE_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct CircuitBreaker {
    is_open: watch::Sender<bool>,
    is_cluster: bool,
}

/// Pings Redis over every connection and waits for all replies, since any one connection may hang.
async fn ping_all_connections(context: &ServerContext) -> Result<()> {
    let spawn_ping = |RuntimeWriter { runtime, writer }| runtime.spawn(async move { writer.ping_any_primary().await });
    let runtime_pings = join_all(context.runtime_writers.iter().cloned().map(spawn_ping));
    let (main_result, runtime_results) = join(context.writer.ping_any_primary(), runtime_pings).await;
    runtime_results.into_iter().flatten().fold(main_result, Result::and)
}

impl CircuitBreaker {
    pub fn new(is_cluster: bool) -> Self {
        Self { is_open: watch::Sender::default(), is_cluster }
    }

    pub fn is_open(&self) -> bool {
        *self.is_open.borrow()
    }

    fn set_open(&self, is_open: bool) {
        self.is_open.send_if_modified(|state| std::mem::replace(state, is_open) != is_open);
    }

    /// Runs `request`. Returns `None` if the breaker is open, or opens before `request` completes.
    pub async fn run_if_closed<T>(&self, request: impl Future<Output = Result<T>>) -> Option<Result<T>> {
        let mut state = self.is_open.subscribe();
        let result = tokio::select! {
            biased;
            _ = state.wait_for(|is_open| *is_open) => return None,
            result = request => result,
        };
        if !self.is_cluster && result.as_ref().is_err_and(|error| error.kind == ErrorKind::Unreachable) {
            self.set_open(true);
        }
        Some(result)
    }

    /// Pings Redis every `PROBE_INTERVAL`. A failed or slow ping opens the breaker, and a successful one closes it.
    pub(super) async fn run_probe_loop(&self, context: &ServerContext) {
        loop {
            let mut probe = std::pin::pin!(ping_all_connections(context));
            let result = match timeout(PROBE_TIMEOUT, &mut probe).await {
                Ok(result) => result,
                Err(_) => {
                    self.set_open(true);
                    // A hung connection is replaced only when a request on it reaches the connection's own timeout.
                    probe.await
                }
            };
            self.set_open(context.log.ok_or_log(result).is_none());
            sleep(PROBE_INTERVAL).await;
        }
    }
}
