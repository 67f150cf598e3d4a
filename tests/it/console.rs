//! The console in a pty: terminal handling, and every operator command from the keyboard.

use flashops::demo::local_server::LocalServer;
use rustix::process::Signal;

use crate::queues::create_shop_with_dead_letters;
use crate::support::pty::Terminal;
use crate::support::tutorial::{CANCELLED, ShopState, UNPAID, build_state, order_id};
use crate::support::{Engine, TestEnvironment};

const ESCAPE: &str = "\x1b";
const CLEAR_LINE: &str = "\x15";

fn open_console(env: &TestEnvironment, arguments: &str) -> Terminal {
    let mut terminal = Terminal::start(&env.build_command(arguments), 120, 36);
    terminal.wait_for_text("Enter watch");
    terminal
}

fn create_balanced_shop() -> TestEnvironment {
    TestEnvironment::create_tutorial_sale(Engine::Sqlite, 50, &build_state(49, &[11], 49, &[11]))
}

#[test]
fn console_starts_with_stores_down_and_reconnects() {
    let mut env = create_balanced_shop();
    env.redis = None;
    env.merge_config("database.url = 'sqlite://later.db'\nalerts.hold = '0s'");
    let mut terminal = Terminal::start(&env.build_command(""), 100, 30);
    terminal
        .wait_for_text("Cannot reach Redis")
        .wait_for_text("Cannot reach sqlite")
        .wait_for_text("flashops keeps trying");
    for key in 1..=8 {
        terminal.press_keys(&key.to_string()).wait_for_text(&format!("[{key} "));
    }
    env.sql.execute(&format!("VACUUM INTO '{}'", env.resolve_path("later.db").display()));
    env.redis = Some(LocalServer::start_redis(Some(env.redis_port), &[]).unwrap());
    env.run_redis_commands("SET seckill:stock:7 49");
    terminal.press_keys("2").wait_for_text("redis ●").wait_for_text("left 49");

    env.redis = None;
    terminal.wait_for_text("redis ✕ stale").wait_for_text("left 49").press_keys("8").wait_for_text("source_down");
    env.redis = Some(LocalServer::start_redis(Some(env.redis_port), &[]).unwrap());
    env.run_redis_commands("SET seckill:stock:7 30");
    terminal.press_keys("2").wait_for_text("left 30").press_keys("!").wait_for_text("Redis restarted");
}

#[test]
fn open_alerts_dialog_follows_firing_alerts() {
    let mut env = create_balanced_shop();
    env.merge_config("alerts.hold = '0s'");
    let mut terminal = open_console(&env, "");
    terminal.press_keys("!").wait_for_text("No alert is firing.");
    env.sql.execute("UPDATE voucher_stock SET stock = -1");
    terminal.wait_for_text_removed("No alert is firing.").wait_for_text("runbook.md").wait_for_text("Enter closes");
    env.sql.execute("UPDATE voucher_stock SET stock = 49");
    terminal.wait_for_text("No alert is firing.").close_dialog();
}

#[test]
fn console_follows_terminal_size() {
    let env = create_balanced_shop();
    let mut terminal = open_console(&env, "");
    terminal.resize(60, 20).wait_for_text("needs 80 by 24").resize(80, 24).wait_for_text("[1 Campaigns]");
    terminal.resize(200, 50).wait_for_screen("a frame as large as the terminal", |screen| {
        screen.lines().nth(48).is_some_and(|line| line.chars().count() == 200)
    });
}

#[test]
fn quit_keys_and_signals_restore_terminal() {
    let env = create_balanced_shop();
    for quit_trigger in [Err("q"), Err("\x03"), Ok(Signal::TERM), Ok(Signal::INT), Ok(Signal::HUP)] {
        let mut terminal = open_console(&env, "");
        match quit_trigger {
            Err(key) => terminal.press_keys(key),
            Ok(signal) => terminal.send_signal(signal),
        };
        assert_eq!(terminal.wait_for_exit_code(), 0);
        terminal.assert_restored();
    }
}

