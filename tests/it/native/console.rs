//! The native commands, from the console in a pty.

use crate::support::pty::Terminal;
use crate::support::{Engine, TestEnvironment};

#[test]
fn console_runs_native_setup_commands() {
    let env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    env.write_file("more.csv", "id,total,starts,ends\ns2,5,2031-03-01 20:00,2031-03-01 21:00\n");
    let mut terminal = Terminal::start(&env.build_command(""), 80, 24);
    terminal.wait_for_text("flashops migrate").press_keys(":migrate\r").wait_for_text("is at format 1").close_dialog();
    terminal
        .press_keys("3m")
        .wait_for_text("Main stock")
        .press_keys("tea\t100\r")
        .confirm_write("main stock 100", "Set the main stock of tea");
    terminal
        .press_keys("n")
        .wait_for_text("New campaign")
        .press_keys("s1\r")
        .wait_for_text("a total is a whole number")
        .press_keys("10\t\x15now\t\t\t15m\tTea time\ttea\r");
    terminal.confirm_write("goes from 100 to 90", "15m to pay").wait_for_text("Tea time · open");
    terminal.press_keys("l").confirm_write("Load 10 units", "read them back");
    terminal
        .press_keys("z")
        .wait_for_text("The new total")
        .press_keys("20\r")
        .confirm_write("total 20, remaining 20", "Resized");
    terminal
        .press_keys("p")
        .confirm_write("Pause campaign s1", "Paused")
        .wait_for_text("· paused")
        .press_keys("u")
        .confirm_write("Resume campaign s1", "Resumed");
    terminal
        .press_keys("x")
        .wait_for_text("to refuse")
        .press_keys("mallory, 10.0.0.0/8\r")
        .confirm_write("Refuse the address 10.0.0.0/8", "Blocked");
    terminal
        .press_keys(":unblock\r")
        .wait_for_text("admit again")
        .press_keys("mallory\r")
        .confirm_write("Admit the buyer mallory", "Unblocked");
    terminal.press_keys("X").wait_for_text("Block list").wait_for_text("10.0.0.0/8").close_dialog();
    terminal.press_keys("c").confirm_write("Close campaign s1", "returned 20 units").wait_for_text("· closed");
    terminal.press_keys("M").wait_for_text("tea 100").close_dialog();
    terminal
        .press_keys("i")
        .wait_for_text("CSV or XLSX")
        .press_keys("more.csv\r")
        .confirm_write("5 units from 2031-03-01", "s2 done");
    // The new campaign takes the focus.
    terminal.wait_for_text("from 2031-03-01");
    assert_eq!(env.sql.query_column("SELECT phase FROM flashops_campaigns ORDER BY id"), ["closed", "open"]);
}

#[test]
fn live_screen_shows_outcomes_of_all_servers_and_runs_drill() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 100");
    let (_first_server, mut first) = env.start_server();
    let (_second_server, mut second) = env.start_server();
    let mut terminal = Terminal::start(&env.build_command(""), 120, 40);
    terminal.wait_for_text("Enter watch").press_keys("2").wait_for_text("No claims just now");
    first.claim_one_unit("ann");
    assert_eq!(second.send_claim("ann", 1).status_code, 409);
    terminal
        .wait_for_text("limit reached")
        .wait_for_text("50% succeed")
        .wait_for_text("response  p50")
        .wait_for_text("backlog 1 ")
        .wait_for_text("in flight 1");

    let _worker = env.spawn_worker();
    terminal
        .press_keys("D")
        .wait_for_text("Drill campaign s1")
        .press_keys(&format!("\x15200\t\x151\t\t\t\thttp://127.0.0.1:{}\r", first.port));
    terminal
        .wait_for_text("Send 200 buyers")
        .press_keys("\t\r")
        .wait_for_text("accepted 99")
        .wait_for_text("Campaign s1: balanced")
        .close_dialog();
    terminal.wait_for_text("confirmed 100").press_keys("6r").wait_for_text("agree on every unit");
}
