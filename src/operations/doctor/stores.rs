//! Checks the connection to each store, its encryption, and the user's permissions.

use super::{classify_permission, classify_result};
use crate::i18n::{self, check as message};
use crate::shop::{CheckLevel, Checklist, ShopBackend};
use crate::state;
use crate::stores::sql::Database;

/// Returns the connection check first.
pub(super) async fn check_redis(shop: &dyn ShopBackend) -> Checklist {
    let mut checks = Checklist::default();
    let Some(redis) = shop.redis() else { return checks };
    let ping_result = redis.ping().await;
    checks.add_check("redis", classify_result(ping_result.clone().map(|()| message::connected(redis.address()))));
    if ping_result.is_ok() {
        checks
            .add_check("redis", classify_permission(redis.read_info().await, message::may_info(), message::no_info()));
        // Writes use EVALSHA and SCRIPT LOAD, which an ACL can allow without EVAL.
        let script_result = redis.run_read_only_script::<()>(&redis::Script::new("return 1").prepare_invoke()).await;
        checks.add_check("redis", classify_permission(script_result, message::may_script(), message::no_script()));
    }
    checks
}

async fn check_tls(db: &Database) -> (CheckLevel, String) {
    match db.get_tls_status().await {
        Ok(status) => (if status.is_exposed() { CheckLevel::Warn } else { CheckLevel::Pass }, status.describe(db)),
        Err(error) => (CheckLevel::Unknown, error.message),
    }
}

/// Returns the connection check first.
pub(super) async fn check_database(shop: &dyn ShopBackend) -> Checklist {
    let mut checks = Checklist::default();
    let ping_result = shop.db().measure_round_trip().await.map(drop);
    checks
        .add_check("database", classify_result(ping_result.clone().map(|()| message::connected(shop.db().address()))));
    if ping_result.is_ok() && shop.db().sqlite_file().is_none() {
        checks.add_check("database", check_tls(shop.db()).await);
        let sessions = shop.db().read_sessions().await;
        let blocker_error = sessions.as_ref().ok().and_then(|sessions| sessions.as_ref()?.blocker_error.clone());
        checks.add_check(
            "database",
            match blocker_error {
                Some(error) => (CheckLevel::Note, error.message),
                None => classify_permission(sessions, message::may_see_sessions(), message::no_sessions()),
            },
        );
    }
    checks
}

pub(super) async fn check_state(shop: &dyn ShopBackend) -> Checklist {
    let db = shop.state().connection();
    let mut checks = Checklist::default();
    let schema_version = shop.state().read_schema_version().await;
    let has_own_server = schema_version.is_ok() && shop.config().state.is_some() && db.sqlite_file().is_none();
    let outcome = match schema_version {
        Ok(state::STATE_SCHEMA_VERSION) => (CheckLevel::Pass, message::connected(db.address())),
        Ok(_) if db.sqlite_file().is_some() => (CheckLevel::Pass, message::state_on_first_write(db.address())),
        Ok(0) => (CheckLevel::Fail, i18n::store::state_not_migrated()),
        Ok(schema_version) => (CheckLevel::Warn, message::state_outdated(schema_version, state::STATE_SCHEMA_VERSION)),
        Err(error) => (CheckLevel::Fail, error.message),
    };
    checks.add_check("state", outcome);
    if has_own_server {
        checks.add_check("state", check_tls(db).await);
    }
    checks
}
