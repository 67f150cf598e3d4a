//! The AMQP properties with which a dead letter is published again or archived, and its original routing keys.

use std::collections::BTreeMap;

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde_json::{Value, json};

/// Where Spring AMQP records the routing key when it republishes a failed message.
const ORIGINAL_KEY_HEADER: &str = "x-original-routingKey";
const ORIGINAL_USER_HEADER: &str = "x-original-user-id";
const DEATH_HEADER: &str = "x-death";

type Headers = BTreeMap<ShortString, AMQPValue>;

fn get_header<'a>(table: &'a FieldTable, name: &str) -> Option<&'a AMQPValue> {
    table.inner().get(&ShortString::from(name))
}

fn get_items(value: Option<&AMQPValue>) -> &[AMQPValue] {
    match value {
        Some(AMQPValue::FieldArray(array)) => array.as_slice(),
        _ => &[],
    }
}

fn decode_string(value: &AMQPValue) -> Option<String> {
    match value {
        AMQPValue::LongString(text) => String::from_utf8(text.as_bytes().to_vec()).ok(),
        AMQPValue::ShortString(text) => Some(text.as_str().into()),
        _ => None,
    }
}

fn encode_string(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn describe_table(table: &FieldTable) -> Value {
    table.inner().iter().map(|(name, value)| (name.as_str(), describe_value(value))).collect()
}

fn describe_value(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::FieldTable(table) => describe_table(table),
        AMQPValue::FieldArray(array) => array.as_slice().iter().map(describe_value).collect(),
        _ => decode_string(value).map_or_else(|| json!(value), Value::from),
    }
}

/// The properties as JSON, in which headers that are UTF-8 are strings and not lists of bytes.
pub(super) fn describe_properties(properties: &BasicProperties) -> Value {
    let mut description = json!(properties);
    description["headers"] = properties.headers().as_ref().map(describe_table).into();
    description
}

/// The routing keys that the message may have had in `queue`, the most reliable first.
pub(super) fn list_original_keys(delivery: &Delivery, queue: &str) -> Vec<String> {
    let mut keys = Vec::new();
    if let Some(headers) = delivery.properties.headers() {
        for death in get_items(get_header(headers, DEATH_HEADER)) {
            if let AMQPValue::FieldTable(death) = death
                && get_header(death, "queue").and_then(decode_string).as_deref() == Some(queue)
            {
                keys.extend(get_items(get_header(death, "routing-keys")).iter().filter_map(decode_string));
            }
        }
        keys.extend(get_header(headers, ORIGINAL_KEY_HEADER).and_then(decode_string));
    }
    if !delivery.exchange.as_str().is_empty() {
        keys.push(delivery.routing_key.as_str().into());
    }
    keys.retain(|key| key.len() <= usize::from(u8::MAX));
    keys
}

/// Copies the properties for a publish by `user`. The broker rejects any other `user_id`, so that moves to a header.
fn copy_properties(source: &BasicProperties, user: &str, edit_headers: impl FnOnce(&mut Headers)) -> BasicProperties {
    let mut copy = BasicProperties::default();
    macro_rules! copy_fields {
        ($($getter:ident => $setter:ident),*) => {$(
            if let Some(value) = source.$getter() {
                copy = copy.$setter(Clone::clone(value));
            }
        )*};
    }
    copy_fields!(
        content_type => with_content_type, content_encoding => with_content_encoding,
        delivery_mode => with_delivery_mode, priority => with_priority, correlation_id => with_correlation_id,
        reply_to => with_reply_to, expiration => with_expiration, message_id => with_message_id,
        timestamp => with_timestamp, kind => with_type, app_id => with_app_id, cluster_id => with_cluster_id
    );
    let mut headers = source.headers().as_ref().map_or_else(Headers::new, |headers| headers.inner().clone());
    // `CC` and `BCC` would route the copy to further queues.
    headers.retain(|name, _| !["CC", "BCC", "x-delivery-count"].contains(&name.as_str()));
    match source.user_id() {
        Some(user_id) if user_id.as_str() == user => copy = copy.with_user_id(user_id.clone()),
        Some(user_id) => _ = headers.insert(ORIGINAL_USER_HEADER.into(), encode_string(user_id.as_str())),
        None => {}
    }
    edit_headers(&mut headers);
    copy.with_headers(headers.into())
}

/// Builds the properties of a copy that goes back into the dead-letter queue. The copy loses its routing key, so the
/// key is saved in `ORIGINAL_KEY_HEADER`.
pub(super) fn build_requeue_properties(delivery: &Delivery, user: &str) -> BasicProperties {
    copy_properties(&delivery.properties, user, |headers| {
        if !delivery.exchange.as_str().is_empty() {
            headers.entry(ORIGINAL_KEY_HEADER.into()).or_insert_with(|| encode_string(delivery.routing_key.as_str()));
        }
    })
}

/// Builds the properties of a replay. Removes `x-death`, because RabbitMQ before 4.0 can treat it as a dead-letter
/// cycle and drop the message. `bcc_key` is the name of the target queue, if the routing key differs from it.
pub(super) fn build_replay_properties(delivery: &Delivery, user: &str, bcc_key: Option<&str>) -> BasicProperties {
    copy_properties(&delivery.properties, user, |headers| {
        headers.retain(|name, _| name.as_str() != DEATH_HEADER);
        if let Some(key) = bcc_key {
            headers.insert("BCC".into(), AMQPValue::FieldArray(vec![encode_string(key)].into()));
        }
    })
}
