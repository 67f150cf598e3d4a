//! Parses and validates `config.toml`. Each section of the file has its own module.

mod alerts;
mod capabilities;
mod credentials;
mod endpoint;
mod input_file;
mod load;
mod queue;
mod redis;
mod serve;
mod service;
mod shop;
mod template;
mod values;
mod worker;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use alerts::{AlertsConfig, WebhookFormat};
pub use endpoint::{Address, Endpoint, Password};
pub use input_file::{TextEncoding, decode_text, parse_encoding, read_bytes, read_text};
pub use load::{ATTACHED_STARTER_CONFIG, NATIVE_STARTER_CONFIG, find_config_file};
pub use queue::{DEAD_LETTER_QUEUE_NAME, MessageFieldNames, QueueConfig, QueueKind, QueueRole};
pub use redis::{RedisConfig, RedisTopology};
use serde::Deserialize;
pub use serve::{ServeConfig, ServeLimits, parse_ip_range};
pub use service::{PoolMetrics, ServiceConfig, service_defaults};
pub use shop::{
    CounterConfig, CounterSemantics, HolderFormat, HoldersConfig, NegativeCounterPolicy, ShopConfig, ShopKind,
    SoldOutConfig,
};
pub use template::{KeyAffixes, KeyTemplate};
pub use values::{parse_duration, parse_ratio, parse_time, parse_units};
pub use worker::WorkerConfig;

use crate::domain::TimeZone;
use crate::error::{Error, Result};
use crate::i18n::{self, config as message};

const MAX_FILE_MEGABYTES: u64 = 1;
const SQL_SCHEMES: &[&str] = &["mysql", "mariadb", "postgres", "postgresql", "sqlite"];

/// The contents of `config.toml`. `docs/configuration.md` describes every key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default, deserialize_with = "values::deserialize_time_zone")]
    time_zone: Option<TimeZone>,
    #[serde(default)]
    pub production: bool,
    #[serde(default)]
    pub read_only: bool,
    pub redis: Option<RedisConfig>,
    pub database: Endpoint,
    pub state: Option<Endpoint>,
    pub shop: ShopConfig,
    #[serde(default, deserialize_with = "queue::deserialize_queues")]
    pub queues: Vec<QueueConfig>,
    #[serde(default)]
    pub services: Vec<ServiceConfig>,
    #[serde(default)]
    pub alerts: AlertsConfig,
    #[serde(default)]
    pub serve: ServeConfig,
    #[serde(default)]
    pub worker: WorkerConfig,
    /// The directory of the config file, against which relative paths are resolved.
    #[serde(skip)]
    pub base_directory: PathBuf,
}

impl Config {
    /// Reads and validates the file at `path`, expanding variables from the environment of this process.
    pub fn load(path: &Path) -> Result<Self> {
        // A variable that is not valid Unicode is reported as unset.
        Self::parse(&read_text(path, MAX_FILE_MEGABYTES)?, path, &|name| std::env::var(name).ok())
    }

    /// Parses and validates `source`, the text of the file at `path`. `environment` supplies the values of `${NAME}`.
    pub fn parse(source: &str, path: &Path, environment: load::Environment<'_>) -> Result<Self> {
        let mut config: Self = load::parse_toml(source, path, environment)?;
        let to_error = |description: String| Error::invalid_input(message::in_file(path.display(), description));
        if config.is_native() {
            config.apply_native_defaults().map_err(to_error)?;
        }
        config.validate().map_err(to_error)?;
        let absolute_path = std::path::absolute(path)
            .map_err(|cause| Error::invalid_input(i18n::cannot_read(path.display(), cause)))?;
        config.set_base_directory(absolute_path.parent().map(PathBuf::from).unwrap_or_default());
        Ok(config)
    }

    /// Returns the time zone in which times are entered and displayed. The default is the system time zone.
    pub fn get_time_zone(&self) -> TimeZone {
        self.time_zone.unwrap_or_default()
    }

