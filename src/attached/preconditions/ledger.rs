//! `ledger_current`: whether the database is the primary, and no transaction is holding back an order.

use std::collections::BTreeSet;

use super::Evaluator;
use crate::attached::AttachedShop;
use crate::error::{ErrorKind, Result};
use crate::i18n::{self, precondition as message};
use crate::shop::{CheckResult, ResolvedCampaign, ShopReader, check_ledger_role, open_mapped_tables};
use crate::stores::redis::ignore_permission_error;
use crate::stores::sql::Dialect;
use crate::stores::sql::activity::{LockWait, LockWaitCounts};

/// The open transactions and lock waits at the start of a quiescence window.
pub(super) enum TransactionWatch {
    /// The transactions that were writing to the mapped tables.
    Postgres(BTreeSet<String>),
    /// `None` once no lock wait can have lasted.
    MySql(Option<OpenLockWaits>),
    Sqlite,
}

pub(super) struct OpenLockWaits {
    counts: LockWaitCounts,
    /// `None` if this user may not list them.
    waits: Option<Vec<LockWait>>,
}

impl Evaluator<'_> {
    pub(super) async fn check_role(&self, campaign: &ResolvedCampaign) -> Result<CheckResult> {
        self.role.get_or_try_init(|| check_ledger_role(self.shop.ledger(), campaign)).await.cloned()
    }
}

impl AttachedShop {
    async fn list_postgres_writers(&self, campaign: &ResolvedCampaign) -> Result<BTreeSet<String>> {
        let mut snapshot = open_mapped_tables(self.ledger(), campaign).await?;
        let writers = snapshot.list_concurrent_writers().await;
        snapshot.finish(writers).await
    }

    /// Returns why the ledger may lack an order of `campaign`, if an open transaction has changed its rows.
    /// It compares committed with uncommitted rows, which needs no `PROCESS` privilege.
    pub(super) async fn check_uncommitted_rows(
        &self,
        campaign: &ResolvedCampaign,
        committed: &crate::domain::LedgerTotals,
    ) -> Result<Option<CheckResult>> {
        if self.db().dialect() != Dialect::MySql {
            return Ok(None);
        }
        let uncommitted = self.ledger().read_uncommitted_ledger(campaign).await?;
        let describe = |ledger: &crate::domain::LedgerTotals| {
            message::live_and_remaining(ledger.live_units(), i18n::format_or_dash(ledger.remaining))
        };
        let evidence = message::uncommitted_rows(describe(committed), describe(&uncommitted));
        Ok((uncommitted != *committed).then(|| CheckResult::failed(evidence)))
    }

    /// Returns whether the table of `wait` may lie behind a mapped query. Any table may lie behind a view.
    async fn may_be_mapped_table(&self, wait: &LockWait) -> Result<bool> {
        let is_mentioned = |name: &str| self.ledger().list_queries().any(|(_, query)| query.has_identifier(name));
        let is_named = is_mentioned(&wait.table) && wait.other_schema.as_deref().is_none_or(is_mentioned);
        Ok(is_named || self.db().list_views().await?.iter().any(|view| is_mentioned(view)))
    }
}

impl TransactionWatch {
    pub async fn begin(shop: &AttachedShop, campaign: &ResolvedCampaign) -> Result<Self> {
        Ok(match shop.db().dialect() {
            Dialect::Postgres => Self::Postgres(shop.list_postgres_writers(campaign).await?),
            Dialect::Sqlite => Self::Sqlite,
            Dialect::MySql => match shop.db().count_lock_waits().await? {
                LockWaitCounts { current: 0, .. } => Self::MySql(None),
                counts => Self::MySql(Some(OpenLockWaits {
                    counts,
                    waits: ignore_permission_error(shop.db().list_lock_waits().await)?,
                })),
            },
        })
    }

    /// An instant with no lock wait proves that none has lasted through the window.
    pub async fn poll(&mut self, shop: &AttachedShop) -> Result<()> {
        if matches!(self, Self::MySql(Some(_))) && shop.db().count_lock_waits().await?.current == 0 {
            *self = Self::MySql(None);
        }
        Ok(())
    }

    /// Returns the result for a lock wait or a write transaction that has lasted through the window, if any has.
    pub async fn finish(self, shop: &AttachedShop, campaign: &ResolvedCampaign) -> Result<Option<CheckResult>> {
        match self {
            Self::MySql(None) => Ok(None),
            Self::MySql(Some(open_waits)) => open_waits.finish(shop).await,
            Self::Postgres(earlier_writers) => {
                let writers = shop.list_postgres_writers(campaign).await?;
                let lasting: Vec<_> = writers.intersection(&earlier_writers).collect();
                let sessions = i18n::format_truncated_list(lasting.iter(), lasting.len());
                Ok((!lasting.is_empty()).then(|| CheckResult::failed(message::open_transactions(sessions))))
            }
            // SQLite has one writer at a time, so taking the write lock proves that no other transaction has it.
            Self::Sqlite => match shop.db().begin_transaction().await {
                Ok(transaction) => {
                    transaction.roll_back().await;
                    Ok(None)
                }
                Err(error) if error.kind == ErrorKind::PermissionDenied => {
                    Ok(Some(CheckResult::unreadable(message::sqlite_lock_denied(error))))
                }
                Err(error) => Ok(Some(CheckResult::failed(message::sqlite_locked(error)))),
            },
        }
    }
}

impl OpenLockWaits {
    async fn finish(self, shop: &AttachedShop) -> Result<Option<CheckResult>> {
        let Some(earlier_waits) = self.waits else {
            let counts = shop.db().count_lock_waits().await?;
            let new_wait_count = counts.total.saturating_sub(self.counts.total);
            let evidence = message::hidden_lock_waits(counts.current);
            return Ok(match counts.current {
                0 => None,
                current if current > new_wait_count => Some(CheckResult::failed(evidence)),
                _ => Some(CheckResult::unreadable(evidence)),
            });
        };
        for wait in shop.db().list_lock_waits().await?.into_iter().filter(|wait| earlier_waits.contains(wait)) {
            if shop.may_be_mapped_table(&wait).await? {
                return Ok(Some(CheckResult::failed(message::lock_wait(wait.transaction, wait.table))));
            }
        }
        Ok(None)
    }
}
