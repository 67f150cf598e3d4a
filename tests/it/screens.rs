//! Every screen at two sizes, during a sale with alerts and findings. `cargo insta review` shows a change.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::KeyCode;
use flashops::domain::finding::Diagnosis;
use flashops::domain::plan::{Plan, RepairCapabilities, StoreAddresses};
use flashops::domain::{Campaign, Claim, Finding, FindingKind, Order, OrderState, Units};
use flashops::i18n;
use flashops::operations::reconcile::Reconciliation;
use flashops::shop::{CheckLevel, Checklist};
use flashops::state::{AuditEntry, AuditOutcome};
use flashops::stores::sql::server::{BlockingTransaction, ClientGroup, Sessions};
use flashops::ui::{CheckReport, Event, Model, update};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::support::simulator::SaleSimulator;

const MINUTE: Duration = Duration::from_secs(60);

fn build_reconciliation(simulator: &SaleSimulator) -> Reconciliation {
    let now = simulator.model.now;
    let build_order = |number: u64| Order {
        id: Some((610_000_000_000_000_000 + number).to_string().as_str().into()),
        buyer: ["1024", "李雷", "a\x1b[2Jb"][number as usize].into(),
        quantity: Units::ONE,
        state: OrderState::Unpaid,
        created_at: Some(now - 20 * MINUTE),
        shard_index: 0,
    };
    let stranded = Finding::from_claims(
        FindingKind::StrandedClaim,
        ["11", "12", "13"].map(|buyer| Claim::new(buyer.into(), Units::ONE)).into(),
    );
    let expired =
        Finding { orders: (0..3).map(build_order).collect(), ..Finding::new(FindingKind::ExpiredOrder, Units(3)) };
    let diagnoses = vec![Diagnosis {
        muted_findings: Vec::new(),
        held_units: Default::default(),
        campaign: simulator.campaign.id.clone(),
        name: simulator.campaign.name.clone(),
        ledger: Some(simulator.ledger),
        counter: simulator.model.get_focused_campaign().unwrap().counter.value.clone(),
        findings: vec![Finding { counter_change: Units(3), ..stranded }, expired],
        incomplete_checks: Vec::new(),
    }];
    let stores = StoreAddresses { redis: None, database: String::new(), counter_key: None };
    let plan = Plan::new(
        stores,
        &diagnoses,
        RepairCapabilities { can_release_unpaid: true, can_set_remaining: true, can_settle: false },
        now,
    );
    Reconciliation { completed_at: now, diagnoses, catalog_error: None, plan }
}

fn simulate_degraded_sale() -> SaleSimulator {
    let mut simulator = SaleSimulator::new(400_000);
    simulator.model.navigation.is_focus_pinned = true;
    let now = simulator.model.now;
    let build_campaign = |id: &str, name: &str, starts| Campaign {
        id: id.into(),
        name: Some(name.into()),
        starts_at: Some(starts),
        ends_at: Some(starts + 60 * MINUTE),
        ..simulator.campaign.clone()
    };
    simulator.other_campaigns = vec![
        build_campaign("8", "限量球鞋", now + 90 * MINUTE),
        build_campaign("9", "winter-clearance", now - 2000 * MINUTE),
    ];
    simulator.pool = (20, 14);
    simulator.load.lock_wait_count = Some(12);
    simulator.queue.oldest_age = Some(Duration::from_secs(2));
    simulator.sessions = Sessions {
        clients: [("shop", "app-1", 20), ("shop", "app-2", 20), ("ops", "bastion", 4)]
            .map(|(user, host, connections)| ClientGroup { user: user.into(), host: host.into(), connections })
            .into(),
        oldest_blocker: Some(BlockingTransaction {
            session: "4711".into(),
            user: "shop".into(),
            age: Some(Duration::from_secs(34)),
            waiter_count: 12,
        }),
        blocker_error: None,
    };
    let mut second = 0;
    simulator.advance_seconds(50, |simulator| {
        second += 1;
        simulator.claim_units((second * 400).min(4800));
        simulator.consume_messages(3950, 3950);
        simulator.ledger.unpaid -= Units(300);
        simulator.ledger.confirmed += Units(300);
    });

    let build_entry = |id: &str, seconds: u64, action: &str, outcome, detail: String| AuditEntry {
        id: id.into(),
        created_at: now + Duration::from_secs(seconds),
        operator: "ops@bastion".into(),
        detail: Some(detail),
        ..AuditEntry::new(action, Some("7".into()), outcome)
    };
    let preload = build_entry(
        "1",
        0,
        "preload",
        AuditOutcome::Done,
        i18n::op::loaded(i18n::format_units(Units(400_000)), "2d 1h"),
    );
    let alert =
        build_entry("2", 11, "pool_full", AuditOutcome::Firing, i18n::alert::pool_full("order-service", 20, 14));
    let unknown_rollback = build_entry(
        "3",
        30,
        "rollback",
        AuditOutcome::Unknown,
        i18n::op::will_release(i18n::format_order_count(1), i18n::format_units(Units::ONE), 42),
    );
    update(
        &mut simulator.model,
        Event::Timeline(Ok(vec![
            AuditEntry { reason: Some("ticket 81".into()), before: Some("counter 9".into()), ..unknown_rollback },
            alert,
            preload,
        ])),
    );
    let mut list = Checklist::default();
    list.add_check("clock", (CheckLevel::Pass, i18n::check::clock_agrees("Redis")));
    list.add_check("persistence", (CheckLevel::Warn, i18n::check::no_aof()));
    list.add_check("eviction", (CheckLevel::Fail, i18n::check::evicts_expiring("volatile-lru")));
    simulator.model.results.checks =
        Some(CheckReport { checklist: list, campaigns: Some(vec!["7".into()]), completed_at: now });
    simulator.model.results.reconciliation = Some(Arc::new(build_reconciliation(&simulator)));
    simulator
}