#[test]
fn no_color_and_ascii_apply_to_every_screen() {
    let env = create_balanced_shop();
    let mut terminal = Terminal::start(env.build_command("--ascii").env("NO_COLOR", "1"), 100, 30);
    terminal.wait_for_text("Enter watch");
    for (key, expected_text) in [
        ("2", "confirmed"),
        ("3", "Preflight"),
        ("4", "Backlog"),
        ("5", "redis server"),
        ("r", "balanced"),
        ("7", "expired 0"),
        ("8", "record_total"),
        ("?", "Keys"),
    ] {
        terminal.press_keys(key).wait_for_text(expected_text);
        assert!(terminal.read_screen().is_ascii(), "{}", terminal.read_screen());
        let parser = terminal.parser.lock().unwrap();
        let cells = (0..30).flat_map(|row| (0..100).map(move |column| (row, column)));
        assert!(
            cells
                .filter_map(|(row, column)| parser.screen().cell(row, column))
                .all(|cell| cell.fgcolor() == vt100::Color::Default)
        );
    }
}

#[test]
fn setup_commands_apply_to_marked_campaigns() {
    let env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    [(7, 70), (8, 80), (9, 90)].into_iter().for_each(|(id, stock)| env.add_campaign(id, stock, 200 + id as i64));
    let mut terminal = open_console(&env, "");
    terminal
        .press_keys("  ")
        .wait_for_text("2 marked")
        .press_keys("f")
        .wait_for_text("Preflight of 7, 8")
        .wait_for_text("Go, but read");
    terminal.press_keys("l").wait_for_text("Preload 2 campaigns").press_keys("\r").wait_for_text("Nothing was written");
    assert_eq!(env.query_redis::<i64>("EXISTS seckill:stock:7"), 0, "Enter alone cancels");
    terminal.press_keys("l").confirm_write("Load 80 units", "read them back");
    assert_eq!(
        env.query_redis::<Vec<Option<i64>>>("MGET seckill:stock:7 seckill:stock:8 seckill:stock:9"),
        [Some(70), Some(80), None]
    );

    terminal
        .press_keys("t")
        .wait_for_text("The total of campaign 9")
        .press_keys("9o\r")
        .wait_for_text("a whole number")
        .press_keys("\x7f0\r")
        .confirm_write("total ? → total 90", "Recorded");
    terminal
        .press_keys("d")
        .wait_for_text("Everything works")
        .press_keys(":migr\r")
        .wait_for_text("is at format 2")
        .close_dialog();
    terminal
        .press_keys(":init\r")
        .wait_for_text("Write a starter config")
        .press_keys(&format!("{CLEAR_LINE}new.toml\r"))
        .wait_for_text("Wrote new.toml")
        .close_dialog();
    terminal
        .press_keys("1/9\r")
        .wait_for_text("filter: 9")
        .press_keys(ESCAPE)
        .wait_for_text_removed("filter: 9")
        .press_keys("s")
        .wait_for_text("by id");
}

#[test]
fn console_reconciles_saves_and_applies_plan() {
    let env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(3, &[11, 12], 4, &[11]));
    let mut terminal = open_console(&env, "");
    terminal
        .press_keys("r")
        .wait_for_text("stranded_claim")
        .wait_for_text("Buyers: 12")
        .wait_for_text("counter 3 → counter 4");
    terminal
        .press_keys("w\r")
        .wait_for_text("Wrote a plan with 1 repair")
        .close_dialog()
        .press_keys("o\r")
        .wait_for_text("Wrote the report")
        .close_dialog();
    assert!(env.resolve_path("report.xlsx").exists());
    terminal.press_keys("b12\r").wait_for_text("may have been told").close_dialog();
    terminal
        .press_keys("a")
        .wait_for_text("[▸ Cancel ◂]")
        .press_keys("lost message")
        .confirm_write("Drop the stranded", "Checked again")
        .wait_for_text("agree on every unit");
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
    terminal.press_keys("8").wait_for_text("reason: lost message");

    env.write_state(&build_state(3, &[11, 12], 4, &[11]));
    terminal.press_keys("6i\r").confirm_write("Apply 1 repair", "Dropped the holders");
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}

