//! The key binding table. Key dispatch, the footer hints, the help dialog and the command palette all read it.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
};

use super::model::Model;
use super::model::Screen::{self, Audit, Campaigns, Live, Pools, Queues, Reconcile, Rollback, Setup};
use super::rows;
use crate::config::Config;
use crate::domain::FindingKind;
use crate::i18n::screen as messages;

/// What a key or palette command does. An `isize` is a signed offset, in screens, rows, campaigns or zoom levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    OpenScreen(Screen),
    CycleScreen(isize),
    MoveCursor(isize),
    CycleCampaign(isize),
    Back,
    Quit,
    OpenHelp,
    OpenPalette,
    EditFilter,
    OpenCampaign,
    ToggleMark,
    ToggleAllMarks,
    CycleSortOrder,
    Zoom(isize),
    ListAlerts,
    Preflight,
    Preload,
    RecordTotal,
    Doctor,
    Migrate,
    WriteConfig,
    Pause,
    Resume,
    Reconcile,
    ReconcileAll,
    ApplyPlan,
    ToggleRepair,
    ApplyPlanFile,
    SavePlan,
    SaveReport,
    FindBuyer,
    ReleaseSelected,
    ReleaseExpired,
    ReleaseExcess,
    ReleaseById,
    ReleaseFromFile,
    GiveBack,
    ListDeadLetters,
    CycleDeadLetterQueue,
    ReplayDeadLetters,
    DiscardDeadLetters,
    Create,
    Import,
    Resize,
    Close,
    SetItem,
    ListItems,
    Block,
    Unblock,
    ListBlocks,
    LoadTest,
}

/// An action, with its keys and the conditions under which it is available.
pub struct Binding {
    pub action: Action,
    /// Empty if the action is only in the command palette.
    pub keys: &'static [KeyCode],
    /// The screens on which `keys` are bound. Empty means all screens.
    pub screens: &'static [Screen],
    /// Whether the action leads to a write. Read-only mode disables such actions.
    pub is_write: bool,
    label: fn() -> String,
    /// The screens whose footer shows the binding.
    hint_screens: &'static [Screen],
    target_predicate: fn(&Model) -> bool,
    capability_predicate: fn(&Config) -> bool,
}

/// Binds a key on every screen, and shows no hint unless `with_hint_on` adds one.
const GLOBAL: &[Screen] = &[];
const ALL_SCREENS: &[Screen] = &[Campaigns, Live, Setup, Queues, Pools, Reconcile, Rollback, Audit];
const LIST_SCREENS: &[Screen] = &[Campaigns, Setup, Queues, Reconcile, Rollback, Audit];
const SETUP_SCREENS: &[Screen] = &[Setup, Campaigns];
/// A cursor offset that exceeds the length of any list.
const JUMP_TO_END: isize = isize::MAX / 2;

impl Binding {
    const fn new(action: Action, keys: &'static [KeyCode], label: fn() -> String, screens: &'static [Screen]) -> Self {
        Self {
            action,
            keys,
            screens,
            is_write: false,
            label,
            hint_screens: screens,
            target_predicate: |_| true,
            capability_predicate: |_| true,
        }
    }

    const fn with_hint_on(self, hint_screens: &'static [Screen]) -> Self {
        Self { hint_screens, ..self }
    }

    const fn enabled_if(self, target_predicate: fn(&Model) -> bool) -> Self {
        Self { target_predicate, ..self }
    }

    const fn with_write_access(self) -> Self {
        Self { is_write: true, ..self }
    }

    const fn supported_if(self, capability_predicate: fn(&Config) -> bool) -> Self {
        Self { capability_predicate, ..self }
    }

    pub fn label(&self) -> String {
        (self.label)()
    }

    /// Whether the configured shop has the capability that the action needs.
    fn is_supported(&self, model: &Model) -> bool {
        (self.capability_predicate)(&model.monitor.config)
    }

    pub(super) fn is_bound_on(&self, screen: Screen) -> bool {
        self.screens.is_empty() || self.screens.contains(&screen)
    }

