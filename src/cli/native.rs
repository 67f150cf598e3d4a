//! The commands that only a native shop has.

use std::net::SocketAddr;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::ExitCode;
use super::args::{BlockArgs, CreateCampaignArgs};
use super::output::{Output, format_table, or_placeholder, print_json};
use crate::app::App;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, label};
use crate::native::BlockEntry;
use crate::native::operations::{CampaignDraft, Request, parse_blocks};
use crate::native::server::Server;
use crate::native::worker::Worker;
use crate::runtime::http_server;
use crate::runtime::logging::{ErrorLogger, LogOutput, build_event, init_logging, log_event};
use crate::runtime::signals::ShutdownSignals;

pub fn build_create_request(
    CreateCampaignArgs { id, total, starts, ends, buyer_limit, pay_within, name, item }: CreateCampaignArgs,
) -> Request {
    Request::Create(Box::new(CampaignDraft { id, name, item, total, buyer_limit, starts, ends, pay_within }))
}

pub fn parse_block_args(args: &BlockArgs) -> Result<Vec<BlockEntry>> {
    parse_blocks(&args.subjects, &args.buyer, &args.address).map_err(Error::invalid_input)
}

pub async fn list_items(app: &App, output: Output) -> Result<ExitCode> {
    let items = app.require_native()?.store().list_items().await?;
    let build_rows = || items.iter().map(|(item, stock)| vec![item.to_string(), stock.to_string()]).collect();
    let documents = items.iter().map(|(item, stock)| json!({ "id": item, "stock": stock }));
    output.print_result(
        || json!({ "items": documents.collect::<Vec<_>>() }),
        || or_placeholder(format_table(vec![label::item(), label::stock()], build_rows()), i18n::native::no_items),
    );
    Ok(ExitCode::Success)
}

pub async fn list_blocks(app: &App, output: Output) -> Result<ExitCode> {
    let shop = app.shop();
    let blocks = app.require_native()?.store().read_block_list().await?;
    let zone = shop.config().get_time_zone();
    let documents = blocks
        .iter()
        .map(|(block, since)| json!({ "kind": block.kind(), "subject": block.to_string(), "since": since }));
    let rows = blocks
        .iter()
        .map(|(block, since)| vec![block.kind().into(), block.to_string(), i18n::format_zoned_date_time(*since, zone)]);
    output.print_result(
        || json!({ "blocks": documents.collect::<Vec<_>>() }),
        || {
            or_placeholder(
                format_table(vec![label::kind(), label::blocked(), label::since()], rows.collect()),
                i18n::native::no_blocks,
            )
        },
    );
    Ok(ExitCode::Success)
}

/// Returns a token that the first signal cancels, for a graceful shutdown. A second signal exits the process.
fn create_shutdown_token() -> CancellationToken {
    let shutdown = CancellationToken::new();
    let mut signals = ShutdownSignals::listen();
    let signal_token = shutdown.clone();
    tokio::spawn(async move {
        signals.wait_for_signal().await;
        log_event("stopping", json!({}));
        signal_token.cancel();
        signals.wait_for_signal().await;
        std::process::exit(ExitCode::Failed as i32)
    });
    shutdown
}

pub async fn run_server(app: &App, listen: SocketAddr) -> Result<ExitCode> {
    init_logging(LogOutput::Stdout);
    let server = Server::new(app.require_native()?, ErrorLogger::default(), create_shutdown_token()).await?;
    let listener = http_server::listen(listen)?;
    log_event("started", json!({ "url": format!("http://{}", listener.local_addr().unwrap_or(listen)) }));
    server.run(listener).await;
    Ok(ExitCode::Success)
}

pub async fn run_worker(app: &App, drain: bool, output: Output) -> Result<ExitCode> {
    let shop = app.shop();
    // With `--json --drain`, standard output holds only the final document.
    init_logging(if drain && output.json { LogOutput::Stderr } else { LogOutput::Stdout });
    let worker = Worker::new(app.require_native()?, ErrorLogger::default(), create_shutdown_token()).await?;
    log_event("started", json!({ "through": shop.config().worker.transport_queue }));
    if drain {
        Box::pin(worker.drain()).await.inspect_err(|error| {
            if error.kind == ErrorKind::Cancelled {
                log_event("cancelled", json!({}));
            }
        })?;
        print_json(&build_event("drained", json!({})));
    } else {
        Box::pin(worker.run()).await;
    }
    Ok(ExitCode::Success)
}
