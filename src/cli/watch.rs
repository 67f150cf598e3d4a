//! The `watch` command: JSON lines on standard output, and `/metrics` over HTTP.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::ExitCode;
use super::output::print_to_stderr;
use crate::error::Result;
use crate::runtime::http_server;
use crate::runtime::logging::{LogOutput, init_logging, log_document};
use crate::runtime::metrics::serve_metrics;
use crate::runtime::signals::ShutdownSignals;
use crate::shop::Shop;
use crate::watcher::{self, Scrape};

const DEFAULT_METRICS_PORT: u16 = 9464;
const MAX_PENDING_SCRAPES: usize = 16;

/// Binds `address`, or the default address if it is `None`. A failure to bind the default is only a warning.
fn bind_metrics_listener(address: Option<SocketAddr>) -> Result<Option<TcpListener>> {
    match http_server::listen(address.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_METRICS_PORT).into())) {
        Ok(listener) => Ok(Some(listener)),
        Err(error) if address.is_some() => Err(error),
        Err(error) => {
            print_to_stderr(&error.to_string());
            Ok(None)
        }
    }
}

/// Forwards each scrape to the watcher through `scrapes`. Never returns, even without a `listener`.
async fn run_metrics_server(listener: Option<TcpListener>, scrapes: mpsc::Sender<Scrape>) {
    let render = move || {
        let scrapes = scrapes.clone();
        async move {
            let (reply, text) = oneshot::channel();
            // Both channels fail only while the process exits, and the response is then empty.
            _ = scrapes.send(reply).await;
            text.await.unwrap_or_default()
        }
    };
    match listener {
        Some(listener) => serve_metrics(listener, render).await,
        None => std::future::pending().await,
    }
}

/// Runs the watcher until a shutdown signal. `listen` is the address of `/metrics`; `None` selects the default.
pub async fn run(shop: &Shop, listen: Option<SocketAddr>) -> Result<ExitCode> {
    init_logging(LogOutput::Stdout);
    let mut signals = ShutdownSignals::listen();
    // An unreachable store raises an alert, but an invalid config prevents the start.
    if let Err(error) = shop.read_catalog(None).await
        && !error.is_store_failure()
    {
        return Err(error);
    }
    let listener = bind_metrics_listener(listen)?;
    // Logs the `started` event. Its `metrics` is `null` if there is no listener, or its address cannot be read.
    log_document(&watcher::build_started_event(listener.as_ref().and_then(|listener| listener.local_addr().ok())));
    let (scrape_sender, scrape_receiver) = mpsc::channel(MAX_PENDING_SCRAPES);
    tokio::select! {
        () = watcher::run_watcher(shop.clone(), scrape_receiver, log_document) => {}
        () = run_metrics_server(listener, scrape_sender) => {}
        () = signals.wait_for_signal() => {}
    }
    Ok(ExitCode::Success)
}
