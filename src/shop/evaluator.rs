//! The interface through which operations evaluate the preconditions of a write.

use async_trait::async_trait;

use super::catalog::ResolvedCampaign;
use super::clearance::{CheckResult, Evaluation, WriteKind};
use crate::domain::{LedgerTotals, Order};
use crate::error::Result;

/// Receives every order that an evaluation reads, so that a caller who needs them does not scan the ledger again.
pub type OrderVisitor<'a> = &'a mut (dyn FnMut(Order) + Send);

/// Evaluates campaigns for one preview or one execution. It caches what they share, such as the database's role.
#[async_trait]
pub trait PreconditionEvaluator: Send + Sync {
    /// Evaluates the preconditions of `kinds` at this instant. A raise also needs [`Self::observe`].
    ///
    /// Fails if the ledger or Redis cannot be read, or if a mapped query returns rows that cannot be used.
    async fn evaluate(
        &self,
        campaign: &ResolvedCampaign,
        kinds: &[WriteKind],
        visitor: Option<OrderVisitor<'_>>,
    ) -> Result<Evaluation>;

    /// Waits for the campaigns of `evaluations` to be quiescent, if the shop requires it.
    async fn observe(&self, _evaluations: Vec<&mut Evaluation>) -> Result<()> {
        Ok(())
    }

    /// Checks that the database is the primary. The queries of `campaign` identify the tables.
    async fn check_primary(&self, campaign: &ResolvedCampaign) -> Result<CheckResult>;

    /// Checks the unmapped locations behind the queue at `queue_index`. Returns `None` if there are none.
    async fn check_coverage(&self, _queue_index: usize) -> Option<CheckResult> {
        None
    }

    /// Returns the evidence that the absent counter of `campaign` is under another key, if there is any.
    async fn find_misplaced_counter(
        &self,
        _campaign: &ResolvedCampaign,
        _totals: &LedgerTotals,
    ) -> Result<Option<String>> {
        Ok(None)
    }
}
