//! The semantic style of text.

use crate::shop::CheckLevel;
use crate::state::AuditOutcome;

/// How prominently text is shown. The theme maps each variant to a terminal style.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Normal,
    Muted,
    Success,
    Warning,
    Error,
}

impl From<AuditOutcome> for Severity {
    fn from(outcome: AuditOutcome) -> Self {
        match outcome {
            AuditOutcome::Done | AuditOutcome::Cleared => Self::Success,
            AuditOutcome::NotNeeded => Self::Normal,
            AuditOutcome::ManualAction | AuditOutcome::Refused | AuditOutcome::Cancelled => Self::Warning,
            AuditOutcome::Failed | AuditOutcome::Unknown | AuditOutcome::Firing => Self::Error,
        }
    }
}

impl From<CheckLevel> for Severity {
    fn from(level: CheckLevel) -> Self {
        match level {
            CheckLevel::Pass => Self::Success,
            CheckLevel::Note => Self::Normal,
            CheckLevel::Warn | CheckLevel::Unknown => Self::Warning,
            CheckLevel::Fail => Self::Error,
        }
    }
}
