//! A simulated sale that produces samples, for the alert rules and screens that are pure functions of them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use flashops::config::Config;
use flashops::domain::{Campaign, Counter, CounterState, LedgerTotals, Timestamp, Units};
use flashops::error::Error;
use flashops::monitor::{CampaignListSample, MonitorState, Sample, ServerSample, ServiceReading, TimestampedSample};
use flashops::queues::QueueDepth;
use flashops::shop::{CounterReading, FencingToken};
use flashops::stores::redis::RedisInfo;
use flashops::stores::scrape::Metrics;
use flashops::stores::sql::Dialect;
use flashops::stores::sql::server::{ServerLoad, Sessions};
use flashops::ui::{DisplayOptions, Effect, Event, Model, update};

const SECOND: Duration = Duration::from_secs(1);
const EXTRA_CONFIG: &str = "
[[queues]]
name = 'dead'
kind = 'stream'
key = 'stream.failed'
role = 'dead_letters'
replay_to = 'orders'

[[services]]
name = 'order-service'
metrics = 'http://127.0.0.1:1/metrics'
";

/// The current state of the simulated stores, and the model that receives their samples.
pub struct SaleSimulator {
    pub model: Model,
    pub campaign: Campaign,
    pub other_campaigns: Vec<Campaign>,
    pub counter: Option<i64>,
    pub moved: i64,
    pub ledger: LedgerTotals,
    pub queue: QueueDepth,
    pub dead_letter_count: u64,
    pub load: ServerLoad,
    pub sessions: Sessions,
    pub info: RedisInfo,
    pub is_redis_down: bool,
    pub pool: (u32, u32),
    /// The cumulative counts of fast, slow and failed requests.
    pub request_counts: [u64; 3],
    /// Every alert that has fired or cleared.
    pub alert_transitions: Vec<String>,
}

impl SaleSimulator {
    pub fn new(total: i64) -> Self {
        let source = format!("time_zone = '+08:00'\n{}{EXTRA_CONFIG}", flashops::config::ATTACHED_STARTER_CONFIG);
        let config = Config::parse(&source, Path::new("config.toml"), &|_| None).unwrap();
        let now = Timestamp::from_millis(1_803_902_400_000);
        let total = Some(Units(total));
        let hour = 3600 * SECOND;
        let info = [
            ("connected_clients", "212"),
            ("maxclients", "10000"),
            ("used_memory", "400000000"),
            ("maxmemory", "1073741824"),
        ]
        .into_iter()
        .chain([
            ("evicted_keys", "0"),
            ("maxmemory_policy", "noeviction"),
            ("run_id", "a"),
            ("instantaneous_ops_per_sec", "31400"),
        ]);
        Self {
            model: Model::new(MonitorState::new(Arc::new(config), Dialect::MySql), DisplayOptions::default(), now),
            campaign: Campaign {
                id: "7".into(),
                name: Some("spring-coupon".into()),
                total,
                remaining: total,
                buyer_limit: Some(Units::ONE),
                starts_at: Some(now),
                ends_at: Some(now + hour),
                ..Campaign::default()
            },
            other_campaigns: Vec::new(),
            counter: total.map(|total| total.0),
            moved: 0,
            ledger: LedgerTotals { known_total: total, remaining: total, ..LedgerTotals::default() },
            queue: QueueDepth {
                unacknowledged_count: Some(0),
                consumer_count: Some(2),
                prefetch_count: Some(250),
                enqueued_total: Some(0),
                dequeued_total: Some(0),
                ..QueueDepth::default()
            },
            dead_letter_count: 0,
            load: ServerLoad {
                connection_count: Some(44),
                connection_limit: Some(151),
                lock_wait_count: Some(0),
                deadlock_total: Some(0),
            },
            sessions: Sessions::default(),
            info: RedisInfo(info.map(|(name, value)| (name.into(), value.into())).collect()),
            is_redis_down: false,
            pool: (4, 0),
            request_counts: [0; 3],
            alert_transitions: Vec::new(),
        }
    }

    pub fn claim_units(&mut self, units: i64) {
        let units = units.min(self.counter.unwrap_or_default());
        self.counter = self.counter.map(|counter| counter - units);
        self.queue.ready_count += units as u64;
        self.queue.enqueued_total = self.queue.enqueued_total.map(|entered| entered + units as u64);
        self.request_counts[0] += units as u64;
    }

