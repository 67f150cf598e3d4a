use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::pty::Terminal;
use crate::support::{CommandOutput, wait_until};

fn build_demo_command(arguments: &str) -> (Command, TempDir) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flashops"));
    let directory = tempfile::tempdir().unwrap();
    command
        .arg("demo")
        .args(arguments.split_whitespace())
        .env("TMPDIR", directory.path())
        .current_dir(directory.path());
    (command, directory)
}

fn assert_directory_is_empty(directory: &TempDir) {
    wait_until("the demo's directory is deleted", || {
        directory.path().read_dir().unwrap().next().is_none().then_some(())
    });
}

#[test]
fn headless_demo_finds_and_repairs_faults() {
    let (mut command, directory) = build_demo_command("--headless --seconds 1 --json");
    let result = CommandOutput::from_output("demo", command.output().unwrap()).assert_exit_code(0).parse_json();
    let findings = &result["before"]["findings"];
    assert_eq!(
        (&findings[0]["kind"], &findings[0]["units"], &findings[1]["kind"]),
        (&"stranded_claim".into(), &result["lost"], &"expired_order".into())
    );
    assert_eq!(result["after"]["verdict"], "balanced");
    assert_directory_is_empty(&directory);
}

#[test]
fn native_demo_ends_balanced() {
    let (mut command, directory) = build_demo_command("--native --headless --seconds 2 --json");
    let result = CommandOutput::from_output("demo", command.output().unwrap()).assert_exit_code(0).parse_json();
    assert!(result["accepted"].as_u64() >= Some(200) && result["verdict"] == "balanced", "{result}");
    assert_directory_is_empty(&directory);
}

#[test]
fn demo_hints_lead_to_balanced_stores() {
    let (command, directory) = build_demo_command("--seconds 3");
    let mut terminal = Terminal::start(&command, 80, 24);
    terminal
        .wait_for_text("Press → to select it")
        .press_keys("\x1b[C")
        .wait_for_text("press f to run")
        .press_keys("f")
        .wait_for_text("press l to preload")
        .press_keys("l");
    terminal.confirm_write("Load 500 units", "read them back").wait_for_text("Press R to reconcile").press_keys("R");
    // Orders keep expiring after the last claim, so several applies may be needed.
    for _ in 0..20 {
        terminal.wait_for_screen("a next step", |screen| {
            screen.contains("press a to apply") || screen.contains("the stores balance")
        });
        if terminal.read_screen().contains("the stores balance") {
            break;
        }
        terminal.press_keys("a").confirm_write("Apply", "Checked again");
    }
    terminal.wait_for_text("the stores balance").press_keys("8").wait_for_text("drop_holders").press_keys("q");
    assert_eq!(terminal.wait_for_exit_code(), 0);
    assert_directory_is_empty(&directory);
}

#[test]
fn killed_demo_removes_its_directory_and_server() {
    for signal in [Signal::KILL, Signal::HUP] {
        let (command, directory) = build_demo_command("");
        let mut terminal = Terminal::start(&command, 80, 24);
        terminal.wait_for_text("spring-coupon");
        let config = std::fs::read_to_string(
            directory.path().read_dir().unwrap().next().unwrap().unwrap().path().join("config.toml"),
        )
        .unwrap();
        let redis = config.parse::<toml::Table>().unwrap()["redis"]["url"].as_str().unwrap().replace("redis://", "");
        terminal.send_signal(signal);
        assert_directory_is_empty(&directory);
        assert!(std::net::TcpStream::connect(redis).is_err());
    }
}

#[test]
fn demo_without_redis_prints_install_command() {
    let (mut command, _directory) = build_demo_command("--headless");
    CommandOutput::from_output("demo", command.env("PATH", "").output().unwrap())
        .assert_exit_code(1)
        .assert_output_contains("apt-get install redis-server");
}