#[test]
fn console_runs_every_rollback_selection() {
    let buyers = [1, 2, 3, 4, 5, 6, 7];
    let env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 6, &build_state(0, &buyers, 0, &buyers));
    (1..=3).for_each(|number| env.set_order_status(number, UNPAID));
    env.write_file("list.txt", order_id(5).to_string());
    let mut terminal = open_console(&env, "");
    terminal
        .press_keys("7")
        .wait_for_text("expired 3 units · excess 1 unit")
        .press_keys("x")
        .confirm_write("will not go back on sale", "gave back 0 units");
    terminal
        .wait_for_text("excess 0 units")
        .press_keys("  ")
        .wait_for_text("2 marked")
        .press_keys("\r")
        .confirm_write("Release 2 orders", "gave back 2 units");
    terminal.wait_for_text("expired 1 unit").press_keys("e").confirm_write("Release 1 order", "gave back 1 unit");
    terminal.press_keys(&format!("o{}\r", order_id(4))).confirm_write("refunds nothing", "gave back 1 unit");
    terminal.press_keys("ilist.txt\r").confirm_write(&order_id(5).to_string(), "gave back 1 unit");
    assert_eq!(env.read_state(), build_state(5, &[6], 5, &[6]));

    env.set_order_status(6, CANCELLED);
    env.sql.execute("UPDATE voucher_stock SET stock = 6");
    terminal.press_keys("r").wait_for_text("owed 1 unit").press_keys("v").confirm_write("Give back", "balanced");
    assert_eq!(env.read_state(), build_state(6, &[], 6, &[]));
}

#[test]
fn production_requires_typed_id_and_read_only_disables_writes() {
    let mut env = create_balanced_shop();
    open_console(&env, "--read-only")
        .press_keys("2")
        .wait_for_text("read-only")
        .wait_for_text_removed("p pause")
        .press_keys("p")
        .wait_for_text("flashops is read-only here");
    env.merge_config("production = true");
    let mut terminal = open_console(&env, "");
    terminal
        .wait_for_text("PRODUCTION")
        .press_keys("2p")
        .wait_for_text("Type 7:")
        .press_keys("\t\r")
        .wait_for_text("Type 7 first");
    terminal.press_keys("\x1b[200~8\r\x1b[201~").wait_for_text("Type 7: 8");
    assert_eq!(env.read_state().0, Some(49));
    terminal.press_keys("\x7f7\r").wait_for_text("Paused").close_dialog().wait_for_text("49 parked");
    assert_eq!(env.read_state().0, Some(0));
    terminal.press_keys("u").wait_for_text("Type 7:").press_keys("7").confirm_write("back on sale", "Resumed");
    assert_eq!(env.read_state().0, Some(49));
}

#[test]
fn long_operation_shows_progress_and_is_cancellable() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(1, &[], 5, &[]));
    env.merge_config("shop.quiet_for = '10m'");
    let mut terminal = open_console(&env, "");
    terminal
        .press_keys("r")
        .wait_for_text("counter_low")
        .press_keys("a")
        .wait_for_text("[▸ Cancel ◂]")
        .press_keys("\t\r")
        .wait_for_text("Watching for 10m");
    terminal
        .press_keys("5")
        .wait_for_text("[5 Pools]")
        .press_keys("r")
        .wait_for_text("A write is running")
        .press_keys(ESCAPE)
        .wait_for_text("cancelled:");
    assert_eq!(env.read_state().0, Some(1));
}

#[test]
fn queues_screen_replays_and_discards_dead_letters() {
    let env = create_shop_with_dead_letters("stream");
    let mut terminal = open_console(&env, "");
    terminal.wait_for_text("failed ●").press_keys("4").wait_for_text("1/2");
    assert!(!terminal.read_screen().contains("pbkdf2"));
    terminal
        .press_keys(" y")
        .confirm_write("Publish 1 message to orders", "Replayed 1 message")
        .press_keys("x")
        .confirm_write("Save 1 message", "discarded 1 message");
    assert_eq!((env.query_redis::<i64>("XLEN dead"), env.query_redis::<i64>("XLEN stream.orders")), (0, 1));
}

#[test]
fn console_applies_every_repair_kind() {
    for (engine, initial_state) in [
        (Engine::Postgres, build_state(9, &[11, 13], 7, &[11, 12])),
        (Engine::MariaDb, ShopState(None, vec![], 3, vec![11, 12])),
    ] {
        let env = TestEnvironment::create_tutorial_sale(engine, 5, &initial_state);
        open_console(&env, "")
            .press_keys("r")
            .wait_for_text("a apply")
            .press_keys("a")
            .confirm_write("Apply", "Campaign 7: balanced");
        assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));
    }
}

#[test]
fn rollback_screen_shows_unknown_owed_units_when_redis_is_down() {
    let mut env = create_balanced_shop();
    env.redis = None;
    open_console(&env, "").press_keys("7").wait_for_text("owed ?").wait_for_text("Not everything could be checked");
}