    pub fn is_native(&self) -> bool {
        self.shop.kind == ShopKind::Native
    }

    /// Returns the database of the state store: `[state]`, or else a native shop's `[database]`. `None` means that
    /// the state store is a file in the user's data directory.
    pub fn get_state_endpoint(&self) -> Option<&Endpoint> {
        self.state.as_ref().or(self.is_native().then_some(&self.database))
    }

    /// Returns whether a pause may be logged in a local file while the state store is unreachable. A native shop
    /// needs this, because it can be paused in Redis while its database is down.
    pub fn has_local_audit_fallback(&self) -> bool {
        self.is_native()
    }

    /// Stores `directory` and resolves every `ca_file` against it.
    fn set_base_directory(&mut self, directory: PathBuf) {
        let queue_endpoints = self.queues.iter_mut().flat_map(|queue| match &mut queue.kind {
            QueueKind::RabbitMq { amqp, management, .. } => vec![amqp, management],
            QueueKind::Prometheus { url, .. } => vec![url],
            _ => Vec::new(),
        });
        let store_endpoints =
            self.redis.iter_mut().map(|redis| &mut redis.endpoint).chain([&mut self.database]).chain(&mut self.state);
        store_endpoints.chain(queue_endpoints).for_each(|endpoint| endpoint.resolve_ca_file(&directory));
        self.base_directory = directory;
    }

    /// Adds the built-in counter, queues and service of a native shop, so that they are monitored in the same way as
    /// those that an attached shop configures.
    fn apply_native_defaults(&mut self) -> Result<(), String> {
        let redis = self.redis.as_ref().ok_or_else(|| message::needs_redis(message::native_counter()))?;
        self.shop.apply_native_defaults()?;
        self.queues.splice(0..0, QueueConfig::build_native_queues(self.shop.key_prefix()));
        self.services.insert(0, ServiceConfig::build_native_service(redis.endpoint.url.clone()));
        Ok(())
    }

    fn validate(&self) -> Result<(), String> {
        self.database.url.require_scheme("[database] url", SQL_SCHEMES)?;
        if let Some(state) = &self.state {
            state.url.require_scheme("[state] url", SQL_SCHEMES)?;
        }
        if self.production && self.get_state_endpoint().is_none() {
            return Err(message::production_needs_state());
        }
        if self.redis.is_none()
            && let Some(setting) = self.find_setting_that_needs_redis()
        {
            return Err(message::needs_redis(setting));
        }
        if self.shop.synchronous && self.queues.iter().any(|queue| queue.role == QueueRole::Claims) {
            return Err(message::synchronous_with_queues());
        }
        self.shop.validate()?;
        self.alerts.validate()?;
        self.worker.validate(&self.queues)?;
        self.validate_unique_names()?;
        queue::validate_replay_targets(&self.queues)?;
        self.services.iter().try_for_each(ServiceConfig::validate)
    }

    /// Returns the name of the first setting that refers to a Redis key.
    fn find_setting_that_needs_redis(&self) -> Option<String> {
        if self.shop.counter.is_some() {
            Some("[shop.counter]".into())
        } else if !self.shop.sold_out.is_empty() {
            Some("`sold_out`".into())
        } else {
            self.queues.iter().find(|queue| queue.kind.is_in_redis()).map(|queue| message::queue(&queue.name))
        }
    }

    /// Fails if a name is used twice among the queues and services.
    fn validate_unique_names(&self) -> Result<(), String> {
        let queue_names = self.queues.iter().map(|queue| &queue.name);
        let service_names = self.services.iter().map(|service| &service.name);
        let mut seen_names = BTreeSet::new();
        match queue_names.chain(service_names).find(|name| !seen_names.insert(*name)) {
            Some(name) => Err(message::repeated_name(name)),
            None => Ok(()),
        }
    }
}
