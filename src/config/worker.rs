//! `[worker]`: the settings of `flashops worker`.

use serde::Deserialize;

use super::queue::{QueueConfig, QueueKind, QueueRole};
use crate::i18n::config as message;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkerConfig {
    /// The name of the RabbitMQ queue that carries claims from the journal to the ledger.
    #[serde(rename = "through")]
    pub transport_queue: Option<String>,
}

impl WorkerConfig {
    /// Fails unless the key `through` is absent, or names a RabbitMQ claim queue that carries every campaign.
    pub(super) fn validate(&self, queues: &[QueueConfig]) -> Result<(), String> {
        let Some(name) = &self.transport_queue else { return Ok(()) };
        let is_valid_transport = |queue: &QueueConfig| {
            queue.name == *name
                && queue.role == QueueRole::Claims
                && queue.campaigns.is_none()
                && matches!(queue.kind, QueueKind::RabbitMq { .. })
        };
        if queues.iter().any(is_valid_transport) { Ok(()) } else { Err(message::bad_through(name)) }
    }
}
