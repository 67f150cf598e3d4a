//! Invalid input produces one error message that has the next step and no secret, and nothing is written.

use flashops::demo::local_server::allocate_port;

use crate::on_each_engine;
use crate::support::proxy::bind_unresponsive_listener;
use crate::support::tutorial::{build_state, order_id};
use crate::support::{CommandOutput, Engine, TestEnvironment};

const SECRET: &str = "hunter2secret";

fn create_balanced_shop(engine: Engine) -> TestEnvironment {
    TestEnvironment::create_tutorial_sale(engine, 5, &build_state(4, &[11], 4, &[11]))
}

/// Asserts that each command fails with `expected_text`. They run concurrently, because some wait for a timeout.
#[track_caller]
fn assert_every_command_reports(env: &TestEnvironment, expected_text: &str) {
    let commands =
        [("status", 5), ("reconcile 7", 5), ("doctor", 1), ("preflight 7", 1), ("campaign pause 7 --yes", 1)];
    let children = commands.map(|(arguments, code)| (arguments, code, env.build_command(arguments).spawn().unwrap()));
    for (arguments, code, child) in children {
        CommandOutput::from_output(arguments, child.wait_with_output().unwrap())
            .assert_exit_code(code)
            .assert_output_contains(expected_text)
            .assert_output_excludes(SECRET);
    }
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}

#[test]
fn wrong_password_is_reported_without_secret() {
    for engine in [Engine::MariaDb, Engine::Postgres] {
        let mut env = create_balanced_shop(engine);
        env.merge_config(&format!("database.url = '{}'", env.sql.url.replace("root@", &format!("nobody:{SECRET}@"))));
        assert_every_command_reports(&env, "was refused. Check them in the config");
    }
    let mut env = create_balanced_shop(Engine::Sqlite);
    env.run_redis_commands("ACL SETUSER ops on >right ~* +@all");
    env.merge_config(&format!("redis = {{ url = 'redis://ops@127.0.0.1:{}', password = '{SECRET}' }}", env.redis_port));
    assert_every_command_reports(&env, "was refused. Check them in the config");
}

#[test]
fn unreachable_or_unresponsive_store_is_reported() {
    let unresponsive_listener = bind_unresponsive_listener();
    std::thread::scope(|scope| {
        for (port, expected_text) in [
            (allocate_port().unwrap(), "Cannot reach"),
            (unresponsive_listener.local_addr().unwrap().port(), "No answer from"),
        ] {
            for (key, scheme, path) in
                [("redis", "redis", ""), ("database", "mysql", "/shop"), ("database", "postgres", "/shop")]
            {
                scope.spawn(move || {
                    let mut env = create_balanced_shop(Engine::Sqlite);
                    env.merge_config(&format!("{key}.url = '{scheme}://ops:{SECRET}@127.0.0.1:{port}{path}'"));
                    assert_every_command_reports(&env, expected_text);
                });
            }
        }
    });
}

fn invalid_orders_query_is_reported(engine: Engine) {
    let mut env = create_balanced_shop(engine);
    for (orders, code, expected_text) in [
        ("SELECT nothing FROM nowhere WHERE x = :campaign", 5, "[shop] `orders` failed"),
        ("SELECT id, status AS state FROM voucher_order WHERE voucher_id = :campaign", 2, "returns no column buyer"),
        (
            "SELECT id, user_id AS buyer, create_time AS created_at, status AS state FROM voucher_order WHERE voucher_id = :campaign",
            2,
            "2 is not a state",
        ),
        ("SELECT * FROM voucher_order", 2, "never uses :campaign"),
        ("SELECT * FROM voucher_order WHERE voucher_id = :voucher", 2, "uses :voucher"),
        ("SELECT 1 WHERE 1 = :campaign; DELETE FROM voucher_order", 2, "more than one statement"),
    ] {
        env.merge_config(&format!("shop.orders = '{orders}'"));
        env.run_command("reconcile 7").assert_exit_code(code).assert_output_contains(expected_text);
        env.run_command("status").assert_exit_code(code).assert_output_contains(expected_text);
    }
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}

fn release_with_wrong_row_count_is_rolled_back(engine: Engine) {
    let mut env = create_balanced_shop(engine);
    env.add_campaign(8, 9, 30);
    for restock in ["WHERE voucher_id >= :campaign", "WHERE voucher_id = :campaign + 5", "WHERE nothing = :campaign"] {
        env.merge_config(&format!(
            "shop.release_confirmed = ['UPDATE voucher_order SET status = 4 WHERE id = :order', 'UPDATE voucher_stock SET stock = stock + :quantity {restock}']"
        ));
        env.run_command(&format!("rollback 7 --order {} --yes", order_id(1)))
            .assert_exit_code(1)
            .assert_output_contains("`release_confirmed`")
            .assert_output_excludes("interrupted");
        assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
    }
}

