//! The `demo` command.

use std::time::Duration;

use serde_json::{Value, json};

use super::args::ConfirmationArgs;
use super::output::Output;
use super::{ExitCode, reconcile, write};
use crate::app::{App, Request};
use crate::config::ShopKind;
use crate::console::{self, DisplayOptions};
use crate::demo::session::{Demo, DemoTimings};
use crate::domain::Verdict;
use crate::domain::plan::Plan;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, op as message};
use crate::operations::reconcile::reconcile_campaigns;
use crate::runtime::progress::Progress;
use crate::runtime::signals::ShutdownSignals;

const HEADLESS_TIMINGS: DemoTimings = DemoTimings {
    load_duration: Duration::from_secs(5),
    payment_timeout: Duration::from_secs(2),
    quiescence_period: Duration::from_secs(1),
};
const INTERACTIVE_TIMINGS: DemoTimings = DemoTimings {
    load_duration: Duration::from_secs(40),
    payment_timeout: Duration::from_secs(8),
    quiescence_period: Duration::from_secs(3),
};

pub async fn run(
    headless: bool,
    seconds: Option<u64>,
    native: bool,
    options: DisplayOptions,
    output: Output,
) -> Result<ExitCode> {
    let mut timings = if headless { HEADLESS_TIMINGS } else { INTERACTIVE_TIMINGS };
    if let Some(seconds) = seconds {
        timings.load_duration = Duration::from_secs(seconds);
    }
    if !headless {
        console::require_terminal()?;
    }
    let mut signals = ShutdownSignals::listen();
    let kind = if native { ShopKind::Native } else { ShopKind::Attached };
    let mut demo = Demo::start(kind, timings).await?;
    if !headless {
        return console::run(demo.app(), DisplayOptions { show_demo_hints: true, ..options })
            .await
            .map(|()| ExitCode::Success);
    }
    let path = demo.config_path().display();
    let start_message = if native {
        i18n::native::demo_started(path, demo.app().shop().config().serve.listen)
    } else {
        message::demo_started(path)
    };
    output.print_diagnostics(&[start_message, message::demo_selling(i18n::format_duration(timings.load_duration))]);
    tokio::select! {
        exit = run_headless(&mut demo, output) => exit,
        () = signals.wait_for_signal() => Err(Error::new(ErrorKind::Cancelled, i18n::cancelled())),
    }
}

/// Executes `request` as with `--yes`, prints its steps, and returns its JSON document.
async fn execute_request(app: &App, request: Request, output: Output) -> Result<Value> {
    let flags = ConfirmationArgs { yes: true, ..ConfirmationArgs::default() };
    let report = write::execute_request(app, request, flags, output).await?;
    output.print_diagnostics(&report.lines);
    Ok(report.document)
}

struct ReconcileSummary {
    verdict: Verdict,
    plan: Plan,
    document: Value,
}

/// Reconciles every campaign and prints the findings.
async fn reconcile_all(app: &App, output: Output) -> Result<ReconcileSummary> {
    let shop = app.shop();
    let zone = shop.config().get_time_zone();
    let result = reconcile_campaigns(shop.as_ref(), None, &Progress::default()).await?;
    output.print_diagnostics(
        &[vec![String::new()], reconcile::format_result(&result, zone), vec![String::new()]].concat(),
    );
    let document = reconcile::build_result_document(&result, zone);
    Ok(ReconcileSummary { verdict: result.verdict(), plan: result.plan, document })
}

/// Waits for the sale to end, applies the repair plan, and checks that the stores balance.
async fn run_headless(demo: &mut Demo, output: Output) -> Result<ExitCode> {
    let app = demo.app().clone();
    execute_request(&app, Request::Preload(vec![Demo::upcoming_campaign_id()], None), output).await?;
    demo.wait_until_finished().await?;
    let accepted_count = demo.accepted_claim_count();
    let lost_count = demo.lost_message_count();
    let summary = if app.require_native().is_ok() {
        i18n::native::demo_sold(i18n::format_number(accepted_count))
    } else {
        message::demo_sold(i18n::format_number(accepted_count), i18n::format_number(lost_count))
    };
    output.print_diagnostics(&[summary]);
    let before = reconcile_all(&app, output).await?;
    let repairs = execute_request(&app, Request::Apply(before.plan, Default::default()), output).await?;
    let after = reconcile_all(&app, output).await?;
    let is_balanced = after.verdict == Verdict::Balanced;
    let document = json!({
        "verdict": after.verdict,
        "accepted": accepted_count,
        "lost": lost_count,
        "before": before.document,
        "steps": repairs["steps"],
        "after": after.document,
    });
    let conclusion = if is_balanced { message::demo_balanced() } else { message::demo_unbalanced() };
    output.print_result(|| document, || vec![conclusion]);
    Ok(if is_balanced { ExitCode::Success } else { ExitCode::Failed })
}
