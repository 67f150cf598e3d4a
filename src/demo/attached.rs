//! The attached demo: the example shop under load, with lost messages and unpaid orders.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::RngExt;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::example_shop::{ExampleShop, OrderMessage, Voucher};
use super::simulation::{DemoTimings, OPEN_CAMPAIGN, Simulation, UNITS_PER_SECOND, UPCOMING_CAMPAIGN, to_campaign_id};
use crate::app::Request;
use crate::config::ATTACHED_STARTER_CONFIG;
use crate::domain::Timestamp;
use crate::error::Result;
use crate::runtime::metrics::serve_metrics;

const HOUR: Duration = Duration::from_secs(3600);
const TICK_INTERVAL: Duration = Duration::from_millis(20);
/// The consumer drops the message of one user in this many, which simulates acknowledging a failed write.
const LOST_MESSAGE_MODULUS: u64 = 500;
const LOST_MESSAGE_REMAINDER: u64 = 37;
/// One user in this many never pays.
const UNPAID_ORDER_MODULUS: u64 = 25;

struct PendingPayment {
    ordered_at: Instant,
    order: OrderMessage,
}

pub(super) fn build_config_text(metrics_port: u16, timings: DemoTimings) -> String {
    let format_seconds = |duration: Duration| format!("\"{}s\"", duration.as_secs());
    let config = ATTACHED_STARTER_CONFIG
        .replace("mysql://ops@127.0.0.1/shop", "sqlite://shop.db")
        .replace("voucher_id AS id,", "voucher_id AS id, title AS name,")
        .replace("\"15m\"", &format_seconds(timings.payment_timeout))
        .replace("\"10s\"", &format_seconds(timings.quiescence_period));
    format!(
        "{config}\n[state]\nurl = \"sqlite://state.db\"\n\n\
         [[services]]\nname = \"order-service\"\nmetrics = \"http://127.0.0.1:{metrics_port}/metrics\"\n"
    )
}

/// Creates both campaigns, then preloads and opens `OPEN_CAMPAIGN`.
async fn create_campaigns(shop: &ExampleShop, simulation: &Simulation) -> Result<()> {
    let now = Timestamp::now();
    let load_duration = simulation.timings.load_duration;
    shop.create_schema().await?;
    shop.add_voucher(Voucher {
        id: OPEN_CAMPAIGN,
        title: "spring-coupon",
        stock: u64::from(UNITS_PER_SECOND) * load_duration.as_secs(),
        starts_at: now + HOUR / 2,
        ends_at: now + load_duration + HOUR,
    })
    .await?;
    shop.add_voucher(Voucher {
        id: UPCOMING_CAMPAIGN,
        title: "limited-sneakers",
        stock: 500,
        starts_at: now + load_duration + HOUR,
        ends_at: now + load_duration + 3 * HOUR,
    })
    .await?;
    simulation.execute_request(Request::Preload(vec![to_campaign_id(OPEN_CAMPAIGN)], None)).await?;
    shop.start_sale(OPEN_CAMPAIGN).await
}

/// Sends claims for `duration`, at a rate that rises quickly and then decays. One claim in four is a repeat.
async fn send_claims(shop: Arc<ExampleShop>, duration: Duration, accepted_count: Arc<AtomicU64>) -> Result<()> {
    let started_at = Instant::now();
    let mut due_claims = 0.0;
    let mut user_id = 1000;
    for tick_index in 0..duration.div_duration_f64(TICK_INTERVAL) as u32 {
        let offset = TICK_INTERVAL * tick_index;
        sleep_until(started_at + offset).await;
        let time_ratio = offset.div_duration_f64(duration);
        let rate_factor = 22.0 * time_ratio * (-3.2 * time_ratio).exp() * (1.0 + 0.15 * (time_ratio * 30.0).sin());
        due_claims += f64::from(UNITS_PER_SECOND) * rate_factor * TICK_INTERVAL.as_secs_f64();
        while due_claims >= 1.0 {
            due_claims -= 1.0;
            user_id += u64::from(rand::rng().random_ratio(3, 4));
            if shop.claim_voucher(OPEN_CAMPAIGN, user_id).await?.is_some() {
                accepted_count.fetch_add(1, Relaxed);
            }
        }
    }
    Ok(())
}

async fn run_consumer(
    shop: Arc<ExampleShop>,
    lost_count: Arc<AtomicU64>,
    payments: mpsc::UnboundedSender<PendingPayment>,
) -> Result<()> {
    // Each handler future captures these references by copy.
    let shop = &*shop;
    let lost_count = &lost_count;
    let payments = &payments;
    let handle_message = |order: OrderMessage| async move {
        if order.user_id % LOST_MESSAGE_MODULUS == LOST_MESSAGE_REMAINDER {
            lost_count.fetch_add(1, Relaxed);
        } else if shop.settle_order(order).await? && !order.user_id.is_multiple_of(UNPAID_ORDER_MODULUS) {
            // If the payment task has ended, the order stays unpaid.
            _ = payments.send(PendingPayment { ordered_at: Instant::now(), order });
        }
        Ok(())
    };
    shop.consume_messages("consumer", handle_message).await
}

/// Pays for each order in `payments`, `delay` after it was created.
async fn run_payment_loop(
    shop: Arc<ExampleShop>,
    mut payments: mpsc::UnboundedReceiver<PendingPayment>,
    delay: Duration,
) -> Result<()> {
    while let Some(payment) = payments.recv().await {
        sleep_until(payment.ordered_at + delay).await;
        shop.pay_order(payment.order).await?;
    }
    Ok(())
}

/// Starts the example shop and its load. The shop's metrics are served on `listener`.
pub(super) async fn start_sale(simulation: &mut Simulation, listener: TcpListener) -> Result<()> {
    let timings = simulation.timings;
    let shop = Arc::new(ExampleShop::new(simulation.app.shop().config())?);
    create_campaigns(&shop, simulation).await?;

    let (payment_sender, payment_receiver) = mpsc::unbounded_channel();
    simulation.shop_tasks.spawn(run_consumer(shop.clone(), simulation.lost_message_count.clone(), payment_sender));
    simulation.shop_tasks.spawn(run_payment_loop(shop.clone(), payment_receiver, timings.payment_timeout / 4));
    let metrics_source = shop.clone();
    simulation.shop_tasks.spawn(async move {
        serve_metrics(listener, move || std::future::ready(metrics_source.metrics.encode())).await;
        Ok(())
    });
    simulation.load_tasks.spawn(send_claims(shop, timings.load_duration, simulation.accepted_claim_count.clone()));
    Ok(())
}
