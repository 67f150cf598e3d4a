//! Runs a complete sale on temporary local stores, in an attached or a native shop.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::sleep;

use super::local_server::LocalServer;
pub use super::simulation::DemoTimings;
use super::simulation::{OPEN_CAMPAIGN, Simulation, UPCOMING_CAMPAIGN, to_campaign_id};
use super::{attached, native};
use crate::app::App;
use crate::config::ShopKind;
use crate::domain::CampaignId;
use crate::error::{Error, Result};
use crate::runtime::progress::Progress;
use crate::{i18n, load_test};

/// Extra wait after the last payment deadline, in which the native worker releases the expired orders.
const NATIVE_EXPIRY_MARGIN: Duration = Duration::from_secs(1);
const ATTACHED_EXPIRY_MARGIN: Duration = Duration::from_millis(100);

/// A running demo. Dropping it stops the shop and its Redis server, and removes their directory.
pub struct Demo {
    simulation: Simulation,
    /// Declared last, so that it is dropped after the tasks that use it.
    _redis: LocalServer,
}

impl Demo {
    /// Starts Redis, writes a config file for a shop of `kind`, and opens the sale.
    pub async fn start(kind: ShopKind, timings: DemoTimings) -> Result<Self> {
        let redis = LocalServer::start_redis(None, &["--appendonly", "yes"])?;
        let config_path = redis.directory.join("config.toml");
        let to_write_error = |cause: std::io::Error| Error::failed(i18n::cannot_write(config_path.display(), cause));
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(to_write_error)?;
        let port = listener.local_addr().map_err(to_write_error)?.port();
        let config_text = match kind {
            ShopKind::Attached => attached::build_config_text(port, timings),
            ShopKind::Native => native::build_config_text(port),
        };
        let config_text = config_text.replace("127.0.0.1:6379", &format!("127.0.0.1:{}", redis.port));
        std::fs::write(&config_path, config_text).map_err(to_write_error)?;
        let mut demo = Self { simulation: Simulation::new(config_path, timings)?, _redis: redis };
        match kind {
            ShopKind::Attached => Box::pin(attached::start_sale(&mut demo.simulation, listener)).await?,
            ShopKind::Native => Box::pin(native::start_sale(&mut demo.simulation, listener)).await?,
        }
        Ok(demo)
    }

    /// The campaign that starts after the demo ends, and has not been preloaded.
    pub fn upcoming_campaign_id() -> CampaignId {
        to_campaign_id(UPCOMING_CAMPAIGN)
    }

    pub fn app(&self) -> &App {
        &self.simulation.app
    }

    pub fn config_path(&self) -> &Path {
        &self.simulation.config_path
    }

    pub fn accepted_claim_count(&self) -> u64 {
        self.simulation.accepted_claim_count.load(Relaxed)
    }

    pub fn lost_message_count(&self) -> u64 {
        self.simulation.lost_message_count.load(Relaxed)
    }

    /// Waits until the load has ended, the queue has drained and every payment deadline has passed.
    pub async fn wait_until_finished(&mut self) -> Result<()> {
        let Simulation { app, timings, load_tasks, .. } = &mut self.simulation;
        while let Some(result) = load_tasks.join_next().await {
            result.map_err(|cause| Error::failed(i18n::internal(cause)))??;
        }
        let campaign_id = to_campaign_id(OPEN_CAMPAIGN);
        load_test::wait_until_drained(app.shop().as_ref(), &campaign_id, &Progress::default()).await?;
        let margin = if app.require_native().is_ok() { NATIVE_EXPIRY_MARGIN } else { ATTACHED_EXPIRY_MARGIN };
        sleep(timings.payment_timeout + margin).await;
        Ok(())
    }
}
