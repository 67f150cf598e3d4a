//! Decoding and permissions of the files that operators name.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Engine, TestEnvironment};

#[test]
fn malformed_text_is_rejected_in_every_file() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    env.write_file("gbk.txt", encoding_rs::GBK.encode("# first line\n# 订单号\n").0);
    env.write_file("buy.http", "POST http://127.0.0.1:1/\nAuthorization: <token>\n");
    for command in [
        "status --config gbk.txt",
        "apply gbk.txt --dry-run",
        "campaign import gbk.txt --dry-run",
        "rollback s1 --orders-from gbk.txt --dry-run",
        "drill s1 --template gbk.txt --dry-run",
        "drill s1 --template buy.http --tokens gbk.txt --dry-run",
    ] {
        env.run_command(command)
            .assert_exit_code(2)
            .assert_output_contains("gbk.txt, line 2: the bytes are not valid UTF-8");
    }
}

#[test]
fn byte_order_mark_selects_config_encoding() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    let config = format!("\u{feff}# 配置\n{}", env.config);
    env.write_file("utf16.toml", config.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    env.run_command("campaign list --config utf16.toml").assert_exit_code(0).assert_output_contains("s1");
}

#[test]
fn init_writes_config_with_mode_600() {
    let env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    for command in ["init", "init --attached"] {
        std::fs::remove_file(env.resolve_path("config.toml")).unwrap();
        env.run_command(command).assert_exit_code(0);
        assert_eq!(
            env.resolve_path("config.toml").metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{command}"
        );
    }
}
