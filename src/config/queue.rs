//! `[[queues]]`: the queues that carry claims or dead letters.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::endpoint::{Address, Endpoint, HTTP_SCHEMES, Password};
use crate::domain::CampaignId;
use crate::i18n::config as message;

/// The name of a native shop's dead-letter queue, which is also the suffix of its Redis key.
pub const DEAD_LETTER_QUEUE_NAME: &str = "dead-letters";

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RawQueueConfig")]
pub struct QueueConfig {
    pub name: String,
    pub kind: QueueKind,
    /// The campaigns whose messages the queue carries, or `None` for all campaigns.
    pub campaigns: Option<Vec<CampaignId>>,
    pub role: QueueRole,
    /// The name of the claim queue to which dead letters are replayed.
    pub replay_to: Option<String>,
    pub fields: MessageFieldNames,
}

#[derive(Clone, Debug)]
pub enum QueueKind {
    /// The journals of a native shop.
    Journal,
    /// A Redis stream. `group` is optional only for dead letters.
    Stream {
        key: String,
        group: Option<String>,
    },
    List {
        key: String,
        active_key: Option<String>,
    },
    /// A BullMQ queue, or its failed set if the role is `DeadLetters`.
    BullMq {
        key: String,
        /// The names of the jobs that are claims.
        job_names: Option<Vec<String>>,
    },
    RabbitMq {
        amqp: Endpoint,
        management: Endpoint,
        queue: String,
    },
    Prometheus {
        url: Endpoint,
        metric: String,
        labels: BTreeMap<String, String>,
    },
}

