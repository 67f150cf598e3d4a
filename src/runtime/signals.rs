//! Handlers for the signals that request a shutdown.

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Listens for SIGINT, SIGTERM, SIGHUP and SIGQUIT.
pub struct ShutdownSignals {
    listeners: Vec<Signal>,
}

impl ShutdownSignals {
    /// Installs the handlers. A signal whose handler cannot be installed keeps its default action, which terminates
    /// the process, so that error is ignored.
    pub fn listen() -> Self {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
        Self { listeners: kinds.into_iter().filter_map(|kind| signal(kind).ok()).collect() }
    }

    /// Waits for the next signal. Never returns if no handler is installed.
    pub async fn wait_for_signal(&mut self) {
        if self.listeners.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.listeners.iter_mut().map(|listener| Box::pin(listener.recv()))).await;
    }
}
