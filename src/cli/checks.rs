//! The `doctor` and `preflight` commands.

use serde_json::json;

use super::ExitCode;
use super::output::{Output, format_table};
use super::progress::run_with_progress;
use crate::domain::CampaignId;
use crate::error::Result;
use crate::operations;
use crate::shop::{Check, CheckLevel, Checklist, Shop};

fn print_checks(checks: &Checklist, conclusion: String, output: Output) {
    let build_row = |check: &Check| vec![check.level.label(), check.format_title(), check.detail.clone()];
    let format_lines =
        || [format_table(Vec::new(), checks.0.iter().map(build_row).collect()), vec![conclusion]].concat();
    output.print_result(|| json!({ "worst": checks.get_max_level(), "checks": checks.0 }), format_lines);
}

pub async fn run_doctor(shop: &Shop, output: Output) -> Result<ExitCode> {
    let checks =
        run_with_progress(async |progress| operations::doctor::run_doctor(shop.as_ref(), progress).await).await?;
    print_checks(&checks, checks.get_max_level().format_health_summary(), output);
    Ok(if checks.get_max_level() == CheckLevel::Fail { ExitCode::Failed } else { ExitCode::Success })
}

pub async fn run_preflight(shop: &Shop, ids: &[CampaignId], output: Output) -> Result<ExitCode> {
    let checks =
        run_with_progress(async |progress| operations::preflight::run_preflight(shop.as_ref(), ids, progress).await)
            .await?;
    print_checks(&checks, checks.get_max_level().format_preflight_verdict(), output);
    Ok(match checks.get_max_level() {
        CheckLevel::Fail => ExitCode::Findings,
        CheckLevel::Unknown => ExitCode::Incomplete,
        CheckLevel::Pass | CheckLevel::Note | CheckLevel::Warn => ExitCode::Success,
    })
}
