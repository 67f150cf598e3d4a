//! The console's state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use strum::{EnumCount, VariantArray};

use super::JobId;
use super::dialogs::Dialog;
use crate::audit::StepReport;
use crate::config::QueueRole;
use crate::domain::finding::Diagnosis;
use crate::domain::plan::Repair;
use crate::domain::{CampaignId, FindingKind, OrderId, TimeZone, Timestamp};
use crate::i18n::screen as messages;
use crate::monitor::{AlertTracker, CampaignState, MonitorState, QueueState, Reading, TimeSeries};
use crate::operations::reconcile::Reconciliation;
use crate::queues::Message;
use crate::runtime::progress::ProgressStage;
use crate::shop::Checklist;
use crate::state::AuditEntry;

/// The time window of the charts at each zoom level. One more level shows everything since the console started.
pub const CHART_WINDOWS: [Duration; 5] = [
    Duration::from_mins(1),
    Duration::from_mins(5),
    Duration::from_mins(20),
    Duration::from_hours(1),
    Duration::from_hours(6),
];

/// Display options, from flags and the environment.
#[derive(Clone, Copy, Debug, Default)]
pub struct DisplayOptions {
    /// Replaces box-drawing and chart glyphs with ASCII characters.
    pub ascii: bool,
    pub no_color: bool,
    /// Shows the demo's hint line, which suggests the next key.
    pub show_demo_hints: bool,
}

impl DisplayOptions {
    /// Returns the defaults, with `no_color` set if `NO_COLOR` is not empty.
    pub fn from_environment() -> Self {
        Self { no_color: std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()), ..Self::default() }
    }
}

/// The console's screens, in tab order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Screen {
    Campaigns,
    Live,
    Setup,
    Queues,
    Pools,
    Reconcile,
    Rollback,
    Audit,
}

impl Screen {
    pub fn title(self) -> String {
        match self {
            Self::Campaigns => messages::campaigns(),
            Self::Live => messages::live(),
            Self::Setup => messages::setup(),
            Self::Queues => messages::queues(),
            Self::Pools => messages::pools(),
            Self::Reconcile => messages::reconcile(),
            Self::Rollback => messages::rollback(),
            Self::Audit => messages::audit(),
        }
    }
}

/// The order of the campaign list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, VariantArray)]
pub enum SortOrder {
    #[default]
    Urgency,
    Id,
    Time,
    Rate,
}

/// The cursor and filter of one screen's list.
#[derive(Clone, Debug, Default)]
pub struct ListState {
    /// Can exceed the row count after the list shrinks. [`Model::get_selected_index`] clamps it.
    pub selected_index: usize,
    pub filter: String,
}

/// The running background task.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub stage: ProgressStage,
    /// A write is never superseded by a newer task, and quitting waits for it to finish.
    pub is_write: bool,
    pub is_cancelling: bool,
    pub quit_when_finished: bool,
}

/// The result of a preflight or doctor run.
#[derive(Clone, Debug)]
pub struct CheckReport {
    pub checklist: Checklist,
    /// The campaigns that preflight checked, or `None` for doctor.
    pub campaigns: Option<Vec<CampaignId>>,
    pub completed_at: Timestamp,
}

/// The results of finished tasks that screens display.
#[derive(Clone, Debug, Default)]
pub struct TaskResults {
    pub checks: Option<CheckReport>,
    pub preload_steps: Vec<StepReport>,
    pub reconciliation: Option<Arc<Reconciliation>>,
    pub dead_letters: Option<Vec<Message>>,
    /// The latest audit log entries.
    pub timeline: Reading<Vec<AuditEntry>>,
    /// Alert transitions that are not in the audit log, newest first.
    pub unrecorded_alerts: Vec<AuditEntry>,
}

/// The rows that the operator has marked for the next command.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub campaigns: BTreeSet<CampaignId>,
    pub orders: foldhash::HashSet<OrderId>,
    /// Message ids.
    pub dead_letters: BTreeSet<String>,
    /// The repairs that `apply` skips.
    pub skipped_repairs: BTreeSet<(CampaignId, FindingKind)>,
}

impl Selection {
    pub fn is_repair_skipped(&self, repair: &Repair) -> bool {
        self.skipped_repairs.contains(&(repair.campaign.clone(), repair.finding))
    }
}

/// The focus, list cursors, sort order and zoom level.
#[derive(Clone, Debug, Default)]
pub struct NavigationState {
    /// The campaign that has the focus.
    pub focused_campaign: Option<CampaignId>,
    /// Indexed by [`Screen`].
    pub lists: [ListState; Screen::COUNT],
    pub sort_order: SortOrder,
    /// An index into [`CHART_WINDOWS`], or its length for the unbounded window.
    pub zoom_level: usize,
    /// The dead-letter queue to show, modulo the number of such queues.
    pub dead_letter_queue_index: usize,
    /// Set by the first key press. Until then, the focus follows the most urgent campaign.
    pub is_focus_pinned: bool,
    /// A newly created campaign, which takes the focus when it appears in the campaign list.
    pub pending_focus: Option<CampaignId>,
}

