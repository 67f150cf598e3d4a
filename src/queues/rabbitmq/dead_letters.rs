//! Unacknowledged deliveries from a RabbitMQ dead-letter queue. AMQP has no way to read a message without delivering it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, ExchangeDeclareOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ExchangeKind, PublisherConfirm};
use serde_json::{Value, json};

use super::properties::{build_replay_properties, build_requeue_properties, describe_properties, list_original_keys};
use super::topology::Topology;
use super::{DEFAULT_EXCHANGE, REPLY_SUCCESS, RabbitMq};
use crate::error::{Context, Error, Result};
use crate::i18n::{self, store as message};
use crate::queues::Message;
use crate::queues::dead_letters::{BrokerSession, DeadLetterStore};

const REQUEUE_BATCH_SIZE: usize = 100;

struct RabbitMqSession<'a> {
    broker: &'a RabbitMq,
    /// A separate connection, so that a broker alarm that blocks it does not stop the depth readings.
    connection: Connection,
    /// Only gets and acknowledges, so a rejected publish cannot close it and requeue the deliveries.
    channel: Channel,
    publish_channel: Channel,
    deliveries: Vec<Delivery>,
    unacknowledged_indexes: BTreeSet<usize>,
    /// A quorum queue counts each requeue toward its delivery limit, 20 by default from 4.0, and then drops the message.
    has_delivery_limit: bool,
    target_topology: Option<Topology>,
    replay_exchange: Option<String>,
}

fn generate_resource_name() -> String {
    format!("flashops.{:016x}", rand::random::<u64>())
}

impl RabbitMq {
    async fn open_publish_channel(&self, connection: &Connection) -> Result<Channel> {
        let channel = self.call_amqp(connection.create_channel()).await?;
        self.call_amqp(channel.confirm_select(Default::default())).await?;
        Ok(channel)
    }

    /// Publishes an unroutable message, which fails without write permission or during a broker alarm.
    async fn check_publishing(&self, channel: &Channel) -> Result<()> {
        let key = generate_resource_name().into();
        let publish = channel.basic_publish(DEFAULT_EXCHANGE.into(), key, Default::default(), &[], Default::default());
        let result = self.call_amqp(async { publish.await?.await }).await;
        result.map(drop).map_err(|error| Error::failed(i18n::queue::requeue_unavailable(&self.queue, error)))
    }
}

#[async_trait]
impl DeadLetterStore for RabbitMq {
    fn is_read_a_delivery(&self) -> bool {
        true
    }

    async fn open_session<'a>(&'a self, max_count: usize) -> Result<Box<dyn BrokerSession + 'a>> {
        let details = self.read_queue_details().await?;
        let has_delivery_limit = details["type"] == "quorum" || details["arguments"]["x-queue-type"] == "quorum";
        let connection = self.connect().await?;
        let channel = self.call_amqp(connection.create_channel()).await?;
        let publish_channel = self.open_publish_channel(&connection).await?;
        if has_delivery_limit {
            self.check_publishing(&publish_channel).await?;
        }
        let mut deliveries = Vec::new();
        while deliveries.len() < max_count
            && let Some(reply) =
                self.call_amqp(channel.basic_get(self.queue.as_str().into(), Default::default())).await?
        {
            deliveries.push(reply.delivery);
        }
        Ok(Box::new(RabbitMqSession {
            broker: self,
            connection,
            channel,
            publish_channel,
            unacknowledged_indexes: (0..deliveries.len()).collect(),
            deliveries,
            has_delivery_limit,
            target_topology: None,
            replay_exchange: None,
        }))
    }
}