    /// Acknowledges some messages, of which `written` become orders.
    pub fn consume_messages(&mut self, messages: u64, written: i64) {
        let messages = messages.min(self.queue.ready_count);
        let written = Units(written.min(messages as i64));
        self.queue.ready_count -= messages;
        self.queue.dequeued_total = self.queue.dequeued_total.map(|left| left + messages);
        self.ledger.unpaid += written;
        self.ledger.remaining = self.ledger.remaining.map(|remaining| remaining - written);
    }

    fn read_service_metrics(&self) -> ServiceReading {
        let [fast, slow, failed] = self.request_counts;
        let (used, waiting) = self.pool;
        let page = format!(
            "hikaricp_connections_active {used}\nhikaricp_connections_max 20\nhikaricp_connections_pending {waiting}\nprocess_cpu_usage 0.62\n\
             http_server_requests_seconds_count{{status=\"200\"}} {}\nhttp_server_requests_seconds_count{{status=\"500\"}} {failed}\n\
             http_server_requests_seconds_sum {}\nhttp_server_requests_seconds_bucket{{le=\"0.014\"}} {fast}\n\
             http_server_requests_seconds_bucket{{le=\"5\"}} {all}\nhttp_server_requests_seconds_bucket{{le=\"+Inf\"}} {all}\n\
             claims_total{{outcome=\"accepted\"}} {fast}\nclaims_total{{outcome=\"limit_reached\"}} {}\n",
            fast + slow,
            fast as f64 * 0.003 + slow as f64 * 3.0,
            fast * 2 / 5,
            all = fast + slow,
        );
        ServiceReading::from_metrics(&Metrics::parse(&page, "").unwrap(), &self.model.monitor.config.services[0])
    }

    fn collect_samples(&self) -> Vec<Sample> {
        fn wrap_redis_result<T>(simulator: &SaleSimulator, value: T) -> Result<T, Error> {
            if simulator.is_redis_down {
                Err(Error::failed("Cannot reach Redis at redis://cache:6379: Connection refused.".into()))
            } else {
                Ok(value)
            }
        }
        let build_reading = |state| CounterReading {
            state,
            fencing_token: FencingToken::default(),
            net_adjustment: Units(self.moved),
            lost_units: Units::ZERO,
            may_be_paused: false,
        };
        let build_counter = |units| Counter {
            raw: Units(units),
            on_sale: Units(units),
            parked: None,
            expires_at: self.campaign.get_key_expiry(),
        };
        let mut counters = vec![(
            self.campaign.id.clone(),
            build_reading(self.counter.map(build_counter).map_or(CounterState::Missing, CounterState::Present)),
        )];
        counters
            .extend(self.other_campaigns.iter().map(|other| (other.id.clone(), build_reading(CounterState::Missing))));
        let campaigns = [
            vec![Campaign { remaining: self.ledger.remaining, ..self.campaign.clone() }],
            self.other_campaigns.clone(),
        ]
        .concat();
        vec![
            Sample::Campaigns(Ok(CampaignListSample { campaigns, totals_error: None })),
            Sample::Counters(wrap_redis_result(self, counters)),
            Sample::Ledger(self.campaign.id.clone(), Ok(self.ledger)),
            Sample::Redis(wrap_redis_result(
                self,
                ServerSample { latency: Duration::from_micros(400), statistics: Some(self.info.clone()) },
            )),
            Sample::Database(Ok(ServerSample {
                latency: Duration::from_millis(1),
                statistics: Some(self.load.clone()),
            })),
            Sample::Sessions(Ok(Some(self.sessions.clone()))),
            Sample::Queue(0, wrap_redis_result(self, self.queue.clone())),
            Sample::Queue(
                1,
                wrap_redis_result(self, QueueDepth { ready_count: self.dead_letter_count, ..QueueDepth::default() }),
            ),
            Sample::Service(0, Ok(self.read_service_metrics())),
        ]
    }

    /// Advances the clock by `seconds`. In each second it calls `change`, then samples every source.
    pub fn advance_seconds(&mut self, seconds: u32, mut change: impl FnMut(&mut Self)) {
        for _ in 0..seconds {
            change(self);
            let at = self.model.now + SECOND;
            for sample in self.collect_samples() {
                update(
                    &mut self.model,
                    Event::Sample(Box::new(TimestampedSample { sample, taken_at: at, next_due_in: SECOND })),
                );
            }
            for effect in update(&mut self.model, Event::Tick(at, Default::default())) {
                if let Effect::RecordAlertTransition(change) = effect {
                    self.alert_transitions.push(format!(
                        "{} {}",
                        change.alert.kind,
                        if change.is_firing { "fires" } else { "clears" }
                    ));
                }
            }
        }
    }
}
