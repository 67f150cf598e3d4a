//! Tests each connection and permission, and validates the mapping against live data. Writes nothing.

mod campaigns;
mod stores;

use futures_util::future::join_all;

use crate::config::{QueueRole, ServiceConfig};
use crate::domain::precondition::{Assumptions, CheckStatus};
use crate::error::{ErrorKind, Result};
use crate::i18n::{self, check as message};
use crate::monitor::ServiceReading;
use crate::runtime::progress::Progress;
use crate::shop::{CheckLevel, CheckResult, CheckScope, Checklist, PreconditionEvaluator, ShopBackend};

fn classify_result(result: Result<String>) -> (CheckLevel, String) {
    result.map_or_else(|error| (CheckLevel::Fail, error.message), |detail| (CheckLevel::Pass, detail))
}

/// Converts the `result` of a permission probe to a check. A denial is only a note, because monitoring works without
/// the permission.
pub fn classify_permission<T>(
    result: Result<T>,
    granted_detail: String,
    denied_detail: String,
) -> (CheckLevel, String) {
    match result {
        Err(error) if error.kind == ErrorKind::PermissionDenied => (CheckLevel::Note, denied_detail),
        other => classify_result(other.map(|_| granted_detail)),
    }
}

fn classify_precondition(CheckResult { status, evidence }: CheckResult) -> (CheckLevel, String) {
    let level = match status {
        CheckStatus::Holds | CheckStatus::Assumed => CheckLevel::Pass,
        CheckStatus::Unreadable => CheckLevel::Unknown,
        CheckStatus::Failed => CheckLevel::Fail,
    };
    (level, evidence)
}

async fn check_queue(shop: &dyn ShopBackend, evaluator: &dyn PreconditionEvaluator, index: usize) -> Checklist {
    let queue = &shop.queues().as_slice()[index];
    let mut checks = Checklist::default();
    let depth = queue.read_depth().await.map(|depth| message::queue_holds(i18n::format_message_count(depth.backlog())));
    let has_coverage = depth.is_ok() && queue.config.role == QueueRole::Claims;
    checks.add_check(&queue.config.name, classify_result(depth));
    if has_coverage && let Some(coverage) = evaluator.check_coverage(index).await {
        checks.add_check(&queue.config.name, classify_precondition(coverage));
    }
    checks
}

async fn check_service(shop: &dyn ShopBackend, service: &ServiceConfig) -> Checklist {
    let mut checks = Checklist::default();
    match ServiceReading::fetch(shop, service).await {
        Ok(reading) => {
            checks.add_check(&service.name, (CheckLevel::Pass, message::service_exports(reading.pools.len())));
            for (key, metric) in reading.missing_metrics {
                checks.add_check(&service.name, (CheckLevel::Fail, message::metric_not_exported(key, metric)));
            }
        }
        Err(error) => checks.add_check(&service.name, (CheckLevel::Fail, error.message)),
    }
    checks
}

/// Runs all checks. Fails only if it is cancelled.
pub async fn run_doctor(shop: &dyn ShopBackend, progress: &Progress) -> Result<Checklist> {
    progress.begin_stage(i18n::op::checking(), None);
    progress.run_until_cancelled(Box::pin(run_checks(shop, progress))).await
}

async fn run_checks(shop: &dyn ShopBackend, progress: &Progress) -> Result<Checklist> {
    let evaluator = shop.create_evaluator(Assumptions::NONE, progress);
    let queue_checks: Vec<_> =
        (0..shop.queues().as_slice().len()).map(|index| check_queue(shop, evaluator.as_ref(), index)).collect();
    let service_checks: Vec<_> = shop.config().services.iter().map(|service| check_service(shop, service)).collect();
    let (redis, database, state, queues, services) = tokio::join!(
        stores::check_redis(shop),
        stores::check_database(shop),
        stores::check_state(shop),
        join_all(queue_checks),
        join_all(service_checks)
    );
    let is_redis_reachable = redis.0.first().is_none_or(|connection| connection.level == CheckLevel::Pass);
    let is_database_reachable = database.0.first().is_some_and(|connection| connection.level == CheckLevel::Pass);
    let mut checks = Checklist([redis.0, database.0].concat());
    if is_database_reachable {
        checks.0.extend(campaigns::check_campaigns(shop, evaluator.as_ref(), is_redis_reachable, progress).await?.0);
        checks.0.extend(shop.run_checks(CheckScope::Statements).await?.0);
    }
    for (queue, queue_checks) in shop.queues().iter().zip(queues) {
        if is_redis_reachable || !queue.config.kind.is_in_redis() {
            checks.0.extend(queue_checks.0);
        }
    }
    checks.0.extend(services.into_iter().flat_map(|service| service.0).chain(state.0));
    checks.0.extend(shop.run_checks(CheckScope::ServerConfig).await?.0);
    Ok(checks)
}