impl RabbitMqSession<'_> {
    async fn publish_copy(
        &self,
        index: usize,
        exchange: &str,
        routing_key: &str,
        properties: BasicProperties,
    ) -> Result<PublisherConfirm> {
        // Without `mandatory` the broker confirms a message that it could not route, and drops it.
        let options = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
        let body = &self.deliveries[index].data;
        self.broker
            .call_amqp(self.publish_channel.basic_publish(
                exchange.into(),
                routing_key.into(),
                options,
                body,
                properties,
            ))
            .await
    }

    async fn wait_for_confirm(&self, confirm: PublisherConfirm, queue: &str) -> Result<()> {
        match self.broker.call_amqp(confirm).await? {
            Confirmation::Ack(None) => Ok(()),
            _ => Err(Error::failed(message::rabbit_unconfirmed(queue))),
        }
    }

    /// A temporary fanout exchange that is bound to `queue` alone.
    async fn declare_replay_exchange(&mut self, queue: &str) -> Result<String> {
        if let Some(name) = &self.replay_exchange {
            return Ok(name.clone());
        }
        let name = generate_resource_name();
        let channel = &self.publish_channel;
        let options = ExchangeDeclareOptions { auto_delete: true, ..ExchangeDeclareOptions::default() };
        let declare = channel.exchange_declare(name.as_str().into(), ExchangeKind::Fanout, options, Default::default());
        self.broker.call_amqp(declare).await?;
        self.replay_exchange = Some(name.clone());
        let bind =
            channel.queue_bind(queue.into(), name.as_str().into(), "".into(), Default::default(), Default::default());
        self.broker.call_amqp(bind).await?;
        Ok(name)
    }

    /// Publishes the message at `index` to `queue` and to no other, with a routing key that the queue's dead-letter
    /// exchange routes if the message fails again.
    async fn publish_replay(&mut self, index: usize, queue: &str) -> Result<()> {
        let topology = match &mut self.target_topology {
            Some(topology) => topology,
            empty => empty.insert(self.broker.read_topology().await?),
        };
        let replay_key = topology.select_replay_key(queue, list_original_keys(&self.deliveries[index], queue));
        let routing_key = replay_key.as_deref().unwrap_or(queue);
        let mut exchange = DEFAULT_EXCHANGE.to_owned();
        let mut bcc_key = None;
        if routing_key != queue && topology.has_queue(routing_key) {
            // The default exchange would also deliver it to the queue that has the name of the key.
            exchange = self
                .declare_replay_exchange(queue)
                .await
                .with_context(|error| i18n::queue::replay_exchange_failed(queue, routing_key, error))?;
        } else if routing_key != queue {
            bcc_key = Some(queue);
        }
        let properties = build_replay_properties(&self.deliveries[index], &self.broker.amqp.user(), bcc_key);
        let confirm = self.publish_copy(index, &exchange, routing_key, properties).await?;
        self.wait_for_confirm(confirm, queue).await
    }

    /// Replaces each remaining delivery with a copy at the tail of its queue, whose delivery count is zero.
    async fn republish_remaining(&mut self) -> Result<()> {
        let broker = self.broker;
        let indexes = self.list_remaining_indexes();
        for batch in indexes.chunks(REQUEUE_BATCH_SIZE) {
            let mut confirms = Vec::new();
            for index in batch {
                let properties = build_requeue_properties(&self.deliveries[*index], &broker.amqp.user());
                confirms.push(self.publish_copy(*index, DEFAULT_EXCHANGE, &broker.queue, properties).await?);
            }
            let mut last_confirmed_index = None;
            let mut result = Ok(());
            for (index, confirm) in batch.iter().zip(confirms) {
                result = self.wait_for_confirm(confirm, &broker.queue).await;
                if result.is_err() {
                    break;
                }
                last_confirmed_index = Some(*index);
            }
            if let Some(last_index) = last_confirmed_index {
                let tag = self.deliveries[last_index].delivery_tag;
                broker.call_amqp(self.channel.basic_ack(tag, BasicAckOptions { multiple: true })).await?;
                self.unacknowledged_indexes = self.unacknowledged_indexes.split_off(&(last_index + 1));
            }
            result?;
        }
        Ok(())
    }

    async fn reopen_publish_channel(&mut self) -> Result<()> {
        if !self.publish_channel.status().connected() {
            self.publish_channel = self.broker.open_publish_channel(&self.connection).await?;
        }
        Ok(())
    }

    async fn delete_replay_exchange(&mut self) -> Result<()> {
        let Some(name) = self.replay_exchange.take() else { return Ok(()) };
        self.reopen_publish_channel().await?;
        self.broker.call_amqp(self.publish_channel.exchange_delete(name.into(), Default::default())).await
    }
}

#[async_trait]
impl BrokerSession for RabbitMqSession<'_> {
    fn list_delivered_messages(&self) -> Option<Vec<Message>> {
        let config = &self.broker.config;
        let parse_message = |delivery: &Delivery| {
            Message::from_body(delivery.data.clone(), &config.fields, false).with_default_campaign(config)
        };
        Some(self.deliveries.iter().map(parse_message).collect())
    }

    /// Adds the exchange, the routing key and the properties, so that an operator can publish the message manually.
    async fn build_archive(&self, index: usize, message: &Message) -> Result<Value> {
        let Delivery { exchange, routing_key, properties, .. } = &self.deliveries[index];
        let mut archive = message.to_archive();
        archive["amqp"] = json!({
            "exchange": exchange.as_str(),
            "routing_key": routing_key.as_str(),
            "properties": describe_properties(properties),
        });
        Ok(archive)
    }

    fn is_replay_atomic(&self, _destination: &str) -> bool {
        false
    }

    async fn replay_message(&mut self, index: usize, message: &Message, destination: &str) -> Result<bool> {
        self.publish_replay(index, destination).await?;
        self.delete_message(index, message).await
    }

    async fn delete_message(&mut self, index: usize, _message: &Message) -> Result<bool> {
        self.broker.call_amqp(self.channel.basic_ack(self.deliveries[index].delivery_tag, Default::default())).await?;
        self.unacknowledged_indexes.remove(&index);
        Ok(true)
    }

    /// Without a delivery limit there is nothing to do: the broker requeues the deliveries when the channel closes.
    async fn requeue_remaining(&mut self) -> Result<()> {
        if !self.has_delivery_limit {
            return Ok(());
        }
        self.reopen_publish_channel().await?;
        self.republish_remaining().await
    }

    fn list_remaining_indexes(&self) -> Vec<usize> {
        self.unacknowledged_indexes.iter().copied().collect()
    }

    async fn close(&mut self) -> Result<()> {
        let result = self.delete_replay_exchange().await;
        // However the connection ends, the broker requeues what was not acknowledged, so a failed close loses nothing.
        _ = self.broker.call_amqp(self.channel.close(REPLY_SUCCESS, "".into())).await;
        _ = self.broker.call_amqp(self.connection.close(REPLY_SUCCESS, "".into())).await;
        result
    }
}
