//! The results of an executed operation.

use crate::audit::StepReport;
use crate::domain::finding::Diagnosis;
use crate::queues::Message;

/// The results of a load test, in both output formats.
#[derive(Clone, Debug)]
pub struct LoadTestSummary {
    pub lines: Vec<String>,
    pub document: serde_json::Value,
    /// Whether the queues drained before the timeout.
    pub is_settled: bool,
}

/// The results of an executed operation.
#[derive(Clone, Debug, Default)]
pub struct ExecutionReport {
    pub steps: Vec<StepReport>,
    /// The reconciles that followed the writes.
    pub diagnoses: Vec<Diagnosis>,
    /// The dead letters that were listed.
    pub dead_letters: Vec<Message>,
    pub load_test: Option<LoadTestSummary>,
}

impl From<Vec<StepReport>> for ExecutionReport {
    fn from(steps: Vec<StepReport>) -> Self {
        Self { steps, ..Self::default() }
    }
}

impl From<StepReport> for ExecutionReport {
    fn from(step: StepReport) -> Self {
        vec![step].into()
    }
}