/// Everything that the views render.
pub struct Model {
    pub options: DisplayOptions,
    /// The time of the last tick.
    pub now: Timestamp,
    pub monitor: MonitorState,
    pub alerts: AlertTracker,
    pub screen: Screen,
    pub navigation: NavigationState,
    pub selection: Selection,
    pub results: TaskResults,
    pub dialog: Option<Dialog>,
    pub job: Option<Job>,
    /// Shown in the footer until the next key press.
    pub status_message: Option<String>,
    last_job_id: JobId,
}

impl Model {
    pub fn new(monitor: MonitorState, options: DisplayOptions, now: Timestamp) -> Self {
        Self {
            options,
            now,
            monitor,
            alerts: AlertTracker::default(),
            screen: Screen::Campaigns,
            navigation: NavigationState::default(),
            selection: Selection::default(),
            results: TaskResults::default(),
            dialog: None,
            job: None,
            status_message: None,
            last_job_id: JobId::default(),
        }
    }

    pub(super) fn allocate_job_id(&mut self) -> JobId {
        self.last_job_id = JobId(self.last_job_id.0 + 1);
        self.last_job_id
    }

    pub fn time_zone(&self) -> TimeZone {
        self.monitor.config.get_time_zone()
    }

    /// Returns the time window that a chart of `series` covers at the current zoom level.
    pub fn get_chart_window(&self, series: &TimeSeries) -> Duration {
        CHART_WINDOWS.get(self.navigation.zoom_level).copied().unwrap_or_else(|| {
            let series_age =
                series.first_timestamp().map_or(Duration::ZERO, |started_at| self.now.duration_since(started_at));
            series_age.max(CHART_WINDOWS[0])
        })
    }

    /// Returns the list state of the current screen.
    pub fn list_state(&self) -> &ListState {
        &self.navigation.lists[self.screen as usize]
    }

    pub(super) fn list_state_mut(&mut self) -> &mut ListState {
        &mut self.navigation.lists[self.screen as usize]
    }

    /// Returns the cursor index of the current screen, clamped to a list of `row_count` rows.
    pub fn get_selected_index(&self, row_count: usize) -> usize {
        self.list_state().selected_index.min(row_count.saturating_sub(1))
    }

    /// Returns the element of `rows` that is under the cursor of the current screen.
    pub fn get_selected_row<T: Copy>(&self, rows: &[T]) -> Option<T> {
        rows.get(self.get_selected_index(rows.len())).copied()
    }

    pub fn get_focused_campaign(&self) -> Option<&CampaignState> {
        self.monitor.get_campaign(self.navigation.focused_campaign.as_ref()?)
    }

    pub fn has_focus(&self, campaign_id: &CampaignId) -> bool {
        self.navigation.focused_campaign.as_ref() == Some(campaign_id)
    }

    /// Returns the index of the focused campaign in `rows`. The campaign list uses it as its cursor, so that the
    /// cursor stays on the same campaign when the order changes.
    pub fn find_focus_index(&self, rows: &[&CampaignState]) -> Option<usize> {
        rows.iter().position(|state| self.has_focus(&state.campaign.id))
    }

    /// Returns the campaigns that a command acts on: the marked ones, or else the focused one.
    pub fn list_target_campaigns(&self) -> Vec<CampaignId> {
        if self.selection.campaigns.is_empty() {
            self.navigation.focused_campaign.iter().cloned().collect()
        } else {
            self.selection.campaigns.iter().cloned().collect()
        }
    }

    /// Returns the last reconcile's diagnosis of the focused campaign.
    pub fn get_focused_diagnosis(&self) -> Option<&Diagnosis> {
        let reconciliation = self.results.reconciliation.as_ref()?;
        reconciliation.diagnoses.iter().find(|diagnosis| self.has_focus(&diagnosis.campaign))
    }

    pub fn list_dead_letter_queues(&self) -> impl Iterator<Item = &QueueState> {
        self.monitor.queues.iter().filter(|queue| queue.config.role == QueueRole::DeadLetters)
    }

    /// Returns the dead-letter queue that the Queues screen shows.
    pub fn get_dead_letter_queue(&self) -> Option<&QueueState> {
        let queue_count = self.list_dead_letter_queues().count();
        self.list_dead_letter_queues().nth(self.navigation.dead_letter_queue_index.checked_rem(queue_count)?)
    }
}