const SCREEN_NAMES: [&str; 9] =
    ["campaigns", "live", "setup", "queues", "pools", "reconcile", "rollback", "audit", "help"];

fn render_screen(model: &Model, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| flashops::views::draw(frame, model)).unwrap();
    let buffer = terminal.backend().buffer();
    let render_row = |y| {
        let mut line = String::new();
        while let Some(cell) = buffer.cell((i18n::display_width(&line) as u16, y)) {
            line += cell.symbol();
        }
        line.trim_end().to_owned()
    };
    (0..height).map(render_row).collect::<Vec<_>>().join("\n")
}

fn press_key(model: &mut Model, key: char) {
    update(model, Event::Key(KeyCode::Char(key).into()));
    model.job = None;
}

#[test]
fn every_screen_matches_snapshot_at_both_sizes() {
    let mut model = simulate_degraded_sale().model;
    for (key, name) in "12345678?".chars().zip(SCREEN_NAMES) {
        press_key(&mut model, key);
        for (width, height) in [(80, 24), (140, 40)] {
            insta::assert_snapshot!(format!("{name}_{width}x{height}"), render_screen(&model, width, height));
        }
    }
}

#[test]
fn chinese_screens_keep_borders_aligned() {
    i18n::Language::Chinese.set_for_current_thread();
    let mut model = simulate_degraded_sale().model;
    for (key, name) in "12345678?".chars().zip(SCREEN_NAMES) {
        press_key(&mut model, key);
        let screen = render_screen(&model, 80, 24);
        for row in screen.lines().filter(|row| row.starts_with(['╭', '│', '╰'])) {
            assert!(i18n::display_width(row) == 80 && row.ends_with(['╮', '│', '╯']), "{row}");
        }
        insta::assert_snapshot!(format!("{name}_in_chinese"), screen);
    }
}

#[test]
fn outage_keeps_last_values_and_marks_them_stale() {
    let mut simulator = simulate_degraded_sale();
    simulator.advance_seconds(12, |simulator| simulator.is_redis_down = true);
    press_key(&mut simulator.model, '2');
    insta::assert_snapshot!(render_screen(&simulator.model, 80, 24));
}

#[test]
fn campaign_closed_early_shows_no_end_age() {
    let mut simulator = SaleSimulator::new(10);
    simulator.campaign.returned = Some(Units(10));
    simulator.advance_seconds(10, |_| {});
    for key in ['1', '2'] {
        press_key(&mut simulator.model, key);
        let screen = render_screen(&simulator.model, 140, 40);
        assert!(
            screen.lines().find(|line| line.contains("closed")).is_some_and(|line| !line.contains("ago")),
            "{screen}"
        );
    }
}

#[test]
fn chart_zooms_out_to_whole_sale() {
    let mut simulator = simulate_degraded_sale();
    simulator.advance_seconds(3 * 3600, |simulator| simulator.claim_units(10));
    "2-----".chars().for_each(|key| press_key(&mut simulator.model, key));
    let screen = render_screen(&simulator.model, 140, 40);
    assert!(screen.contains("-3h") && screen.contains("▲"), "{screen}");
}

#[test]
fn random_keys_and_sizes_cause_no_panic() {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    let mut rng = rand::rngs::StdRng::seed_from_u64(1);
    let mut model = simulate_degraded_sale().model;
    let keys: Vec<_> = flashops::ui::key_bindings::BINDINGS
        .iter()
        .flat_map(|binding| binding.keys)
        .chain(&[KeyCode::Char('界'), KeyCode::Esc, KeyCode::Esc])
        .collect();
    for _ in 0..600 {
        update(&mut model, Event::Key((**keys.choose(&mut rng).unwrap()).into()));
        model.job.take_if(|_| rng.random());
        let width = rng.random_range(70..130);
        let height = rng.random_range(22..45);
        assert!(render_screen(&model, width, height).contains(if width < 80 || height < 24 {
            "needs 80 by 24"
        } else {
            "flashops"
        }));
    }
}

#[test]
fn focus_follows_most_urgent_campaign_until_first_key() {
    let mut simulator = simulate_degraded_sale();
    simulator.model.navigation.is_focus_pinned = false;
    simulator.advance_seconds(1, |_| {});
    assert_eq!(simulator.model.navigation.focused_campaign, Some("8".into()));
    press_key(&mut simulator.model, '2');
    simulator.advance_seconds(20, |simulator| simulator.ledger.confirmed = Units(1_000_000));
    assert_eq!(
        simulator.model.navigation.focused_campaign,
        Some("8".into()),
        "it never moves under the operator's hands"
    );
    press_key(&mut simulator.model, 'k');
    assert!(render_screen(&simulator.model, 80, 24).contains("oversold by"));
}
