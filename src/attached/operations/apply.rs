//! Executes a plan's repairs: first those that are safe at any time, then those that require quiescence.

use super::release::{OrderSelection, release_orders};
use super::repair::Repairer;
use crate::attached::AttachedShop;
use crate::audit::StepReport;
use crate::domain::OrderState;
use crate::domain::plan::{Action, Repair};
use crate::domain::plan_filter::PlanFilter;
use crate::operations::apply::build_repair_step;
use crate::shop::{CampaignRepairs, ExecutionReport, ReleaseReason, ResolvedCampaign, WriteContext, WriteKind};

async fn release_expired(
    context: WriteContext<'_, AttachedShop>,
    campaign: &ResolvedCampaign,
    repair: &Repair,
) -> Vec<StepReport> {
    let selection = OrderSelection {
        reason: ReleaseReason::Expired,
        orders: repair.orders.iter().map(|id| (id.clone(), OrderState::Unpaid)).collect(),
    };
    match release_orders(context, campaign, &selection).await {
        Ok(steps) => steps,
        Err(error) => vec![context.authorization.log_skipped_step(build_repair_step(repair, error.into())).await],
    }
}

pub async fn apply_repairs(
    context: WriteContext<'_, AttachedShop>,
    groups: Vec<CampaignRepairs<'_>>,
    filter: &PlanFilter,
) -> ExecutionReport {
    let evaluator = context.create_evaluator();
    let mut report = ExecutionReport::default();
    let mut repairers = Vec::new();
    for CampaignRepairs { campaign, repairs } in groups {
        let evaluation = evaluator.evaluate(campaign, &[WriteKind::Release], None).await;
        let mut repairer = Repairer::new(context, evaluator.as_ref(), campaign, evaluation);
        for repair in repairs.iter().filter(|repair| !repair.requires_quiescence()) {
            match repair.action {
                Action::Release => report.steps.extend(release_expired(context, campaign, repair).await),
                _ => report.steps.push(repairer.execute_repair(repair).await),
            }
        }
        repairers.push((repairer, repairs));
    }

    let mut pending_raises: Vec<_> =
        repairers.iter_mut().filter(|(_, repairs)| repairs.iter().any(Repair::requires_quiescence)).collect();
    Repairer::wait_for_quiescence(
        evaluator.as_ref(),
        pending_raises.iter_mut().map(|(repairer, _)| repairer).collect(),
    )
    .await;
    for (repairer, repairs) in pending_raises {
        for repair in repairs.iter().filter(|repair| repair.requires_quiescence()) {
            report.steps.push(repairer.execute_repair(repair).await);
        }
    }

    for (repairer, _) in &mut repairers {
        if context.progress.ensure_not_cancelled().is_ok() {
            let (steps, diagnosis) = repairer.verify_repairs(filter).await;
            report.steps.extend(steps);
            report.diagnoses.push(diagnosis);
        }
    }
    report
}
