//! Monitoring. [`Collectors`] read the stores and send samples, a `MonitorState` accumulates the samples, and the
//! alert rules evaluate that state. The console, `status` and `watch` share all three.

mod alerts;
mod campaign;
mod collectors;
mod context;
mod measurement;
mod pool;
mod projection;
mod queue;
mod reading;
mod rules;
mod sample;
mod sample_cache;
mod scan_scheduler;
mod series;
mod service;
mod service_pools;
mod state;
mod throughput;

pub use alerts::{AlertTracker, AlertTransition, record_alert_transition};
pub use campaign::{CampaignState, StockBreakdown};
pub use collectors::{Collectors, read_all_sources};
pub use context::FocusedCampaign;
pub use pool::Pool;
pub use projection::StockProjection;
pub use queue::QueueState;
pub use reading::{Freshness, Reading};
pub use rules::Alert;
pub use sample::{CampaignListSample, Sample, ServerSample, TimestampedSample};
pub use series::TimeSeries;
pub use service::{ServiceReading, ServiceState, Traffic, is_accepted_outcome};
pub use state::{MonitorState, SourceStatus};

/// The default interval between order scans of a campaign whose counter and stock row are unchanged.
pub const IDLE_SCAN_INTERVAL: std::time::Duration = std::time::Duration::from_secs(60);