    /// Whether `model` has anything for the action to act on.
    pub(super) fn has_target(&self, model: &Model) -> bool {
        (self.target_predicate)(model)
    }

    pub(super) fn is_blocked_by_read_only(&self, model: &Model) -> bool {
        self.is_write && model.monitor.config.read_only
    }

    fn is_enabled(&self, model: &Model) -> bool {
        self.is_supported(model) && self.has_target(model) && !self.is_blocked_by_read_only(model)
    }

    /// Whether the command palette lists the action. It omits navigation and actions on the row under the cursor.
    fn is_palette_command(&self) -> bool {
        !matches!(
            self.action,
            Action::CycleScreen(_)
                | Action::MoveCursor(_)
                | Action::CycleCampaign(_)
                | Action::Back
                | Action::OpenPalette
                | Action::EditFilter
                | Action::OpenCampaign
                | Action::ToggleMark
                | Action::ToggleAllMarks
                | Action::ToggleRepair
                | Action::ReleaseSelected
                | Action::CycleDeadLetterQueue
        )
    }

    /// Returns the display name of each key.
    pub fn format_keys(&self) -> impl Iterator<Item = String> {
        self.keys.iter().map(|key| match key {
            Char(' ') => "Space".into(),
            Up => "↑".into(),
            Down => "↓".into(),
            Left => "←".into(),
            Right => "→".into(),
            BackTab => "Shift-Tab".into(),
            Enter => "Enter".into(),
            PageUp => "PgUp".into(),
            PageDown => "PgDn".into(),
            other => other.to_string(),
        })
    }
}

fn has_focused_campaign(model: &Model) -> bool {
    model.get_focused_campaign().is_some()
}

fn has_counter(model: &Model) -> bool {
    has_focused_campaign(model) && model.monitor.config.shop.counter.is_some()
}

fn has_unclosed_campaign(model: &Model) -> bool {
    model.get_focused_campaign().is_some_and(|state| state.campaign.returned.is_none())
}

fn has_reconciliation(model: &Model) -> bool {
    model.results.reconciliation.is_some()
}

fn has_repairs(model: &Model) -> bool {
    model.results.reconciliation.as_ref().is_some_and(|reconciliation| reconciliation.plan.count_writes() > 0)
}

fn has_finding(model: &Model, kind: FindingKind) -> bool {
    model.get_focused_diagnosis().is_some_and(|diagnosis| diagnosis.get_finding(kind).is_some())
}

fn has_orders_to_release(model: &Model) -> bool {
    has_finding(model, FindingKind::ExpiredOrder) || has_finding(model, FindingKind::Oversold)
}

fn has_dead_letters(model: &Model) -> bool {
    model.get_dead_letter_queue().and_then(|queue| queue.depth.value.as_ref()).is_some_and(|depth| depth.backlog() > 0)
}

fn can_mark(model: &Model) -> bool {
    match model.screen {
        Queues => model.results.dead_letters.as_ref().is_some_and(|dead_letters| !dead_letters.is_empty()),
        Rollback => has_orders_to_release(model),
        _ => has_focused_campaign(model),
    }
}

