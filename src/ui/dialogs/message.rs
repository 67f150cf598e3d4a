//! The read-only dialog that shows results, errors and alerts.

use crate::domain::{TimeZone, Verdict};
use crate::error::Error;
use crate::i18n::{self, label, screen as messages};
use crate::monitor::AlertTracker;
use crate::operations::buyer_trace::BuyerTrace;
use crate::shop::ExecutionReport;
use crate::ui::index::offset_clamped;
use crate::ui::severity::Severity;

#[derive(Debug)]
pub struct MessageParagraph {
    /// Styles `heading`, or `body` if `heading` is empty.
    pub severity: Severity,
    pub heading: String,
    pub body: String,
}

impl MessageParagraph {
    fn from_body(severity: Severity, body: String) -> Self {
        Self { severity, heading: String::new(), body }
    }
}

#[derive(Debug)]
pub struct MessageDialog {
    pub title: String,
    pub paragraphs: Vec<MessageParagraph>,
    /// The index of the first visible paragraph.
    pub scroll_offset: usize,
    is_alert_list: bool,
}

impl MessageDialog {
    fn new(title: String, paragraphs: Vec<MessageParagraph>) -> Self {
        Self { title, paragraphs, scroll_offset: 0, is_alert_list: false }
    }

    pub(in crate::ui) fn from_message(message: String) -> Self {
        Self::new(label::done(), vec![MessageParagraph::from_body(Severity::Normal, message)])
    }

    /// Shows one paragraph for each heading and body in `rows`.
    pub(in crate::ui) fn from_rows(title: String, rows: Vec<(String, String)>) -> Self {
        let paragraphs =
            rows.into_iter().map(|(heading, body)| MessageParagraph { severity: Severity::Normal, heading, body });
        Self::new(title, paragraphs.collect())
    }

    pub(in crate::ui) fn from_error(error: &Error) -> Self {
        Self::new(messages::not_done(), vec![MessageParagraph::from_body(Severity::Error, error.message.clone())])
    }

    pub(in crate::ui) fn from_buyer_trace(trace: &BuyerTrace, time_zone: TimeZone) -> Self {
        let conclusion =
            MessageParagraph { severity: Severity::Warning, heading: trace.conclusion.clone(), body: String::new() };
        let mut paragraphs = vec![conclusion];
        for line in trace.render_lines(time_zone) {
            paragraphs.push(MessageParagraph::from_body(Severity::Normal, line));
        }
        Self::new(i18n::finding::story_title(&trace.buyer, &trace.campaign), paragraphs)
    }

    /// Shows the steps of a write, its load test report if any, and the verdicts of the reconcile that followed it.
    pub(in crate::ui) fn from_report(title: String, report: &ExecutionReport) -> Self {
        let mut paragraphs = Vec::new();
        for step in &report.steps {
            paragraphs.push(MessageParagraph {
                severity: step.outcome.into(),
                heading: step.format_heading(),
                body: step.format_detail(),
            });
        }
        for line in report.load_test.iter().flat_map(|load_test| load_test.lines.clone()) {
            paragraphs.push(MessageParagraph::from_body(Severity::Normal, line));
        }
        for diagnosis in &report.diagnoses {
            let verdict = diagnosis.verdict();
            let summary = i18n::finding::campaign_verdict(&diagnosis.campaign, label::verdict(verdict));
            paragraphs.push(MessageParagraph {
                severity: if verdict == Verdict::Balanced { Severity::Success } else { Severity::Warning },
                heading: i18n::op::checked_again(summary),
                body: i18n::format_list(
                    diagnosis.findings.iter().map(|finding| i18n::translate_identifier(finding.kind)),
                ),
            });
        }
        if paragraphs.is_empty() {
            paragraphs.push(MessageParagraph::from_body(Severity::Normal, i18n::op::nothing_to_do()));
        }
        Self::new(title, paragraphs)
    }

    pub(in crate::ui) fn from_alerts(alerts: &AlertTracker) -> Self {
        let mut paragraphs = Vec::new();
        for alert in alerts.iter_firing() {
            paragraphs.push(MessageParagraph {
                severity: Severity::Error,
                heading: i18n::translate_identifier(alert.kind),
                body: messages::see_runbook(&alert.message, i18n::alert::runbook(alert.kind.runbook_anchor())),
            });
        }
        if paragraphs.is_empty() {
            paragraphs.push(MessageParagraph::from_body(Severity::Success, messages::no_alerts()));
        }
        Self { is_alert_list: true, ..Self::new(messages::alerts(), paragraphs) }
    }

    /// If this dialog lists alerts, rebuilds it from `alerts` and clamps its scroll offset.
    pub(in crate::ui) fn refresh_alerts(&mut self, alerts: &AlertTracker) {
        if self.is_alert_list {
            *self = Self { scroll_offset: self.scroll_offset, ..Self::from_alerts(alerts) };
            self.scroll_by(0);
        }
    }

    /// Scrolls by `offset` paragraphs, clamped to the first and last one.
    pub(in crate::ui) fn scroll_by(&mut self, offset: isize) {
        self.scroll_offset = offset_clamped(self.scroll_offset, offset, self.paragraphs.len());
    }
}