on_each_engine!(invalid_orders_query_is_reported, release_with_wrong_row_count_is_rolled_back);

#[test]
fn config_error_reports_line_without_secret() {
    let env = create_balanced_shop(Engine::Sqlite);
    let config_suffix =
        "[database]\nurl = 'sqlite://x.db'\n[shop]\nkind = 'attached'\ncampaigns = 'SELECT 1'\norders = ':campaign'\n";
    for (config_prefix, expected_text) in [
        ("\n\nread_olny = true".to_owned(), "line 3: unknown key `read_olny`"),
        (format!("[redis]\nurl = 'redis://h'\npasword = '{SECRET}'"), "line 3: unknown key `pasword`"),
        (format!("[redis]\nurl = 'redis://h'\npassword = '{SECRET}"), "line 3"),
        (format!("redis = 'redis://:{SECRET}@h'"), "line 1: this value is of the wrong kind"),
        (format!("[redis]\nurl = 'redis://ops:1/{SECRET}@h'"), "belongs in `password`"),
        ("[redis]\nurl = '${NO_SUCH_VARIABLE}'".into(), "line 2: the environment variable NO_SUCH_VARIABLE is not set"),
        (format!("[redis]\nurl = 'redis://ops:p@h/{SECRET}@h'"), "belongs in `password`"),
        (format!("[alerts]\nwebhook = 'https://ops:/{SECRET}@h'"), "belongs in `password`"),
("[[queues]]\nname = 'q'\nkind = 'rabbitmq'\nqueue = 'q'\nurl = 'amqps://h'\nmanagement = 'http://h'\nca_file = 'x'".into(), "https://"),
("time_zone = 'China'".into(), "not a time zone"),
        ("production = true".into(), "add a [state] section"),
        ("[[queues]]\nname = 'q'\nkind = 'stream'\nkey = 'k'".into(), "needs `group`"),
        ("[[queues]]\nname = 'q'\nkind = 'list'\nkey = 'k'\ngrop = 'g'".into(), "line 5: unknown key `grop`"),
        ("[alerts]\nmute = ['pool_ful']".into(), "mutes pool_ful"),
        (format!("# {}", "x".repeat(1 << 20)), "limit of 1 MB"),
    ] {
        env.write_file("other.toml", format!("{config_prefix}\n{config_suffix}"));
        env.run_command("status --config other.toml").assert_exit_code(2).assert_output_contains(expected_text).assert_output_excludes(SECRET);
    }
}

#[test]
fn misplaced_database_url_password_is_never_printed() {
    for engine in [Engine::MariaDb, Engine::Postgres] {
        let mut env = create_balanced_shop(engine);
        let url = env.sql.url.clone();
        for suffix in ["&password=", ";pwd=", "%3Fpassword%3D", "?sslmode=prefer;password=", "?dbname=x?Password="] {
            env.merge_config(&format!("database.url = '{url}{suffix}{SECRET}'"));
            for command in ["doctor", "status --json", "reconcile 7 --out plan.json --report report.md"] {
                env.run_command(command)
                    .assert_exit_code(2)
                    .assert_output_contains("belongs in `password`")
                    .assert_output_excludes(SECRET);
            }
            assert!(!env.resolve_path("plan.json").exists() && !env.resolve_path("report.md").exists());
        }
        env.merge_config(&format!("database.url = '{url}?password={SECRET}&pwd={SECRET}'"));
        env.run_command("doctor").assert_exit_code(0).assert_output_excludes(SECRET);
        env.run_command("reconcile 7 --out plan.json --report report.md")
            .assert_exit_code(0)
            .assert_output_excludes(SECRET);
        for file in ["plan.json", "report.md"] {
            assert!(!std::fs::read_to_string(env.resolve_path(file)).unwrap().contains(SECRET), "{file}");
        }
    }
}

#[test]
fn other_server_url_password_is_never_printed() {
    let host = format!("127.0.0.1:{}", allocate_port().unwrap());
    let queue = "name = 'q', kind = 'rabbitmq', queue = 'q'";
    for (config, expected_code) in [
        (format!("redis.url = 'redis://{host}/0&password={SECRET}'"), 2),
        (format!("redis.url = 'redis://{host}/0?password={SECRET}'"), 1),
        (format!("state.url = 'jdbc:mysql://{host}/shop?password={SECRET}'"), 2),
        (format!("state.url = 'sqlite://state.db?password={SECRET}'"), 2),
        (format!("services = [{{ name = 's', metrics = 'http://{host}/metrics&token={SECRET}' }}]"), 1),
        (format!("queues = [{{ {queue}, url = 'amqp://{host}/v;pwd={SECRET}', management = 'http://{host}' }}]"), 2),
        (
            format!(
                "queues = [{{ {queue}, url = 'amqp://{host}/v?heartbeat=x&pwd={SECRET}', management = 'http://{host}/;pwd={SECRET}' }}]"
            ),
            1,
        ),
    ] {
        let mut env = create_balanced_shop(Engine::Sqlite);
        env.merge_config(&config);
        env.run_command("doctor").assert_exit_code(expected_code).assert_output_excludes(SECRET);
        env.run_command("status --json").assert_output_excludes(SECRET);
    }
}