/// All bindings, in the order of the footer hints. Hints that do not fit are dropped from the end.
pub static BINDINGS: &[Binding] = &[
    Binding::new(Action::OpenCampaign, &[Enter], messages::do_open, &[Campaigns]).enabled_if(has_focused_campaign),
    Binding::new(Action::ApplyPlan, &[Char('a')], messages::do_apply, &[Reconcile])
        .enabled_if(has_repairs)
        .with_write_access(),
    Binding::new(Action::ToggleRepair, &[Char(' ')], messages::do_tick, &[Reconcile])
        .enabled_if(|model| rows::get_selected_repair(model).is_some()),
    Binding::new(Action::ReleaseExpired, &[Char('e')], messages::do_release_expired, &[Rollback])
        .enabled_if(|model| has_finding(model, FindingKind::ExpiredOrder))
        .with_write_access(),
    Binding::new(Action::ReleaseExcess, &[Char('x')], messages::do_release_excess, &[Rollback])
        .enabled_if(|model| has_finding(model, FindingKind::Oversold))
        .with_write_access(),
    Binding::new(Action::GiveBack, &[Char('v')], messages::do_give_back, &[Rollback])
        .enabled_if(|model| has_finding(model, FindingKind::NotGivenBack))
        .with_write_access(),
    Binding::new(Action::ListDeadLetters, &[Char('v')], messages::do_list_letters, &[Queues])
        .enabled_if(has_dead_letters),
    Binding::new(Action::ReplayDeadLetters, &[Char('y')], messages::do_replay, &[Queues])
        .enabled_if(has_dead_letters)
        .with_write_access(),
    Binding::new(Action::DiscardDeadLetters, &[Char('x')], messages::do_discard, &[Queues])
        .enabled_if(has_dead_letters)
        .with_write_access(),
    Binding::new(Action::CycleDeadLetterQueue, &[Char('n')], messages::do_next_queue, &[Queues])
        .enabled_if(|model| model.list_dead_letter_queues().count() > 1),
    Binding::new(Action::Preflight, &[Char('f')], messages::do_preflight, GLOBAL)
        .with_hint_on(&[Campaigns, Setup])
        .enabled_if(has_focused_campaign),
    Binding::new(Action::Preload, &[Char('l')], messages::do_preload, GLOBAL)
        .with_hint_on(&[Campaigns, Setup])
        .enabled_if(has_counter)
        .with_write_access(),
    Binding::new(Action::Resume, &[Char('u')], messages::do_resume, GLOBAL)
        .with_hint_on(ALL_SCREENS)
        .enabled_if(|model| model.get_focused_campaign().is_some_and(|state| state.is_paused()))
        .with_write_access(),
    Binding::new(Action::Pause, &[Char('p')], messages::do_pause, GLOBAL)
        .with_hint_on(&[Live])
        .enabled_if(has_counter)
        .with_write_access(),
    Binding::new(Action::Reconcile, &[Char('r')], messages::do_reconcile, GLOBAL)
        .with_hint_on(&[Campaigns, Live, Queues, Pools, Reconcile, Audit])
        .enabled_if(has_focused_campaign),
    Binding::new(Action::ToggleMark, &[Char(' ')], messages::do_mark, &[Campaigns, Queues, Rollback])
        .enabled_if(can_mark),
    Binding::new(Action::ReleaseSelected, &[Enter], messages::do_release_chosen, &[Rollback])
        .enabled_if(has_orders_to_release)
        .with_write_access(),
    Binding::new(Action::FindBuyer, &[Char('b')], messages::do_find_buyer, GLOBAL)
        .with_hint_on(&[Live, Rollback])
        .enabled_if(has_focused_campaign),
    Binding::new(Action::ReleaseById, &[Char('o')], messages::do_release_by_id, &[Rollback])
        .enabled_if(has_focused_campaign)
        .with_write_access(),
    Binding::new(Action::ReleaseFromFile, &[Char('i')], messages::do_release_from_file, &[Rollback])
        .enabled_if(has_focused_campaign)
        .with_write_access(),
    Binding::new(Action::RecordTotal, &[Char('t')], messages::do_record_total, GLOBAL)
        .with_hint_on(&[Setup])
        .enabled_if(has_focused_campaign)
        .supported_if(Config::can_record_total)
        .with_write_access(),
    Binding::new(Action::Create, &[Char('n')], messages::do_create, SETUP_SCREENS)
        .supported_if(Config::manages_campaigns)
        .with_write_access(),
    Binding::new(Action::Import, &[Char('i')], messages::do_import, SETUP_SCREENS)
        .supported_if(Config::manages_campaigns)
        .with_write_access(),
    Binding::new(Action::Resize, &[Char('z')], messages::do_resize, &[Setup, Campaigns, Live])
        .with_hint_on(&[Setup])
        .enabled_if(has_unclosed_campaign)
        .supported_if(Config::manages_campaigns)
        .with_write_access(),
    Binding::new(Action::Close, &[Char('c')], messages::do_close, &[Setup, Campaigns, Live])
        .with_hint_on(&[Setup])
        .enabled_if(has_unclosed_campaign)
        .supported_if(Config::manages_campaigns)
        .with_write_access(),
    Binding::new(Action::SetItem, &[Char('m')], messages::do_set_item, &[Setup])
        .supported_if(Config::manages_campaigns)
        .with_write_access(),
    Binding::new(Action::ListItems, &[Char('M')], messages::do_list_items, &[Setup])
        .supported_if(Config::manages_campaigns),
    Binding::new(Action::Block, &[Char('x')], messages::do_block, &[Setup, Live])
        .supported_if(Config::manages_block_list)
        .with_write_access(),
    Binding::new(Action::Unblock, &[], messages::do_unblock, GLOBAL)
        .supported_if(Config::manages_block_list)
        .with_write_access(),
    Binding::new(Action::ListBlocks, &[Char('X')], messages::do_list_blocks, &[Setup, Live])
        .with_hint_on(&[])
        .supported_if(Config::manages_block_list),
    Binding::new(Action::LoadTest, &[Char('D')], messages::do_drill, &[Setup, Live])
        .with_hint_on(&[])
        .enabled_if(|model| has_focused_campaign(model) && !model.monitor.config.production)
        .with_write_access(),
    Binding::new(Action::Doctor, &[Char('d')], messages::do_doctor, GLOBAL).with_hint_on(&[Setup, Pools, Queues]),
    Binding::new(Action::ReconcileAll, &[Char('R')], messages::do_reconcile_all, GLOBAL).with_hint_on(&[Reconcile]),
    Binding::new(Action::SaveReport, &[Char('o')], messages::do_report, &[Reconcile]).enabled_if(has_reconciliation),
    Binding::new(Action::SavePlan, &[Char('w')], messages::do_save_plan, &[Reconcile]).enabled_if(has_reconciliation),
    Binding::new(Action::ApplyPlanFile, &[Char('i')], messages::do_apply_file, &[Reconcile]).with_write_access(),
    Binding::new(Action::Zoom(1), &[Char('-')], messages::do_zoom_out, &[Live, Queues]),
    Binding::new(Action::Zoom(-1), &[Char('+'), Char('=')], messages::do_zoom_in, &[Live, Queues])
        .enabled_if(|model| model.navigation.zoom_level > 0),
    Binding::new(Action::CycleCampaign(1), &[Right, Char(']')], messages::do_next_campaign, GLOBAL)
        .with_hint_on(&[Live, Setup, Rollback])
        .enabled_if(has_focused_campaign),
    Binding::new(Action::CycleCampaign(-1), &[Left, Char('[')], messages::do_previous_campaign, GLOBAL)
        .enabled_if(has_focused_campaign),
    Binding::new(Action::EditFilter, &[Char('/')], messages::do_filter, LIST_SCREENS),
    Binding::new(Action::CycleSortOrder, &[Char('s')], messages::do_sort, &[Campaigns]),
    Binding::new(Action::ToggleAllMarks, &[Char('*')], messages::do_mark_all, &[Campaigns, Queues, Rollback])
        .enabled_if(can_mark),
    Binding::new(Action::ListAlerts, &[Char('!')], messages::do_alerts, GLOBAL),
    Binding::new(Action::Migrate, &[], messages::do_migrate, GLOBAL).with_write_access(),
    Binding::new(Action::WriteConfig, &[], messages::do_write_config, GLOBAL),
    Binding::new(Action::MoveCursor(1), &[Down, Char('j')], messages::do_down, GLOBAL),
    Binding::new(Action::MoveCursor(-1), &[Up, Char('k')], messages::do_up, GLOBAL),
    Binding::new(Action::MoveCursor(10), &[PageDown], messages::do_page_down, GLOBAL),
    Binding::new(Action::MoveCursor(-10), &[PageUp], messages::do_page_up, GLOBAL),
    Binding::new(Action::MoveCursor(-JUMP_TO_END), &[Char('g'), Home], messages::do_first, GLOBAL),
    Binding::new(Action::MoveCursor(JUMP_TO_END), &[Char('G'), End], messages::do_last, GLOBAL),
    Binding::new(Action::CycleScreen(1), &[Tab], messages::do_next_screen, GLOBAL),
    Binding::new(Action::CycleScreen(-1), &[BackTab], messages::do_previous_screen, GLOBAL),
    Binding::new(Action::OpenScreen(Campaigns), &[Char('1')], messages::campaigns, GLOBAL),
    Binding::new(Action::OpenScreen(Live), &[Char('2')], messages::live, GLOBAL),
    Binding::new(Action::OpenScreen(Setup), &[Char('3')], messages::setup, GLOBAL),
    Binding::new(Action::OpenScreen(Queues), &[Char('4')], messages::queues, GLOBAL),
    Binding::new(Action::OpenScreen(Pools), &[Char('5')], messages::pools, GLOBAL),
    Binding::new(Action::OpenScreen(Reconcile), &[Char('6')], messages::reconcile, GLOBAL),
    Binding::new(Action::OpenScreen(Rollback), &[Char('7')], messages::rollback, GLOBAL),
    Binding::new(Action::OpenScreen(Audit), &[Char('8')], messages::audit, GLOBAL),
    Binding::new(Action::Back, &[Esc], messages::do_back, GLOBAL),
    Binding::new(Action::OpenPalette, &[Char(':')], messages::do_palette, GLOBAL),
    Binding::new(Action::OpenHelp, &[Char('?')], messages::do_help, GLOBAL),
    Binding::new(Action::Quit, &[Char('q')], messages::do_quit, GLOBAL),
];

