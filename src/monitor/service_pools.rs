//! Finds the connection pools and thread pools in a service's Prometheus metrics.

use super::Pool;
use crate::config::ServiceConfig;
use crate::stores::scrape::{Metrics, Sample};

/// The names of the metrics of one type of pool. A name is empty if the pool has no such metric.
#[derive(Clone, Copy)]
struct PoolMetrics<'a> {
    /// The pool's name if its metrics have no name label.
    name: &'a str,
    used: &'a str,
    limit: &'a str,
    waiting: &'a str,
}

/// The pools of common libraries, which need no configuration.
const KNOWN_POOLS: [PoolMetrics; 8] = [
    PoolMetrics {
        name: "hikari",
        used: "hikaricp_connections_active",
        limit: "hikaricp_connections_max",
        waiting: "hikaricp_connections_pending",
    },
    PoolMetrics {
        name: "hikari",
        used: "hikaricp_active_connections",
        limit: "hikaricp_max_connections",
        waiting: "hikaricp_pending_threads",
    },
    PoolMetrics { name: "jdbc", used: "jdbc_connections_active", limit: "jdbc_connections_max", waiting: "" },
    PoolMetrics {
        name: "tomcat threads",
        used: "tomcat_threads_busy_threads",
        limit: "tomcat_threads_config_max_threads",
        waiting: "",
    },
    PoolMetrics {
        name: "tomcat connections",
        used: "tomcat_connections_current_connections",
        limit: "tomcat_connections_config_max_connections",
        waiting: "",
    },
    PoolMetrics {
        name: "executor",
        used: "executor_active_threads",
        limit: "executor_pool_max_threads",
        waiting: EXECUTOR_QUEUE_METRIC,
    },
    PoolMetrics {
        name: "commons-pool2",
        used: "commons_pool2_num_active_objects",
        limit: "",
        waiting: "commons_pool2_num_waiters_threads",
    },
    PoolMetrics {
        name: "go sql",
        used: "go_sql_in_use_connections",
        limit: "go_sql_max_open_connections",
        waiting: "",
    },
];
/// Java's `Integer.MAX_VALUE`, which pools report if they have no limit.
const UNBOUNDED_LIMIT: f64 = 2_147_483_647.0;
const EXECUTOR_QUEUE_METRIC: &str = "executor_queued_tasks";
const MAX_POOLS_PER_METRIC: usize = 100;

/// Returns the pools of the known libraries and those that `service` configures. A single pool takes the service's name.
pub(super) fn find_pools(metrics: &Metrics, service: &ServiceConfig) -> Vec<Pool> {
    // Spring reports a Hikari pool a second time under `jdbc_`.
    let has_hikari =
        KNOWN_POOLS.iter().any(|pool| pool.name == "hikari" && metrics.select_samples(pool.used).next().is_some());
    let known = KNOWN_POOLS.into_iter().filter(|pool| !(has_hikari && pool.name == "jdbc"));
    let configured = service.pools.iter().map(|pool| PoolMetrics {
        name: &pool.name,
        used: &pool.used,
        limit: pool.limit.as_deref().unwrap_or(""),
        waiting: pool.waiting.as_deref().unwrap_or(""),
    });
    let mut pools: Vec<_> =
        known.chain(configured).flat_map(|names| read_pools(metrics, &service.name, names)).collect();
    if let [only_pool] = &mut pools[..] {
        only_pool.name = service.name.clone();
    }
    pools
}

/// Returns one pool for each series of the metric `names.used`.
fn read_pools(metrics: &Metrics, service_name: &str, names: PoolMetrics<'_>) -> Vec<Pool> {
    let PoolMetrics { name: default_name, used, limit, waiting } = names;
    let build_pool = |sample: &Sample| {
        let find_with_same_labels = |metric| {
            metrics.select_samples(metric).find(|other| other.labels == sample.labels).map(|other| other.value)
        };
        let label_name = ["pool", "name", "db_name"].into_iter().find_map(|label| sample.labels.get(label));
        let are_waiters_blocked = if waiting == EXECUTOR_QUEUE_METRIC {
            // A scheduler's queue holds tasks that are not yet due. Other executors queue once their core threads are busy.
            let is_scheduler = label_name.is_some_and(|name| name.to_lowercase().contains("schedul"));
            !is_scheduler
                && find_with_same_labels("executor_pool_core_threads")
                    .is_some_and(|core_count| sample.value >= core_count.max(1.0))
        } else {
            // A pool that exports its limit as unbounded, or has nothing in use, has spare capacity.
            find_with_same_labels(limit).is_none() && sample.value > 0.0
        };
        Pool {
            are_waiters_blocked,
            name: format!("{service_name} {}", label_name.unwrap_or(default_name)),
            used: sample.value as u64,
            limit: find_with_same_labels(limit)
                .filter(|limit| (1.0..UNBOUNDED_LIMIT).contains(limit))
                .map(|limit| limit as u64),
            waiting: find_with_same_labels(waiting).map(|waiting| waiting as u64),
        }
    };
    // With virtual threads Tomcat reports -1.
    metrics
        .select_samples(used)
        .filter(|sample| sample.value >= 0.0)
        .take(MAX_POOLS_PER_METRIC)
        .map(build_pool)
        .collect()
}