#[test]
fn config_accepts_bom_crlf_and_environment_variables() {
    let env = create_balanced_shop(Engine::Sqlite);
    let config = env.config.to_string().replace(&env.redis_port.to_string(), "${PORT}").replace('\n', "\r\n");
    env.write_file("windows.toml", format!("\u{feff}{config}"));
    let mut command = env.build_command("reconcile 7");
    command
        .env("FLASHOPS_CONFIG", env.resolve_path("windows.toml"))
        .env("PORT", env.redis_port.to_string())
        .current_dir("/");
    CommandOutput::from_output("reconcile 7", command.output().unwrap()).assert_exit_code(0);
}

#[test]
fn invalid_argument_exits_with_usage_error() {
    let mut env = create_balanced_shop(Engine::Sqlite);
    for command in [
        "status 9",
        "reconcile 7 9",
        "preflight 9",
        "preload 9 --yes",
        "rollback 9 --expired --yes",
        "buyer 9 1",
        "campaign record-total 9 1 --yes",
    ] {
        env.run_command(command)
            .assert_exit_code(2)
            .assert_output_contains("There is no campaign 9. Run `flashops campaign list`");
    }
    assert!(env.run_command("status 9 --json").parse_json()["error"].is_string());
    env.run_command(&format!("rollback 7 --order {} 5 --yes", order_id(1)))
        .assert_exit_code(2)
        .assert_output_contains("no such order: 5");
    env.run_command("reconcile 7 --report report.pdf").assert_exit_code(2).assert_output_contains(".xlsx");
    env.run_command("reconcile 7 --out nowhere/plan.json").assert_exit_code(2).assert_output_contains("Cannot write");
    env.run_command("").assert_exit_code(2).assert_output_contains("needs a terminal");
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
    env.remove_config_key("shop.time_zone");
    env.run_command("campaign list").assert_exit_code(2).assert_output_contains("Set `time_zone` in [shop]");
}

#[test]
fn init_never_overwrites_and_reads_create_no_files() {
    let mut env = create_balanced_shop(Engine::Sqlite);
    env.run_command("init").assert_exit_code(2).assert_output_contains("never overwrites");
    env.run_command("init --attached --config new.toml").assert_exit_code(0);
    assert_eq!(
        std::fs::read_to_string(env.resolve_path("new.toml")).unwrap(),
        flashops::config::ATTACHED_STARTER_CONFIG
    );

    env.merge_config("state.url = 'sqlite://unmade.db'");
    for command in ["status", "reconcile 7", "audit", "doctor", "preflight 7", "campaign list"] {
        env.run_command(command);
    }
    assert!(!env.resolve_path("unmade.db").exists());
    env.merge_config("database.url = 'sqlite://typo.db'");
    env.run_command("status").assert_exit_code(5).assert_output_contains("typo.db");
    assert!(!env.resolve_path("typo.db").exists());
}

#[test]
fn control_characters_from_stores_are_escaped() {
    let mut env = create_balanced_shop(Engine::Sqlite);
    env.merge_config(r#"shop.campaigns = "SELECT voucher_id AS id, stock AS remaining, 'a' || char(27) || '[2J' || char(155, 10) AS name FROM voucher_stock""#);
    env.run_redis_commands("SADD seckill:order:7 \x1b]0;x\x07; DECR seckill:stock:7".replace("0;x", "0x").as_str());
    for command in ["status", "campaign list", "reconcile 7", "status --json", "reconcile 7 --json"] {
        let run = env.run_command(command).assert_output_contains("\\u");
        assert!(!run.combined_output().contains(['\x1b', '\x07', '\u{9b}']), "{command}");
    }
}

#[test]
fn redis_outage_is_reported_once_and_total_as_implied() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.add_campaign(7, 1, -60);
    env.write_state(&build_state(0, &[1, 2], -1, &[1, 2]));
    env.redis = None;
    env.run_command("reconcile 7").assert_exit_code(3).assert_output_contains("the stock row implies a total of 1");
    assert_eq!(env.run_command("buyer 7 1").combined_output().matches("Cannot reach Redis").count(), 1);
}
