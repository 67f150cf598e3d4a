//! What a package installs beside the binary.

use crate::support::{Engine, TestEnvironment};

#[test]
fn completions_and_man_pages_list_commands() {
    let env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    for shell in ["bash", "zsh", "fish"] {
        env.run_command(&format!("completions {shell}"))
            .assert_exit_code(0)
            .assert_output_contains("dead-letters")
            .assert_output_contains("pay-within");
    }
    env.write_file("complete.bash", env.run_command("completions bash").stdout);
    assert!(
        std::process::Command::new("bash").arg("-n").arg(env.resolve_path("complete.bash")).status().unwrap().success()
    );
    env.run_command("man pages").assert_exit_code(0);
    let read_man_page = |name: &str| std::fs::read_to_string(env.resolve_path(&format!("pages/{name}.1"))).unwrap();
    assert!(
        read_man_page("flashops").contains("reconcile")
            && read_man_page("flashops-campaign-create").contains("buyer\\-limit")
    );
}

#[test]
fn init_writes_working_native_config() {
    let env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    env.run_command("init --config new.toml").assert_exit_code(0).assert_output_contains("flashops migrate");
    // Nothing here needs Redis.
    for command in ["migrate", "item set tea --stock 5 --yes"] {
        env.run_command(&format!("{command} --config new.toml")).assert_exit_code(0);
    }
    env.run_command("item list --config new.toml").assert_exit_code(0).assert_output_contains("tea");
}
