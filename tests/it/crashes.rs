//! A repair takes effect exactly once, even if it is killed at any step or run by two operators concurrently.

use std::sync::atomic::{AtomicI32, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::proxy::{ProxyAction, contains_text, start_proxy};
use crate::support::servers::MARIADB;
use crate::support::sql::TestDatabase;
use crate::support::tutorial::{CANCELLED, ShopState, UNPAID, build_state};
use crate::support::{CommandOutput, Engine, TestEnvironment, wait_until};

/// Counts durable writes to any store, and kills the process `pid` when `countdown` reaches zero. A kill before each
/// write covers every gap between two steps.
#[derive(Default)]
struct KillSwitch {
    pid: AtomicI32,
    countdown: AtomicI64,
    proxy_action: Mutex<Option<ProxyAction>>,
}

impl KillSwitch {
    fn handle_request(&self, is_durable_write: bool) -> ProxyAction {
        match *self.proxy_action.lock().unwrap() {
            Some(proxy_action) if is_durable_write && self.countdown.fetch_sub(1, SeqCst) == 0 => {
                let pid = wait_until("the pid is known", || Pid::from_raw(self.pid.load(SeqCst)));
                kill_process(pid, Signal::KILL).unwrap();
                proxy_action
            }
            _ => ProxyAction::Forward,
        }
    }
}

struct CrashFixture {
    env: TestEnvironment,
    state: TestDatabase,
    kill_switch: Arc<KillSwitch>,
}

impl CrashFixture {
    fn new() -> Self {
        let mut env = TestEnvironment::create_tutorial_sale(Engine::MariaDb, 10, &build_state(10, &[], 10, &[]));
        let state = TestDatabase::create(Engine::MariaDb, env.directory.path());
        let kill_switch = Arc::<KillSwitch>::default();
        let redis_switch = kill_switch.clone();
        let sql_switch = kill_switch.clone();
        let redis =
            start_proxy(env.redis_port, move |request| redis_switch.handle_request(contains_text(request, "EVALSHA")));
        thread_local!(static IS_WRITE_TRANSACTION: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        let sql = start_proxy(MARIADB.port, move |request| {
            if contains_text(request, "START TRANSACTION") {
                IS_WRITE_TRANSACTION.set(!contains_text(request, "READ ONLY"));
            }
            sql_switch.handle_request(IS_WRITE_TRANSACTION.get() && contains_text(request, "COMMIT"))
        });
        let to_proxy_url =
            |url: &str| format!("{}?ssl-mode=disabled", url.replace(&MARIADB.port.to_string(), &sql.to_string()));
        env.merge_config(&format!(
            "redis.url = 'redis://127.0.0.1:{redis}'\ndatabase.url = '{}'\nstate.url = '{}'\nshop.quiet_for = '20ms'\nshop.sold_out = [{{ key = 'over:<id>' }}]",
            to_proxy_url(&env.sql.url),
            to_proxy_url(&state.url)
        ));
        env.run_command("migrate").assert_exit_code(0);
        env.run_command("campaign record-total 7 10 --yes").assert_exit_code(0);
        Self { env, state, kill_switch }
    }

    /// Kills `command` at its durable write with index `step`. Returns false if the command exited before that write.
    fn kill_at(&self, command: &str, step: i64, proxy_action: ProxyAction) -> bool {
        self.kill_switch.pid.store(0, SeqCst);
        self.kill_switch.countdown.store(step, SeqCst);
        *self.kill_switch.proxy_action.lock().unwrap() = Some(proxy_action);
        let child = self.env.build_command(command).spawn().unwrap();
        self.kill_switch.pid.store(child.id() as i32, SeqCst);
        let run = CommandOutput::from_output(command, child.wait_with_output().unwrap());
        *self.kill_switch.proxy_action.lock().unwrap() = None;
        run.exit_code.is_none() || run.assert_exit_code(0).exit_code.is_none()
    }

    /// Kills `command` at each durable write in turn, and asserts that a rerun reaches `expected_state`. Returns the
    /// number of kills after which a reconcile had to give units back.
    fn kill_at_every_step(
        &self,
        command: &str,
        arrange: impl Fn(&TestEnvironment),
        expected_state: &ShopState,
    ) -> usize {
        let env = &self.env;
        let mut reported_count = 0;
        let mut unknown_count = 0;
        let reset_stores = || {
            env.run_redis_commands("FLUSHALL; XGROUP CREATE stream.orders g1 0 MKSTREAM");
            self.state.execute("DELETE FROM flashops_audit; DELETE FROM flashops_releases");
            arrange(env);
        };
        reset_stores();
        env.reconcile_to_plan("7");
        std::fs::rename(env.resolve_path("plan.json"), env.resolve_path("first.json")).unwrap();
        for step in 0.. {
            reset_stores();
            // The process is killed in both cases, so forwarding a request is equivalent to dropping the next one.
            if !self.kill_at(command, step, ProxyAction::DropRequest) {
                assert!(step >= 3 && unknown_count > 0, "the trap must have sprung, and left outcomes unknown");
                assert_eq!(env.read_state(), *expected_state);
                break;
            }
            let ShopState(counter, _, _, live) = env.read_state();
            assert!(counter.unwrap_or_default() + live.len() as i64 <= 12, "step {step} made it worse");
            unknown_count += self.state.query_integer("SELECT COUNT(*) FROM flashops_audit WHERE outcome = 'unknown'");
            let rerun = env.run_command(command).assert_exit_code(0);
            if env.read_state() != *expected_state {
                rerun.assert_output_contains("nothing was given back");
                assert!(env.reconcile_to_plan("7")[0].starts_with("not_given_back"));
                env.apply_plan();
                reported_count += 1;
            }
            assert_eq!(
                (env.read_state(), env.query_redis::<bool>("EXISTS over:7")),
                (expected_state.clone(), false),
                "killed at step {step}"
            );
        }
        reported_count
    }
}

const APPLY: &str = "apply first.json --yes";

fn add_expired_orders(env: &TestEnvironment) {
    env.write_state(&build_state(7, &[1, 2, 3], 7, &[1, 2, 3]));
    (2..=3).for_each(|number| env.set_order_status(number, UNPAID));
}

#[test]
fn killed_rollback_completes_on_rerun() {
    let fixture = CrashFixture::new();
    for command in ["rollback 7 --expired --yes", APPLY] {
        let reported_count = fixture.kill_at_every_step(command, add_expired_orders, &build_state(9, &[1], 9, &[1]));
        assert_eq!(reported_count, 1, "only the gap between the commit and its record leaves doubt");
    }
}

#[test]
fn killed_apply_completes_lower_adopt_correct_extend_and_clear_on_rerun() {
    let corrupt_stores = |env: &TestEnvironment| {
        env.write_state(&build_state(10, &[1], 9, &[1, 2]));
        env.run_redis_commands("EXPIRE seckill:stock:7 600; SET over:7 1");
    };
    let fixture = CrashFixture::new();
    assert_eq!(fixture.kill_at_every_step(APPLY, corrupt_stores, &build_state(8, &[1, 2], 8, &[1, 2])), 0);
}

#[test]
fn killed_apply_completes_drop_give_back_and_raise_on_rerun() {
    let corrupt_stores = |env: &TestEnvironment| {
        env.write_state(&build_state(0, &[1, 2, 3], 9, &[1]));
        env.add_order(2, 2, CANCELLED, 5);
        env.run_redis_commands("SET over:7 1");
    };
    assert_eq!(CrashFixture::new().kill_at_every_step(APPLY, corrupt_stores, &build_state(9, &[1], 9, &[1])), 0);
}

#[test]
fn killed_rebuild_pause_or_resume_completes_on_rerun() {
    let fixture = CrashFixture::new();
    let balanced_state = build_state(8, &[1, 2], 8, &[1, 2]);
    for command in [APPLY, "preload 7 --yes"] {
        assert_eq!(
            fixture.kill_at_every_step(
                command,
                |env| env.write_state(&ShopState(None, vec![], 8, vec![1, 2])),
                &balanced_state
            ),
            0
        );
    }
    assert_eq!(
        fixture.kill_at_every_step(
            "campaign pause 7 --yes",
            |env| env.write_state(&balanced_state),
            &build_state(0, &[1, 2], 8, &[1, 2])
        ),
        0
    );
    let pause_campaign = |env: &TestEnvironment| {
        env.write_state(&balanced_state);
        env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    };
    assert_eq!(fixture.kill_at_every_step("campaign resume 7 --yes", pause_campaign, &balanced_state), 0);
}

#[test]
fn write_with_lost_response_is_logged_unknown_and_not_repeated() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 10, &build_state(10, &[], 10, &[]));
    add_expired_orders(&env);
    // Warm the script cache, so that the lost call is one that really runs.
    env.run_command("rollback 7 --expired --yes").assert_exit_code(0);
    env.run_redis_commands("DEL flashops:given:{seckill:stock:7}");
    add_expired_orders(&env);
    let give_back_count = AtomicI32::new(0);
    let is_give_back =
        |request: &[u8]| contains_text(request, "EVALSHA") && contains_text(request, "610000000000000002");
    let port = start_proxy(env.redis_port, move |request| {
        if is_give_back(request) && give_back_count.fetch_add(1, SeqCst) == 0 {
            ProxyAction::DropResponse
        } else {
            ProxyAction::Forward
        }
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.run_command("rollback 7 --expired --yes")
        .assert_exit_code(1)
        .assert_output_contains("may or may not have happened");
    assert_eq!(env.read_audit_entries().last().unwrap()["outcome"], "unknown");
    wait_until("the lost call runs", || (env.read_state().0 == Some(9)).then_some(()));
    env.run_redis_commands("DECRBY seckill:stock:7 5");
    env.run_command("rollback 7 --expired --yes").assert_exit_code(0).assert_output_contains("gave back 0 units");
    assert_eq!(env.read_state().0, Some(4));
}

/// Kills a rollback after it has recorded its release, and before it gives the units back in Redis.
fn kill_rollback_before_give_back() -> CrashFixture {
    let fixture = CrashFixture::new();
    for step in 0.. {
        fixture.state.execute("DELETE FROM flashops_releases");
        add_expired_orders(&fixture.env);
        assert!(fixture.kill_at("rollback 7 --expired --yes", step, ProxyAction::DropRequest));
        if fixture.state.query_column("SELECT stage FROM flashops_releases") == ["released"] {
            break;
        }
    }
    fixture
}

#[test]
fn retried_give_back_reserves_units_for_in_flight_claims() {
    let CrashFixture { env, .. } = &kill_rollback_before_give_back();
    // The shop has reloaded its counter with 9, and two buyers have claimed since.
    env.run_redis_commands("SET seckill:stock:7 7; XADD stream.orders * voucherId 7; XADD stream.orders * voucherId 7");
    env.run_command("rollback 7 --expired --yes").assert_exit_code(0).assert_output_contains("gave back 0 units");
    assert_eq!(env.read_state().0, Some(7));
}

#[test]
fn retried_give_back_is_skipped_after_counter_raise() {
    let CrashFixture { env, .. } = &kill_rollback_before_give_back();
    let expected_state = build_state(7, &[1, 2, 3], 9, &[1]);
    assert_eq!(
        (env.read_state(), env.reconcile_to_plan("7")),
        (expected_state, vec!["not_given_back 2 2 3".to_owned()])
    );
    env.apply_plan();
    env.run_redis_commands("DECRBY seckill:stock:7 5");
    env.run_command("rollback 7 --expired --yes").assert_exit_code(0).assert_output_contains("was raised or created");
    assert_eq!(env.read_state().0, Some(4));
}

/// Runs `command` in two processes. The proxy delays the first script of each until both have diagnosed the campaign.
fn run_two_operators(env: &mut TestEnvironment, command: &str, shares_state: bool) {
    let script_count = AtomicI32::new(0);
    let redis_port = env.redis_port;
    let port = start_proxy(redis_port, move |request| {
        if contains_text(request, "EVALSHA") {
            script_count.fetch_add(1, SeqCst);
            wait_until("both operators have sent a script", || (script_count.load(SeqCst) >= 2).then_some(()));
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.reconcile_to_plan("7");
    env.write_file(
        "second.toml",
        env.config.to_string().replace("state.db", if shares_state { "state.db" } else { "second.db" }),
    );
    let total = env.run_command("status 7 --json").parse_json()["campaigns"][0]["total"].take();
    env.run_command(&format!("campaign record-total 7 {total} --yes --config second.toml")).assert_exit_code(0);
    let operators = ["config.toml", "second.toml"]
        .map(|config| env.build_command(&format!("{command} --yes --config {config}")).spawn().unwrap());
    for operator in operators {
        CommandOutput::from_output(command, operator.wait_with_output().unwrap()).assert_exit_code(0);
    }
}

fn concurrent_operators_apply_each_repair_once(engine: Engine) {
    for shares_state in [true, false] {
        for (before, after) in [
            (build_state(10, &[1, 2], 8, &[1, 2]), build_state(8, &[1, 2], 8, &[1, 2])),
            (build_state(9, &[1], 8, &[1, 2]), build_state(8, &[1, 2], 8, &[1, 2])),
            (build_state(2, &[1, 2, 3], 8, &[1, 2]), build_state(8, &[1, 2], 8, &[1, 2])),
            (ShopState(None, vec![], 8, vec![1, 2]), build_state(8, &[1, 2], 8, &[1, 2])),
        ] {
            let mut env = TestEnvironment::create_tutorial_sale(engine, 10, &before);
            run_two_operators(&mut env, "apply plan.json", shares_state);
            assert_eq!(env.read_state(), after);
        }
        let buyers: Vec<u64> = (1..=1200).collect();
        let mut env = TestEnvironment::create_tutorial_sale(engine, 2000, &build_state(800, &buyers, 800, &buyers));
        env.sql.execute("UPDATE voucher_order SET status = 1 WHERE user_id > 1");
        run_two_operators(&mut env, "rollback 7 --expired", shares_state);
        assert_eq!(env.read_state(), build_state(1999, &[1], 1999, &[1]));
    }
}

crate::on_each_engine!(concurrent_operators_apply_each_repair_once);
