//! Write access to a shop. A [`Proposal`] is shown, the operator confirms it, and its [`Operation`] executes through
//! [`ShopBackend`].

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::catalog::ResolvedCampaign;
use super::clearance::{Clearance, kind};
use super::evaluator::PreconditionEvaluator;
use super::execution_report::ExecutionReport;
use super::preview::Preview;
use super::reader::ShopReader;
use super::requests::{CampaignRepairs, DeadLetterAction, ReleaseReason};
use crate::audit::{Confirmation, StepReport, StepResult, WriteAuthorization, WritePermit};
use crate::domain::plan_filter::PlanFilter;
use crate::domain::{CampaignId, Order, Units};
use crate::error::{ErrorKind, Result};
use crate::queues::{Message, Queue};
use crate::runtime::progress::Progress;
use crate::state::AuditOutcome;

/// A method that writes takes a [`WriteContext`] or a [`WritePermit`], so it cannot run without the audit log.
#[async_trait]
pub trait ShopBackend: ShopReader {
    /// Previews a pause. Writes nothing.
    async fn propose_pause(&self, id: &CampaignId) -> Result<Proposal>;

    /// Previews a resume. Writes nothing.
    async fn propose_resume(
        &self,
        evaluator: &dyn PreconditionEvaluator,
        campaign: ResolvedCampaign,
    ) -> Result<Proposal>;

    /// Returns the config key that a release of `order` needs, if the config lacks it.
    fn find_unmapped_release(&self, _order: &Order) -> Option<&'static str> {
        None
    }

    /// Returns the operation that releases those of `orders` for which `reason` still holds.
    fn prepare_release(
        &self,
        campaign: ResolvedCampaign,
        orders: Vec<Order>,
        reason: ReleaseReason,
    ) -> Box<dyn Operation>;

    /// Executes each repair as far as a new reconcile confirms it. `filter` names the repairs that were left out.
    async fn apply_repairs(
        &self,
        context: WriteContext<'_>,
        groups: Vec<CampaignRepairs<'_>>,
        filter: &PlanFilter,
    ) -> Result<ExecutionReport>;

    /// Creates the campaign's keys, with the expiry `ttl`. Returns the counter, or `None` if another write came first.
    async fn preload_campaign(
        &self,
        context: WriteContext<'_>,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        ttl: Option<Duration>,
    ) -> Result<Option<Units>>;

    /// Whether flashops writes the dead letters in `queue`, so that it settles or releases them itself.
    fn owns_dead_letters(&self, _queue: &Queue) -> bool {
        false
    }

    /// Settles or releases the claim in `message`, a dead letter that this shop owns.
    async fn resolve_dead_letter(
        &self,
        _permit: &WritePermit,
        _message: &Message,
        _action: DeadLetterAction,
    ) -> Result<()> {
        Ok(())
    }

    /// Creates or upgrades the ledger's tables, if they are flashops's. Returns their format version.
    async fn migrate_ledger(&self) -> Result<Option<usize>> {
        Ok(None)
    }
}

/// A prepared write.
#[async_trait]
pub trait Operation: Send + Sync {
    /// Whether the state store must be reachable and current before the write starts.
    fn requires_state_store(&self) -> bool {
        true
    }

    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport>;
}

/// A preview, and the operation that it describes.
#[derive(Clone)]
pub struct Proposal {
    pub preview: Preview,
    /// The steps that need no write, such as the preload of a counter that exists.
    pub skipped_steps: Vec<StepReport>,
    operation: Option<Arc<dyn Operation>>,
}

impl fmt::Debug for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Proposal").field("preview", &self.preview).finish_non_exhaustive()
    }
}

impl Proposal {
    pub fn new(preview: Preview, operation: impl Operation + 'static) -> Self {
        Self::from_parts(preview, Vec::new(), Some(Box::new(operation)))
    }

    /// With no `operation`, executing the proposal only returns `skipped_steps`.
    pub fn from_parts(preview: Preview, skipped_steps: Vec<StepReport>, operation: Option<Box<dyn Operation>>) -> Self {
        Self { preview, skipped_steps, operation: operation.map(Arc::from) }
    }

    /// Creates the proposal of an `action` that has nothing to do, for the reason `detail`.
    pub fn not_needed(preview: Preview, action: impl ToString, campaign: Option<&CampaignId>, detail: String) -> Self {
        Self::from_parts(
            preview,
            vec![StepResult::new(AuditOutcome::NotNeeded, detail).into_report(action, campaign)],
            None,
        )
    }

    pub fn has_operation(&self) -> bool {
        self.operation.is_some()
    }

    /// Executes the operation on `shop`. Fails in read-only mode, or if `confirmation` lacks what production requires.
    pub async fn execute(
        self,
        shop: &dyn ShopBackend,
        confirmation: Confirmation,
        progress: &Progress,
    ) -> Result<ExecutionReport> {
        let Some(operation) = self.operation else { return Ok(self.skipped_steps.into()) };
        let authorization =
            WriteAuthorization::from_confirmation(shop.config(), shop.state(), &self.preview.subjects, confirmation)?;
        if operation.requires_state_store() {
            shop.state().ensure_current_schema().await?;
        }
        let mut report = operation.execute(WriteContext { shop, authorization: &authorization, progress }).await?;
        report.steps.extend(self.skipped_steps);
        Ok(report)
    }
}

/// The shop, authorization and progress reporter of a confirmed write. `S` is the concrete shop in operations that are
/// specific to one kind.
pub struct WriteContext<'a, S: ?Sized = dyn ShopBackend + 'a> {
    pub shop: &'a S,
    pub authorization: &'a WriteAuthorization,
    pub progress: &'a Progress,
}

impl<S: ?Sized> Clone for WriteContext<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: ?Sized> Copy for WriteContext<'_, S> {}

impl<'a, S: ShopBackend + ?Sized> WriteContext<'a, S> {
    /// Returns this context with the concrete type of its shop.
    pub fn with_shop<T>(self, shop: &'a T) -> WriteContext<'a, T> {
        WriteContext { shop, authorization: self.authorization, progress: self.progress }
    }

    pub fn create_evaluator(self) -> Box<dyn PreconditionEvaluator + 'a> {
        self.shop.create_evaluator(self.authorization.assumptions(), self.progress)
    }

    /// Evaluates the preconditions of a write that does not require quiescence.
    pub async fn authorize<K: kind::Marker>(self, campaign: &ResolvedCampaign) -> Result<Clearance<K>> {
        self.create_evaluator().evaluate(campaign, &[K::KIND], None).await?.authorize()
    }

    /// Converts a refusal in `result` into a logged step of `action`. Any other error is returned.
    pub async fn log_refusal(
        self,
        action: &str,
        campaign: &CampaignId,
        result: Result<Vec<StepReport>>,
    ) -> Result<ExecutionReport> {
        match result {
            Err(error) if error.kind == ErrorKind::Refused => Ok(self
                .authorization
                .log_skipped_step(StepResult::from(error).into_report(action, Some(campaign)))
                .await
                .into()),
            other => other.map(ExecutionReport::from),
        }
    }
}
