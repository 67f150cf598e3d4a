//! Write authorization and audit logging. Every write to a shop needs a [`WritePermit`], which a [`WriteAuthorization`]
//! issues only after it has logged the intent. Read-only mode yields no authorization.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::Serialize;

use crate::config::Config;
use crate::domain::CampaignId;
use crate::domain::precondition::Assumptions;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, op as message};
use crate::state::{AffectedId, AuditEntry, AuditOutcome, StateStore};

/// The operator's input in response to a preview.
#[derive(Clone, Debug, Default)]
pub struct Confirmation {
    /// The campaign ids or queue names that the operator entered, as production requires.
    pub confirmed_subjects: Vec<String>,
    pub reason: Option<String>,
    pub assumptions: Assumptions,
}

/// Proof that the config allows writes and that the operator has confirmed them.
#[derive(Clone)]
pub struct WriteAuthorization {
    state: StateStore,
    reason: Option<String>,
    assumptions: Assumptions,
}

/// The result of one executed or skipped step, as displayed and as logged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepReport {
    pub campaign: Option<CampaignId>,
    pub action: String,
    pub outcome: AuditOutcome,
    pub before: Option<String>,
    pub after: Option<String>,
    pub detail: String,
}

impl StepReport {
    /// Returns the outcome label, with the campaign id if there is one.
    pub fn format_heading(&self) -> String {
        self.campaign
            .as_ref()
            .map_or_else(|| self.outcome.label(), |id| i18n::screen::outcome_in(self.outcome.label(), id))
    }

    /// Returns `detail`, followed by the change if `before` and `after` are both set.
    pub fn format_detail(&self) -> String {
        format_change(&self.before, &self.after)
            .map_or_else(|| self.detail.clone(), |change| format!("{} ({change})", self.detail))
    }
}

/// Formats `before → after`. Returns `None` unless both are set.
pub fn format_change(before: &Option<String>, after: &Option<String>) -> Option<String> {
    Some(i18n::label::before_after(before.as_ref()?, after.as_ref()?))
}

/// The result of a write, without its action and campaign.
#[derive(Clone, Debug)]
pub struct StepResult {
    pub outcome: AuditOutcome,
    pub detail: String,
    /// The state before and after the write, as the write itself read it.
    pub change: Option<(String, String)>,
    /// The ids that the write touched, if they differ from those recorded before it ran.
    pub affected_ids: Option<Vec<AffectedId>>,
}

impl StepResult {
    pub fn new(outcome: AuditOutcome, detail: String) -> Self {
        Self { outcome, detail, change: None, affected_ids: None }
    }

    pub fn done(detail: String, before: String, after: String) -> Self {
        Self { outcome: AuditOutcome::Done, detail, change: Some((before, after)), affected_ids: None }
    }

    /// Converts the result of a write that was sent. If the store did not respond, the outcome is `Unknown`.
    pub fn from_write_result(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| match error.kind {
            ErrorKind::Unreachable => Self::new(AuditOutcome::Unknown, message::outcome_unknown(error)),
            _ => error.into(),
        })
    }

    /// Sets the ids that the write touched. A write with an unknown outcome keeps all that it intended to touch.
    pub fn with_affected_ids(self, ids: Vec<AffectedId>) -> Self {
        Self { affected_ids: (self.outcome != AuditOutcome::Unknown).then_some(ids), ..self }
    }

    pub fn into_report(self, action: impl ToString, campaign: Option<&CampaignId>) -> StepReport {
        let (before, after) = self.change.unzip();
        StepReport {
            campaign: campaign.cloned(),
            action: action.to_string(),
            outcome: self.outcome,
            before,
            after,
            detail: self.detail,
        }
    }
}

/// Converts an error that occurred before any write was sent.
impl From<Error> for StepResult {
    fn from(error: Error) -> Self {
        let outcome = match error.kind {
            ErrorKind::Refused => AuditOutcome::Refused,
            ErrorKind::Cancelled => AuditOutcome::Cancelled,
            _ => AuditOutcome::Failed,
        };
        Self::new(outcome, error.message)
    }
}

pub fn require_writable(config: &Config) -> Result<()> {
    if config.read_only { Err(Error::refused(message::read_only())) } else { Ok(()) }
}

/// Returns the `subjects` that are missing from `confirmed`, or none if `is_production` is false.
pub fn list_unconfirmed_subjects<'a>(
    is_production: bool,
    subjects: &'a [String],
    confirmed: &[String],
) -> Vec<&'a String> {
    subjects.iter().filter(|subject| is_production && !confirmed.contains(subject)).collect()
}

/// Splits `input` into names at commas and spaces. The whole input is also a name, since a name may contain spaces.
pub fn parse_confirmed_subjects(input: &str) -> Vec<String> {
    let comma_separated = input.split(',').map(str::trim);
    comma_separated.chain(input.split([' ', ','])).chain([input.trim()]).map(String::from).collect()
}

