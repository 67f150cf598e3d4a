//! A shop's queues: their depths, their messages by campaign, and their dead letters.
//!
//! Each broker implements [`QueueReader`], and `DeadLetterStore` if it can hold dead letters.

mod bullmq;
mod contents;
mod coverage;
mod dead_letters;
mod depth;
mod exporter;
mod list;
mod message;
mod rabbitmq;
mod reader;
mod redis_dead_letters;
mod stream;
mod stream_id;

use std::sync::Arc;

use bullmq::BullMq;
pub use contents::QueueContents;
pub use coverage::{Coverage, CoverageGap};
pub use dead_letters::DeadLetterSession;
use dead_letters::DeadLetterStore;
pub use depth::QueueDepth;
use exporter::Exporter;
use list::RedisList;
pub use message::Message;
use rabbitmq::RabbitMq;
pub use rabbitmq::{ClaimTransport, DeliveryBatch};
pub use reader::{PeekResult, QueueReader};
use stream::RedisStream;
pub use stream_id::StreamId;

use crate::audit::WritePermit;
use crate::config::{QueueConfig, QueueKind};
use crate::domain::evidence::DeadLetterClaims;
use crate::domain::{CampaignId, Claim, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::http::HttpClient;
use crate::stores::redis::Redis;

/// The maximum number of dead letters that one command handles.
pub const MAX_DEAD_LETTERS: usize = 10_000;
/// The maximum number of messages that are read to attribute a backlog to campaigns.
const MAX_PEEKED_MESSAGES: usize = 100_000;

/// One `[[queues]]` entry and the client of its broker.
pub struct Queue {
    pub config: QueueConfig,
    reader: Arc<dyn QueueReader>,
    dead_letter_store: Option<Arc<dyn DeadLetterStore>>,
    /// Set if the queue can transport claims, which only RabbitMQ can.
    transport_broker: Option<Arc<RabbitMq>>,
}

impl Queue {
    /// `journal` reads the queue of kind `Journal`, which only a native shop has.
    pub fn new(
        config: &QueueConfig,
        redis: Option<&Redis>,
        http: &HttpClient,
        journal: Option<Arc<dyn QueueReader>>,
    ) -> Result<Self> {
        let require_redis =
            || redis.cloned().ok_or_else(|| Error::invalid_input(i18n::config::needs_redis(&config.name)));
        Ok(match config.kind.clone() {
            QueueKind::Journal => {
                Self::from_reader(config, journal.ok_or_else(|| Error::invalid_input(i18n::native::native_only()))?)
            }
            QueueKind::Stream { key, group } => {
                Self::from_broker(config, Arc::new(RedisStream::new(require_redis()?, key, group, config)))
            }
            QueueKind::List { key, active_key } => {
                Self::from_broker(config, Arc::new(RedisList::new(require_redis()?, key, active_key, config)))
            }
            QueueKind::BullMq { key, job_names } => {
                Self::from_broker(config, Arc::new(BullMq::new(require_redis()?, key, job_names, config)))
            }
            QueueKind::RabbitMq { amqp, management, queue } => {
                let broker = Arc::new(RabbitMq::new(http.for_endpoint(&management)?, amqp, management, queue, config));
                Self { transport_broker: Some(broker.clone()), ..Self::from_broker(config, broker) }
            }
            QueueKind::Prometheus { url, metric, labels } => {
                let exporter = Exporter::new(http.for_endpoint(&url)?, config.name.clone(), url, metric, labels);
                Self::from_reader(config, Arc::new(exporter))
            }
        })
    }

    fn from_reader(config: &QueueConfig, reader: Arc<dyn QueueReader>) -> Self {
        Self { config: config.clone(), reader, dead_letter_store: None, transport_broker: None }
    }

    fn from_broker(config: &QueueConfig, broker: Arc<impl QueueReader + DeadLetterStore + 'static>) -> Self {
        Self { dead_letter_store: Some(broker.clone()), ..Self::from_reader(config, broker) }
    }

    pub async fn read_depth(&self) -> Result<QueueDepth> {
        self.reader.read_depth().await
    }

    /// Attributes the backlog of `depth` to campaigns. On a stream, messages after `until` are excluded.
    pub async fn read_contents(&self, depth: QueueDepth, until: Option<StreamId>) -> Result<QueueContents> {
        if let Some(contents) = self.reader.read_classified_contents().await? {
            return Ok(contents);
        }
        let backlog = depth.backlog();
        let ready_count = depth.ready_count;
        let mut contents = QueueContents::new(depth);
        if let Some(campaign) = self.config.get_single_campaign() {
            let waiting_units = if self.reader.is_depth_exact() { Units(ready_count as i64) } else { Units::ZERO };
            contents.add_messages(Some(campaign.clone()), backlog, waiting_units);
        } else if backlog == 0 || self.config.fields.campaign.is_none() || backlog > MAX_PEEKED_MESSAGES as u64 {
            contents.set_unattributed_count(backlog);
        } else {
            let mut count_message = |message: Message| {
                let waiting_units = if message.is_delivered { Units::ZERO } else { message.quantity };
                contents.add_messages(message.campaign, 1, waiting_units);
            };
            if self.reader.peek_messages(until, MAX_PEEKED_MESSAGES, &mut count_message).await? != PeekResult::Complete
            {
                contents.set_unattributed_count(backlog);
            }
        }
        Ok(contents)
    }

    /// Reads every location to which the broker can move this queue's messages, except those in `mapped_queues`.
    pub async fn read_coverage(&self, mapped_queues: &[Queue]) -> Result<Coverage> {
        let mut configs: Vec<_> = mapped_queues.iter().map(|queue| &queue.config).collect();
        // A queue that is mapped for other campaigns only does not cover this queue's claims.
        configs.retain(|other| {
            self.config.campaigns.as_ref().is_none_or(|ids| ids.iter().any(|id| other.carries_campaign(id)))
        });
        self.reader.read_coverage(&configs).await
    }

    /// Connects to the broker as a publisher and consumer, and declares the queue if it does not exist.
    pub async fn open_transport(&self) -> Result<ClaimTransport<'_>> {
        let broker = self.transport_broker.as_deref();
        ClaimTransport::open(broker.ok_or_else(|| Error::invalid_input(i18n::config::bad_through(&self.config.name)))?)
            .await
    }

    /// Whether reading a message is a delivery, which counts toward the queue's delivery limit.
    pub fn is_read_a_delivery(&self) -> bool {
        self.dead_letter_store.as_ref().is_some_and(|store| store.is_read_a_delivery())
    }

    /// Returns the oldest messages, up to `MAX_DEAD_LETTERS`, or none if the broker cannot peek.
    pub async fn peek_messages(&self) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        let mut collect_message = |message: Message| messages.push(message.with_default_campaign(&self.config));
        self.reader.peek_messages(None, MAX_DEAD_LETTERS, &mut collect_message).await?;
        Ok(messages)
    }

    /// Adds this queue's messages that are or may be for `campaign` to `totals`.
    pub async fn count_dead_letters(&self, campaign: &CampaignId, totals: &mut DeadLetterClaims) -> Result<()> {
        let backlog = self.read_depth().await?.backlog();
        let messages = if backlog > 0 { self.peek_messages().await? } else { Vec::new() };
        let unread_units = Units(backlog.saturating_sub(messages.len() as u64) as i64);
        if self.config.get_single_campaign().is_some() {
            totals.units_without_buyer += unread_units;
        } else {
            totals.units_without_campaign += unread_units;
        }
        for Message { campaign: owner, buyer, quantity, order, .. } in messages {
            match (owner, buyer) {
                (None, _) => totals.units_without_campaign += quantity,
                (Some(owner), _) if owner.is_certainly_different_from(campaign) => {}
                (Some(owner), _) if owner != *campaign => totals.units_without_campaign += quantity,
                (_, Some(buyer)) => totals.claims.push(Claim { buyer, units: quantity, id: order }),
                (_, None) => totals.units_without_buyer += quantity,
            }
        }
        Ok(())
    }

    /// Reads up to `MAX_DEAD_LETTERS` messages in order to list, replay or delete them.
    pub async fn open_dead_letter_session(&self, _permit: &WritePermit) -> Result<DeadLetterSession<'_>> {
        let Some(store) = &self.dead_letter_store else {
            return Err(Error::invalid_input(i18n::config::dead_letter_kind(&self.config.name)));
        };
        let session = store.open_session(MAX_DEAD_LETTERS).await?;
        let messages = match session.list_delivered_messages() {
            Some(messages) => messages,
            None => self.peek_messages().await?,
        };
        Ok(DeadLetterSession::new(&self.config.name, messages, session))
    }

    /// The Redis key or the RabbitMQ queue to which a replay into this queue writes.
    fn get_replay_destination(&self) -> &str {
        match &self.config.kind {
            QueueKind::Stream { key, .. } | QueueKind::List { key, .. } => key,
            QueueKind::RabbitMq { queue, .. } => queue,
            QueueKind::Journal | QueueKind::BullMq { .. } | QueueKind::Prometheus { .. } => &self.config.name,
        }
    }
}
