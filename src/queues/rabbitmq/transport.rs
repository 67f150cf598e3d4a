//! Publishes and consumes opaque payloads on a RabbitMQ queue, which transports a native shop's claims.

use futures_util::{Stream, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection};

use super::{DEFAULT_EXCHANGE, RabbitMq};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::store as message;

const PERSISTENT_DELIVERY_MODE: u8 = 2;
const PREFETCH_COUNT: u16 = 64;

/// A publisher and consumer. It has its own connection, because a broker alarm blocks a connection that publishes.
pub struct ClaimTransport<'a> {
    broker: &'a RabbitMq,
    channel: Channel,
    _connection: Connection,
}

/// Messages that arrived together, and are acknowledged together.
pub struct DeliveryBatch {
    pub payloads: Vec<Vec<u8>>,
    last_delivery_tag: u64,
}

async fn collect_batch(broker: &RabbitMq, deliveries: Vec<lapin::Result<Delivery>>) -> Result<DeliveryBatch> {
    let mut batch = DeliveryBatch { payloads: Vec::new(), last_delivery_tag: 0 };
    for delivery in deliveries {
        let delivery = broker.call_amqp(async { delivery }).await?;
        batch.last_delivery_tag = delivery.delivery_tag;
        batch.payloads.push(delivery.data);
    }
    Ok(batch)
}

impl<'a> ClaimTransport<'a> {
    /// Connects, and declares the queue as durable if it does not exist.
    pub(in crate::queues) async fn open(broker: &'a RabbitMq) -> Result<Self> {
        let connection = broker.connect().await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        let declare_queue = async |options| {
            // A failed declaration closes its channel.
            let channel = broker.call_amqp(connection.create_channel()).await?;
            let declare = channel.queue_declare(broker.queue.as_str().into(), options, Default::default());
            broker.call_amqp(declare).await.map(|_| channel)
        };
        let channel = match declare_queue(passive).await {
            Err(error) if error.kind != ErrorKind::Unreachable => declare_queue(durable).await?,
            channel => channel?,
        };
        broker.call_amqp(channel.confirm_select(Default::default())).await?;
        Ok(Self { broker, channel, _connection: connection })
    }

    /// Returns when the broker confirms that `payload` is in the queue.
    pub async fn publish_message(&self, payload: &[u8]) -> Result<()> {
        let queue = self.broker.queue.as_str();
        // Without `mandatory` the broker confirms a message that it could not route, and drops it.
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT_DELIVERY_MODE);
        let publish = self.channel.basic_publish(DEFAULT_EXCHANGE.into(), queue.into(), options, payload, properties);
        match self.broker.call_amqp(async { publish.await?.await }).await? {
            Confirmation::Ack(None) => Ok(()),
            _ => Err(Error::failed(message::rabbit_refused(queue))),
        }
    }

    /// Starts a consumer. The stream ends if the broker cancels it.
    pub async fn consume_messages(&self) -> Result<impl Stream<Item = Result<DeliveryBatch>> + Unpin> {
        let broker = self.broker;
        broker.call_amqp(self.channel.basic_qos(PREFETCH_COUNT, Default::default())).await?;
        let queue = broker.queue.as_str().into();
        let consume = self.channel.basic_consume(queue, "".into(), Default::default(), Default::default());
        let chunks = broker.call_amqp(consume).await?.ready_chunks(usize::from(PREFETCH_COUNT / 2));
        Ok(Box::pin(chunks.then(move |deliveries| collect_batch(broker, deliveries))))
    }

    /// Acknowledges `batch` and all earlier deliveries.
    pub async fn acknowledge_batch(&self, batch: &DeliveryBatch) -> Result<()> {
        self.broker.call_amqp(self.channel.basic_ack(batch.last_delivery_tag, BasicAckOptions { multiple: true })).await
    }
}