impl WriteAuthorization {
    /// Authorizes a write to `subjects`, the campaigns or queues that the preview named. Fails in read-only mode, or in
    /// production if `confirmation` lacks a subject.
    pub fn from_confirmation(
        config: &Config,
        state: &StateStore,
        subjects: &[String],
        confirmation: Confirmation,
    ) -> Result<Self> {
        require_writable(config)?;
        let missing = list_unconfirmed_subjects(config.production, subjects, &confirmation.confirmed_subjects);
        if !missing.is_empty() {
            let flags: Vec<_> = missing
                .iter()
                .map(|subject| format!("--confirm {}", i18n::escape_control_characters(subject)))
                .collect();
            return Err(Error::refused(message::needs_confirm(flags.join(" "))));
        }
        Ok(Self { state: state.clone(), reason: confirmation.reason, assumptions: confirmation.assumptions })
    }

    /// Authorizes the writes of a server or a worker. Starting the process counts as the confirmation.
    pub fn for_service(config: &Config, state: &StateStore) -> Result<Self> {
        Self::from_confirmation(
            config,
            state,
            &[],
            Confirmation { reason: Some(message::timed_job()), ..Confirmation::default() },
        )
    }

    pub fn assumptions(&self) -> Assumptions {
        self.assumptions
    }

    /// Returns this authorization with the local state store as its audit log, if there is one.
    pub fn with_local_state(&self) -> Option<Self> {
        Some(Self { state: self.state.local_fallback()?.clone(), ..self.clone() })
    }

    /// Logs the `intent` of a write. The entry has the outcome `Unknown` until [`WritePermit::finish_audit_entry`].
    pub async fn begin_audit_entry(
        &self,
        action: impl ToString,
        campaign: Option<&CampaignId>,
        before: String,
        intent: String,
    ) -> Result<WritePermit> {
        self.begin_audit_entry_with_ids(action, campaign, before, intent, Vec::new()).await
    }

    /// As [`Self::begin_audit_entry`], for a write that is about to touch `affected_ids`.
    pub async fn begin_audit_entry_with_ids(
        &self,
        action: impl ToString,
        campaign: Option<&CampaignId>,
        before: String,
        intent: String,
        affected_ids: Vec<AffectedId>,
    ) -> Result<WritePermit> {
        let entry = AuditEntry {
            reason: self.reason.clone(),
            before: Some(before),
            detail: Some(intent),
            assumed: self.assumptions.iter().collect(),
            ..AuditEntry::new(action, campaign.cloned(), AuditOutcome::Unknown)
        };
        // The details come first, so that a failure to store them leaves no entry whose outcome is unknown.
        if !affected_ids.is_empty() || !entry.assumed.is_empty() {
            self.state.store_audit_details(&entry, &affected_ids).await?;
        }
        self.state.append_audit_entry(&entry).await?;
        Ok(WritePermit { state: self.state.clone(), entry, affected_count: affected_ids.len().into() })
    }

    /// Logs a step that wrote nothing, such as one that a guard refused.
    pub async fn log_skipped_step(&self, step: StepReport) -> StepReport {
        let entry = AuditEntry::new(&step.action, step.campaign.clone(), step.outcome);
        let entry = AuditEntry { reason: self.reason.clone(), detail: Some(step.detail.clone()), ..entry };
        append_log_error(step, self.state.append_audit_entry(&entry).await)
    }
}

/// Appends the error in `log_result` to the detail of `step`. The same message is not shown twice, as it would be if
/// the state store had also failed the step itself.
fn append_log_error(step: StepReport, log_result: Result<()>) -> StepReport {
    match log_result {
        Err(error) if !step.detail.contains(&error.message) => {
            StepReport { detail: message::not_logged(&step.detail, error), ..step }
        }
        _ => step,
    }
}

/// Proof that the audit log has an entry for one write.
pub struct WritePermit {
    state: StateStore,
    entry: AuditEntry,
    /// The number of ids stored for `entry`.
    affected_count: AtomicUsize,
}

impl WritePermit {
    /// Records the ids that the write is about to touch, where they are not known until it runs.
    pub async fn record_affected_ids(&self, ids: &[AffectedId]) -> Result<()> {
        self.state.store_audit_details(&self.entry, ids).await?;
        self.affected_count.store(ids.len(), Relaxed);
        Ok(())
    }

    /// Stores `result` in the audit entry. A failure to store it is reported in the detail of the returned step.
    pub async fn finish_audit_entry(self, result: Result<StepResult>) -> StepReport {
        let mut step_result = StepResult::from_write_result(result);
        // The ids touched are a subset of those intended, so equal counts mean equal ids.
        let ids_log_result =
            match step_result.affected_ids.take().filter(|ids| ids.len() != self.affected_count.load(Relaxed)) {
                Some(ids) => self.record_affected_ids(&ids).await,
                None => Ok(()),
            };
        let step = step_result.into_report(&self.entry.action, self.entry.campaign.as_ref());
        let entry = AuditEntry {
            before: step.before.clone().or(self.entry.before),
            after: step.after.clone(),
            outcome: step.outcome,
            detail: Some(step.detail.clone()),
            ..self.entry
        };
        append_log_error(step, self.state.update_audit_outcome(&entry).await.and(ids_log_result))
    }
}