/// Returns the bindings that end the footer on every screen: palette, help and quit, in that order.
pub fn list_global_hints() -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(|binding| matches!(binding.action, Action::OpenPalette | Action::OpenHelp | Action::Quit))
}

/// Returns the enabled bindings that the footer shows on the current screen.
pub fn list_screen_hints(model: &Model) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(|binding| binding.hint_screens.contains(&model.screen) && binding.is_enabled(model))
}

fn list_screen_bindings(model: &Model) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(|binding| binding.is_supported(model) && binding.is_bound_on(model.screen))
}

/// Returns the bindings that the help dialog lists. It omits the screen keys, which the header shows.
pub fn list_help_bindings(model: &Model) -> impl Iterator<Item = &'static Binding> {
    list_screen_bindings(model).filter(|binding| {
        !binding.keys.is_empty()
            && !matches!(binding.action, Action::OpenScreen(_))
            && !binding.is_blocked_by_read_only(model)
    })
}

/// Returns the binding of `key` on the current screen, whether or not it is enabled.
pub(super) fn find_binding(model: &Model, key: KeyCode) -> Option<&'static Binding> {
    list_screen_bindings(model).find(|binding| binding.keys.contains(&key))
}

/// Returns the enabled palette commands whose label contains every word of `query`, ignoring case. Exact matches
/// come first, then prefix matches.
pub fn search_commands(model: &Model, query: &str) -> Vec<&'static Binding> {
    let query = query.trim().to_lowercase();
    let mut commands: Vec<_> = BINDINGS
        .iter()
        .filter(|binding| binding.is_palette_command() && binding.is_enabled(model))
        .filter(|binding| {
            let label = binding.label().to_lowercase();
            query.split_whitespace().all(|word| label.contains(word))
        })
        .collect();
    commands.sort_by_key(|binding| {
        let label = binding.label().to_lowercase();
        (label != query, !label.starts_with(&query))
    });
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_at_most_one_binding_per_screen() {
        for screen in ALL_SCREENS {
            let mut bound_keys = std::collections::HashSet::new();
            for key in BINDINGS.iter().filter(|binding| binding.is_bound_on(*screen)).flat_map(|binding| binding.keys) {
                assert!(bound_keys.insert(key), "key {key} has two bindings on screen {screen:?}");
            }
        }
    }
}
