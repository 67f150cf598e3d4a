//! Classification of BullMQ jobs. A shop's queue can also hold scheduler jobs and payment timers.

use serde_json::Value;

use crate::config::MessageFieldNames;
use crate::queues::Message;

/// The fields of a job's hash that [`Job::parse`] decodes, in order. `attemptsMade` became `atm` in BullMQ 5.
pub(super) const HASH_FIELDS: [&str; 7] = ["name", "data", "opts", "rjk", "atm", "attemptsMade", "processedOn"];
pub(super) type HashValues = [Option<Vec<u8>>; HASH_FIELDS.len()];

/// Substrings of the name of a delayed job that acts on an existing order.
const TIMER_KEYWORDS: [&str; 10] =
    ["timeout", "expir", "cancel", "unpaid", "close", "release", "remind", "超时", "过期", "取消"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JobState {
    /// Waiting for its children.
    Blocked,
    Delayed,
    Waiting,
    Active,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JobClass {
    /// A claim that no worker has started. Only these can justify lowering a counter.
    UnstartedClaim,
    /// It may be a claim, or is one whose order may already exist. It blocks a raise.
    PossibleClaim,
    Unrelated,
}

pub(super) struct Job {
    /// `None` if the job's hash does not exist.
    pub name: Option<String>,
    pub message: Message,
    state: JobState,
    is_internal: bool,
    is_started: bool,
    has_initial_delay: bool,
}

impl Job {
    pub fn parse(id: String, state: JobState, values: HashValues, fields: &MessageFieldNames) -> Self {
        let [name, data, options, scheduler_id, attempt_count, v4_attempt_count, processed_on] = values;
        let is_started = processed_on.is_some()
            || [attempt_count, v4_attempt_count].iter().flatten().any(|count| count != b"0")
            || matches!(state, JobState::Active | JobState::Failed);
        // Options that are not valid JSON specify no delay.
        let options = options.and_then(|json| serde_json::from_slice::<Value>(&json).ok());
        let has_delay_option = options.and_then(|options| options["delay"].as_f64()).is_some_and(|delay| delay > 0.0);
        Self {
            name: name.map(|name| String::from_utf8_lossy(&name).into_owned()),
            state,
            // BullMQ 4 keeps markers, whose ids start with `0:`, in its wait list.
            is_internal: scheduler_id.is_some() || id.starts_with("repeat:") || id.starts_with("0:"),
            is_started,
            has_initial_delay: has_delay_option || (state == JobState::Delayed && !is_started),
            message: Message { id, ..Message::from_body(data.unwrap_or_else(Vec::new), fields, is_started) },
        }
    }

    /// `claim_names` is the queue's `job_names`. Without it, only positive evidence excludes a job.
    pub fn classify(&self, claim_names: Option<&[String]>, fields: &MessageFieldNames) -> JobClass {
        if self.is_internal {
            return JobClass::Unrelated;
        }
        let Some(name) = &self.name else { return JobClass::PossibleClaim };
        let is_claim = match claim_names {
            Some(claim_names) if claim_names.contains(name) => true,
            Some(_) => return JobClass::Unrelated,
            None if self.has_initial_delay && self.is_timer(name, fields) => return JobClass::Unrelated,
            None => self.message.buyer.is_some() && !self.has_initial_delay && self.state == JobState::Waiting,
        };
        if is_claim && !self.is_started { JobClass::UnstartedClaim } else { JobClass::PossibleClaim }
    }

    fn is_timer(&self, name: &str, fields: &MessageFieldNames) -> bool {
        let name = name.to_lowercase();
        let lacks_buyer = fields.buyer.is_some() && self.message.buyer.is_none();
        TIMER_KEYWORDS.iter().any(|keyword| name.contains(keyword)) || (lacks_buyer && !self.is_started)
    }
}

#[cfg(test)]
mod tests {
    use super::JobClass::{PossibleClaim, Unrelated, UnstartedClaim};
    use super::JobState::{Active, Delayed, Failed, Waiting};
    use super::*;

    #[test]
    fn classify_requires_positive_evidence_to_include_or_exclude_job() {
        let mapped = MessageFieldNames { buyer: Some("user".into()), ..MessageFieldNames::default() };
        let unmapped = MessageFieldNames::default();
        let names = ["buy".to_owned()];
        let cases = [
            (r#"name=buy data={"user":1}"#, Waiting, &mapped, None, UnstartedClaim),
            (r#"name=buy data={"user":1}"#, Waiting, &unmapped, None, PossibleClaim),
            (r#"name=buy data={"user":1}"#, Waiting, &unmapped, Some(&names[..]), UnstartedClaim),
            (r#"name=buy data={"user":1}"#, Active, &mapped, None, PossibleClaim),
            (r#"name=buy data={"user":1}"#, Delayed, &mapped, None, PossibleClaim),
            (r#"name=buy data={"user":1} atm=1"#, Waiting, &mapped, Some(&names[..]), PossibleClaim),
            (r#"name=buy data={"typo":1} atm=1"#, Delayed, &mapped, None, PossibleClaim),
            (r#"name=buy data={"typo":1}"#, Waiting, &mapped, None, PossibleClaim),
            ("name=close-deal attemptsMade=2", Delayed, &unmapped, None, PossibleClaim),
            (r#"name=orderTimeout data={"user":1}"#, Delayed, &mapped, None, Unrelated),
            (r#"name=timeout opts={"delay":900000} atm=3"#, Failed, &unmapped, None, Unrelated),
            (r#"name=check data={"order":1}"#, Delayed, &mapped, None, Unrelated),
            (r#"name=check data={"order":1}"#, Delayed, &unmapped, None, PossibleClaim),
            (r#"name=email data={"user":1}"#, Waiting, &mapped, Some(&names[..]), Unrelated),
            ("name=sweep rjk=sweep", Active, &unmapped, None, Unrelated),
            ("", Delayed, &mapped, Some(&names[..]), PossibleClaim),
        ];
        for (hash, state, fields, claim_names, expected) in cases {
            let get_value = |field: &str| {
                hash.split(' ').find_map(|pair| Some(pair.strip_prefix(field)?.strip_prefix('=')?.as_bytes().to_vec()))
            };
            let job = Job::parse("1".into(), state, HASH_FIELDS.map(get_value), fields);
            assert_eq!(job.classify(claim_names, fields), expected, "{hash} in {state:?}");
        }
    }
}
