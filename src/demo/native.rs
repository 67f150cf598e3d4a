//! The native demo: the sale API server and a worker under HTTP load, with some unpaid orders.

use std::sync::atomic::Ordering::Relaxed;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::simulation::{OPEN_CAMPAIGN, Simulation, UNITS_PER_SECOND, UPCOMING_CAMPAIGN, to_campaign_id};
use crate::app::{App, Request};
use crate::config::{Config, NATIVE_STARTER_CONFIG};
use crate::domain::Units;
use crate::error::Result;
use crate::load_test::{LoadProfile, LoadShape, Scenario, generate_load};
use crate::native::operations::{CampaignDraft, Request as NativeRequest};
use crate::native::server::Server;
use crate::native::worker::Worker;
use crate::runtime::logging::ErrorLogger;
use crate::runtime::progress::Progress;

pub(super) fn build_config_text(port: u16) -> String {
    let secret = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    NATIVE_STARTER_CONFIG
        .replace("127.0.0.1:8080", &format!("127.0.0.1:{port}"))
        .replace("${FLASHOPS_JWT_SECRET}", &secret)
}

/// Creates the item `name` with a stock of twice `total`, and a campaign for `total` units of it.
async fn create_campaign(
    simulation: &Simulation,
    id: u64,
    name: &str,
    total: Units,
    starts: &str,
    ends: &str,
) -> Result<()> {
    simulation.execute_request(Request::Native(NativeRequest::SetItem(name.into(), total + total))).await?;
    let draft = CampaignDraft {
        id: id.to_string(),
        name: Some(name.into()),
        item: Some(name.into()),
        total,
        buyer_limit: Units::ONE,
        starts: starts.into(),
        ends: ends.into(),
        pay_within: Some(simulation.timings.payment_timeout),
    };
    simulation.execute_request(Request::Native(NativeRequest::Create(Box::new(draft)))).await
}

/// Starts the sale API on `listener`, a worker, and the load.
pub(super) async fn start_sale(simulation: &mut Simulation, listener: TcpListener) -> Result<()> {
    let duration_seconds = simulation.timings.load_duration.as_secs() as u32;
    let unit_count = UNITS_PER_SECOND * duration_seconds;
    let campaign_id = to_campaign_id(OPEN_CAMPAIGN);
    simulation.app.migrate().await?;
    create_campaign(simulation, OPEN_CAMPAIGN, "spring-coupon", Units(unit_count.into()), "now", "+2h").await?;
    // Starts too late for the worker to preload it, so that the operator can.
    create_campaign(simulation, UPCOMING_CAMPAIGN, "limited-sneakers", Units(500), "+4h", "+6h").await?;
    simulation.execute_request(Request::Preload(vec![campaign_id.clone()], None)).await?;

    // The server and the worker each get their own connections, as separate processes would.
    let load_app = || Config::load(&simulation.config_path).and_then(App::new);
    let log = ErrorLogger::default();
    let shutdown = CancellationToken::new();
    let server = Server::new(load_app()?.require_native()?, log.clone(), shutdown.clone()).await?;
    let worker = Worker::new(load_app()?.require_native()?, log, shutdown.clone()).await?;
    // The borrows in the worker's future prevent `tokio::spawn`, so it runs on its own thread.
    tokio::task::spawn_blocking(move || tokio::runtime::Handle::current().block_on(Box::pin(worker.run())));
    simulation.shop_tasks.spawn(async move {
        // Stops the worker when this task is aborted.
        let _shutdown_guard = shutdown.drop_guard();
        server.run(listener).await;
        Ok(())
    });

    let scenario = Scenario::for_native_api(&simulation.app.shop().config().serve, None, &campaign_id)?;
    let profile = LoadProfile {
        buyer_count: unit_count * 3 / 2,
        duration_seconds,
        shape: LoadShape::Ramp,
        repeat_ratio: 0.25,
        payment_ratio: 0.9,
        connection_count: 50,
        seed: 1,
    };
    let accepted_count = simulation.accepted_claim_count.clone();
    simulation.load_tasks.spawn(async move {
        let report = generate_load(&scenario, &profile, &Progress::default()).await?;
        accepted_count.store(report.accepted, Relaxed);
        Ok(())
    });
    Ok(())
}
