//! The steps of every write command: print the preview, get confirmation, execute, and report each step.

use std::io::{IsTerminal, Write};

use serde_json::{Value, json};

use super::args::ConfirmationArgs;
use super::output::{Output, format_table};
use super::progress::run_with_progress;
use super::{ExitCode, reconcile};
use crate::app::{App, Request};
use crate::audit::{
    Confirmation, StepReport, format_change, list_unconfirmed_subjects, parse_confirmed_subjects, require_writable,
};
use crate::domain::Verdict;
use crate::domain::finding::Diagnosis;
use crate::domain::precondition::PreconditionCheck;
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::queues::Message;
use crate::runtime::signals::ShutdownSignals;
use crate::shop::{self, ExecutionReport, Preview, Shop};
use crate::state::AuditOutcome;

fn format_preview(preview: &Preview) -> Vec<String> {
    let build_row = |change: &shop::Change| {
        let campaign = change.campaign.as_ref().map(ToString::to_string).unwrap_or_default();
        vec![
            String::new(),
            campaign,
            change.description.clone(),
            format_change(&change.before, &change.after).unwrap_or_default(),
        ]
    };
    let changes = format_table(Vec::new(), preview.changes.iter().map(build_row).collect());
    [vec![preview.title.clone()], changes, format_preconditions(preview), preview.notes.clone()].concat()
}

fn format_preconditions(preview: &Preview) -> Vec<String> {
    let (checks, summary) = preview.summarize_preconditions();
    let build_row = |check: &PreconditionCheck| {
        let status = i18n::precondition::describe_status(check.status);
        vec![String::new(), check.campaign.to_string(), check.precondition.to_string(), status, check.evidence.clone()]
    };
    let heading = (!checks.is_empty()).then(i18n::precondition::heading);
    heading
        .into_iter()
        .chain(format_table(Vec::new(), checks.into_iter().map(build_row).collect()))
        .chain(summary)
        .collect()
}

fn format_steps(steps: &[StepReport]) -> Vec<String> {
    let build_row = |step: &StepReport| {
        vec![
            step.outcome.label(),
            i18n::format_or_dash(step.campaign.as_ref()),
            i18n::translate_identifier(&step.action),
            step.format_detail(),
        ]
    };
    format_table(Vec::new(), steps.iter().map(build_row).collect())
}

/// Formats dead letters as a table.
pub fn format_dead_letters(messages: &[Message]) -> Vec<String> {
    format_table(
        Message::get_column_headers().into(),
        messages.iter().map(|message| message.format_cells().into()).collect(),
    )
}

fn select_exit_code(steps: &[StepReport]) -> ExitCode {
    let has_outcome = |outcomes: &[AuditOutcome]| steps.iter().any(|step| outcomes.contains(&step.outcome));
    if has_outcome(&[AuditOutcome::Failed, AuditOutcome::Unknown, AuditOutcome::Cancelled]) {
        ExitCode::Failed
    } else if has_outcome(&[AuditOutcome::Refused]) {
        ExitCode::Refused
    } else {
        ExitCode::Success
    }
}

/// Prints `prompt` and reads one line. End of input, a read error or a signal returns an empty string, which declines.
async fn prompt_for_line(prompt: String) -> String {
    // A failure to write to standard error cannot be reported anywhere.
    _ = write!(std::io::stderr(), "{prompt}");
    let read_task = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
    let mut signals = ShutdownSignals::listen();
    tokio::select! {
        line = read_task => line.ok().flatten().and_then(std::io::Result::ok).unwrap_or_default(),
        () = signals.wait_for_signal() => String::new(),
    }
}

/// Returns the confirmation from the flags, and prompts for it unless `--yes` is set.
async fn get_confirmation(
    shop: &Shop,
    preview: &Preview,
    ConfirmationArgs { yes, confirm: mut confirmed, reason, assume, .. }: ConfirmationArgs,
) -> Result<Confirmation> {
    if !yes {
        if !std::io::stdin().is_terminal() {
            return Err(Error::refused(message::needs_consent()));
        }
        let unconfirmed_names = list_unconfirmed_subjects(shop.config().production, &preview.subjects, &confirmed);
        let is_confirmed = if unconfirmed_names.is_empty() {
            matches!(prompt_for_line(message::ask()).await.trim().to_lowercase().as_str(), "y" | "yes" | "是")
        } else {
            confirmed.extend(parse_confirmed_subjects(
                &prompt_for_line(message::ask_typed(i18n::format_list(unconfirmed_names))).await,
            ));
            list_unconfirmed_subjects(true, &preview.subjects, &confirmed).is_empty()
        };
        if !is_confirmed {
            return Err(Error::refused(message::declined()));
        }
    }
    Ok(Confirmation { confirmed_subjects: confirmed, reason, assumptions: assume.into_iter().collect() })
}

/// The result of a write command, in both output formats.
pub struct WriteReport {
    pub exit_code: ExitCode,
    pub document: Value,
    pub lines: Vec<String>,
}

/// Proposes `request`, prints its preview, and executes it once confirmed, unless `flags.dry_run` is set.
pub async fn execute_request(
    app: &App,
    request: Request,
    flags: ConfirmationArgs,
    output: Output,
) -> Result<WriteReport> {
    let shop = app.shop();
    let dry_run = flags.dry_run;
    if !dry_run {
        require_writable(shop.config())?;
    }
    let assumptions = flags.assume.iter().copied().collect();
    let proposal = run_with_progress(async |progress| app.propose(request, assumptions, progress).await).await?;
    let preview = proposal.preview.clone();
    if proposal.has_operation() {
        output.print_diagnostics(&format_preview(&preview));
    }
    let execution = if dry_run || !proposal.has_operation() {
        ExecutionReport::from(proposal.skipped_steps)
    } else {
        let confirmation = get_confirmation(shop, &preview, flags).await?;
        run_with_progress(async |progress| proposal.execute(shop.as_ref(), confirmation, progress).await).await?
    };
    let zone = shop.config().get_time_zone();
    let mut lines = [format_dead_letters(&execution.dead_letters), format_steps(&execution.steps)].concat();
    lines.extend(execution.load_test.iter().flat_map(|report| report.lines.clone()));
    lines.extend(execution.diagnoses.iter().flat_map(|diagnosis| reconcile::format_diagnosis(diagnosis, None, zone)));
    if dry_run {
        lines.push(message::dry_run());
    }
    if lines.is_empty() {
        lines.push(message::nothing_to_do());
    }
    let checked = (!execution.diagnoses.is_empty())
        .then(|| reconcile::build_diagnoses_document(&execution.diagnoses, None, zone));
    let mut document = json!({
        "dry_run": dry_run,
        "preview": preview,
        "steps": execution.steps,
        "checked": checked,
        "messages": execution.dead_letters,
    });
    let mut exit_code = select_exit_code(&execution.steps);
    if let Some(report) = &execution.load_test {
        let verdict = execution.diagnoses.iter().map(Diagnosis::verdict).max();
        let verdict = verdict.max((!report.is_settled).then_some(Verdict::Incomplete));
        document["drill"] = report.document.clone();
        document["verdict"] = json!(verdict);
        if exit_code == ExitCode::Success
            && let Some(verdict) = verdict
        {
            exit_code = verdict.into();
        }
    }
    Ok(WriteReport { exit_code, document, lines })
}

pub async fn run(app: &App, request: Request, flags: ConfirmationArgs, output: Output) -> Result<ExitCode> {
    let report = execute_request(app, request, flags, output).await?;
    output.print_result(|| report.document, || report.lines);
    Ok(report.exit_code)
}