impl QueueKind {
    pub fn is_in_redis(&self) -> bool {
        matches!(self, Self::Journal | Self::Stream { .. } | Self::List { .. } | Self::BullMq { .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Stream { .. } => "stream",
            Self::List { .. } => "list",
            Self::BullMq { .. } => "bullmq",
            Self::RabbitMq { .. } => "rabbitmq",
            Self::Prometheus { .. } => "prometheus",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueRole {
    #[default]
    Claims,
    DeadLetters,
}

/// The names of the message fields that flashops reads. No other part of a message is read or displayed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MessageFieldNames {
    pub campaign: Option<String>,
    pub buyer: Option<String>,
    pub quantity: Option<String>,
    pub order: Option<String>,
}

impl QueueConfig {
    /// Returns the built-in queues of a native shop: the journal and the dead-letter stream.
    pub(super) fn build_native_queues(key_prefix: &str) -> [Self; 2] {
        let journal = Self {
            name: "journal".into(),
            kind: QueueKind::Journal,
            campaigns: None,
            role: QueueRole::Claims,
            replay_to: None,
            fields: MessageFieldNames::default(),
        };
        let dead_letters = Self {
            name: DEAD_LETTER_QUEUE_NAME.into(),
            kind: QueueKind::Stream { key: format!("{key_prefix}:{DEAD_LETTER_QUEUE_NAME}"), group: None },
            campaigns: None,
            role: QueueRole::DeadLetters,
            replay_to: None,
            fields: MessageFieldNames {
                campaign: Some("campaign".into()),
                buyer: Some("buyer".into()),
                quantity: Some("quantity".into()),
                order: Some("claim".into()),
            },
        };
        [journal, dead_letters]
    }

    /// Returns whether the queue can contain messages of `campaign`.
    pub fn carries_campaign(&self, campaign: &CampaignId) -> bool {
        self.campaigns.as_ref().is_none_or(|campaigns| campaigns.contains(campaign))
    }

    /// Returns the campaign of every message, if `campaigns` lists exactly one.
    pub fn get_single_campaign(&self) -> Option<&CampaignId> {
        self.campaigns.as_deref().filter(|campaigns| campaigns.len() == 1)?.first()
    }
}

/// A `[[queues]]` entry before validation. One struct has the keys of every kind, because a tagged enum would lose the
/// line number of an unknown key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawQueueConfig {
    name: String,
    kind: RawQueueKind,
    campaigns: Option<Vec<CampaignId>>,
    #[serde(default)]
    role: QueueRole,
    replay_to: Option<String>,
    #[serde(default)]
    fields: MessageFieldNames,
    key: Option<String>,
    group: Option<String>,
    active_key: Option<String>,
    job_names: Option<Vec<String>>,
    url: Option<Address>,
    password: Option<Password>,
    ca_file: Option<std::path::PathBuf>,
    management: Option<Address>,
    queue: Option<String>,
    metric: Option<String>,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RawQueueKind {
    Stream,
    List,
    BullMq,
    RabbitMq,
    Prometheus,
}

impl TryFrom<RawQueueConfig> for QueueConfig {
    type Error = String;
    fn try_from(mut raw: RawQueueConfig) -> Result<Self, String> {
        let section = message::queue(&raw.name);
        macro_rules! take_required {
            ($key:ident) => {
                raw.$key.take().ok_or_else(|| message::needs(&section, stringify!($key)))?
            };
        }
        let kind = match raw.kind {
            RawQueueKind::Stream if raw.role == QueueRole::DeadLetters => {
                QueueKind::Stream { key: take_required!(key), group: raw.group.take() }
            }
            RawQueueKind::Stream => QueueKind::Stream { key: take_required!(key), group: Some(take_required!(group)) },
            RawQueueKind::List => QueueKind::List { key: take_required!(key), active_key: raw.active_key.take() },
            RawQueueKind::BullMq if raw.job_names.as_ref().is_some_and(Vec::is_empty) => {
                return Err(crate::i18n::queue::job_names_empty(&raw.name));
            }
            RawQueueKind::BullMq => QueueKind::BullMq {
                key: take_required!(key).trim_end_matches(':').into(),
                job_names: raw.job_names.take(),
            },
            RawQueueKind::RabbitMq => {
                let url = take_required!(url);
                let management = take_required!(management);
                let ca_file = raw.ca_file.take();
                url.require_scheme("`url`", if ca_file.is_some() { &["amqps"] } else { &["amqp", "amqps"] })?;
                management.require_scheme("`management`", if ca_file.is_some() { &["https"] } else { HTTP_SCHEMES })?;
                let amqp = Endpoint::new(url, raw.password.take()).with_ca_file(ca_file.clone());
                QueueKind::RabbitMq {
                    amqp,
                    management: Endpoint::new(management, None).with_ca_file(ca_file),
                    queue: take_required!(queue),
                }
            }
            RawQueueKind::Prometheus => {
                let url = take_required!(url);
                url.require_scheme("`url`", if raw.ca_file.is_some() { &["https"] } else { HTTP_SCHEMES })?;
                let url = Endpoint::new(url, raw.password.take()).with_ca_file(raw.ca_file.take());
                QueueKind::Prometheus {
                    url,
                    metric: take_required!(metric),
                    labels: raw.labels.take().unwrap_or_default(),
                }
            }
        };
        // The match above took every key that applies to this kind, so any key that is still set is an error.
        macro_rules! reject_if_set {
            ($($key:ident),*) => {$(
                if raw.$key.is_some() {
                    return Err(message::not_for_kind(&section, stringify!($key)));
                }
            )*};
        }
        reject_if_set!(key, group, active_key, job_names, url, password, ca_file, management, queue, metric, labels);
        if raw.role == QueueRole::Claims {
            reject_if_set!(replay_to);
        } else if matches!(raw.kind, RawQueueKind::BullMq) {
            return Err(crate::i18n::queue::failed_set_is_implicit(&raw.name));
        } else if matches!(raw.kind, RawQueueKind::Prometheus) {
            return Err(message::dead_letter_kind(&raw.name));
        }
        let RawQueueConfig { name, campaigns, role, replay_to, fields, .. } = raw;
        Ok(Self { name, kind, campaigns, role, replay_to, fields })
    }
}

/// Deserializes `[[queues]]`, and appends the failed set of each BullMQ queue as the dead-letter queue `NAME:failed`.
pub(super) fn deserialize_queues<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<QueueConfig>, D::Error> {
    let mut queues = Vec::<QueueConfig>::deserialize(deserializer)?;
    let build_failed_set = |queue: &QueueConfig| QueueConfig {
        name: format!("{}:failed", queue.name),
        role: QueueRole::DeadLetters,
        replay_to: Some(queue.name.clone()),
        ..queue.clone()
    };
    let failed_sets: Vec<_> =
        queues.iter().filter(|queue| matches!(queue.kind, QueueKind::BullMq { .. })).map(build_failed_set).collect();
    queues.extend(failed_sets);
    Ok(queues)
}

/// Fails unless each `replay_to` names a claim queue of the same kind as its dead-letter queue.
pub(super) fn validate_replay_targets(queues: &[QueueConfig]) -> Result<(), String> {
    for queue in queues {
        let Some(target_name) = &queue.replay_to else { continue };
        let is_valid_target = |target: &QueueConfig| {
            target.name == *target_name && target.role == QueueRole::Claims && target.kind.name() == queue.kind.name()
        };
        if !queues.iter().any(is_valid_target) {
            return Err(message::bad_replay_to(&queue.name));
        }
    }
    Ok(())
}
