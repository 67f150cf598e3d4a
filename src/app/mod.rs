//! The composition root: creates the shop of the configured kind, and routes each request to its operation.

mod request;
mod starter_config;

use std::sync::Arc;

pub use request::Request;
pub use starter_config::write_starter_config;

use crate::attached::AttachedShop;
use crate::audit::require_writable;
use crate::config::{Config, ShopKind};
use crate::domain::precondition::Assumptions;
use crate::error::{Error, Result};
use crate::native::{self, NativeShop};
use crate::operations::{apply, dead_letters, preload, record_total, rollback};
use crate::runtime::progress::Progress;
use crate::shop::{PreconditionEvaluator, Proposal, Shop};
use crate::{files, i18n, load_test, state};

/// Cheap to clone. Creating one contacts no store.
#[derive(Clone)]
pub struct App {
    shop: Shop,
    /// The same shop, if it is native.
    native_shop: Option<NativeShop>,
}

impl App {
    pub fn new(config: Config) -> Result<Self> {
        let config = Arc::new(config);
        Ok(match config.shop.kind {
            ShopKind::Attached => Self { shop: Arc::new(AttachedShop::new(config)?), native_shop: None },
            ShopKind::Native => {
                let shop = NativeShop::new(config)?;
                Self { shop: Arc::new(shop.clone()), native_shop: Some(shop) }
            }
        })
    }

    pub fn shop(&self) -> &Shop {
        &self.shop
    }

    /// Fails for an attached shop.
    pub fn require_native(&self) -> Result<&NativeShop> {
        self.native_shop.as_ref().ok_or_else(|| Error::invalid_input(i18n::native::native_only()))
    }

    /// Returns the preview of `request`, and the operation that executes it. Writes nothing.
    pub async fn propose(&self, request: Request, assumptions: Assumptions, progress: &Progress) -> Result<Proposal> {
        progress.begin_stage(i18n::op::checking(), None);
        let evaluator = self.shop.create_evaluator(assumptions, progress);
        progress.run_until_cancelled(Box::pin(self.route_request(request, evaluator.as_ref(), progress))).await
    }

    async fn route_request(
        &self,
        request: Request,
        evaluator: &dyn PreconditionEvaluator,
        progress: &Progress,
    ) -> Result<Proposal> {
        let shop = self.shop.as_ref();
        match request {
            Request::Pause(id) => shop.propose_pause(&id).await,
            Request::Resume(id) => shop.propose_resume(evaluator, shop.find_campaign(&id).await?).await,
            Request::RecordTotal(id, total) => {
                record_total::propose_record_total(shop, shop.find_campaign(&id).await?, total).await
            }
            Request::Preload(ids, ttl) => {
                preload::propose_preload(shop, evaluator, shop.find_campaigns(&ids).await?, ttl, progress).await
            }
            Request::Apply(plan, filter) => apply::propose_apply(shop, evaluator, plan, filter).await,
            Request::ApplyFile(path, filter) => {
                apply::propose_apply(shop, evaluator, files::read_plan(&path)?, filter).await
            }
            Request::Rollback(id, selection) => {
                rollback::propose_rollback(shop, evaluator, shop.find_campaign(&id).await?, selection).await
            }
            Request::DeadLetters(request) => dead_letters::propose_action(shop, request).await,
            Request::LoadTest(options) => load_test::propose(shop, *options).await,
            Request::Native(request) => native::operations::propose(self.require_native()?, request).await,
        }
    }

    /// Creates or upgrades the `flashops_*` tables. Returns the message to show.
    pub async fn migrate(&self) -> Result<String> {
        require_writable(self.shop.config())?;
        self.shop.state().migrate().await?;
        Ok(match self.shop.migrate_ledger().await? {
            Some(format) => i18n::native::migrated(self.shop.db().address(), format),
            None => i18n::op::migrated(self.shop.state().connection().address(), state::STATE_SCHEMA_VERSION),
        })
    }
}
