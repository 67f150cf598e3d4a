//! The console's budgets, measured on the real binary in a pty.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use flashops::demo::example_shop::ExampleShop;

use crate::measure::{
    RUN_COUNT, Scoreboard, measure_process, median, quantile, read_cpu_seconds, read_memory_megabytes,
};
use crate::shops::create_attached_shop_with_orders;
use crate::support::proxy::bind_unresponsive_listener;
use crate::support::pty::Terminal;
use crate::support::sql::{RUNTIME, format_china_time};
use crate::support::tutorial::{PAID, UNPAID};
use crate::support::{Engine, TestEnvironment};

fn open_console(env: &TestEnvironment) -> Terminal {
    Terminal::start(&env.build_command(""), 200, 50)
}

/// Creates 1,000 open campaigns, each with a counter and ten orders.
fn create_thousand_campaigns() -> TestEnvironment {
    let env = TestEnvironment::create_tutorial_shop(Engine::MariaDb);
    env.sql.execute(&format!(
        "INSERT INTO voucher_stock SELECT seq, 90, {}, {} FROM seq_1_to_1000;
         INSERT INTO voucher_order SELECT seq, seq, seq % 1000 + 1, 2, {0} FROM seq_1_to_10000",
        format_china_time(-60),
        format_china_time(600)
    ));
    env.query_redis::<()>(&format!(
        "MSET {}",
        (1..=1000).map(|id| format!("seckill:stock:{id} 90")).collect::<Vec<_>>().join(" ")
    ));
    env
}

pub fn bench_first_frame(scoreboard: &mut Scoreboard) {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    let unresponsive_listener = bind_unresponsive_listener();
    env.merge_config(&format!(
        "redis.url = 'redis://{0}'\ndatabase.url = 'mysql://ops@{0}/shop'",
        unresponsive_listener.local_addr().unwrap()
    ));
    let measure_startup = |_| {
        let started_at = Instant::now();
        let mut terminal = open_console(&env);
        terminal.wait_for_text("q quit");
        started_at.elapsed().as_secs_f64() * 1000.0
    };
    scoreboard.check_maximum(
        "First frame, with every store hanging",
        median((0..RUN_COUNT).map(measure_startup)),
        100.0,
        " ms",
    );
}

/// Returns the p99 latency in milliseconds from writing a key to seeing its expected text.
fn measure_key_latency(terminal: &mut Terminal, steps: impl Iterator<Item = (&'static str, String)>) -> f64 {
    let measure_key = |(key, expected_text): (&str, String)| {
        sleep(Duration::from_millis(30));
        let started_at = Instant::now();
        terminal.press_keys(key).wait_for_text(&expected_text);
        started_at.elapsed().as_secs_f64() * 1000.0
    };
    quantile(steps.map(measure_key), 0.99)
}

fn build_key_sequence(count: &str) -> impl Iterator<Item = (&'static str, String)> {
    let moves = (2..200).map(move |index| ("j", format!(" {index}/{count}")));
    let filters = [("/1", "filter: 1 "), ("\x7f", " 1/")]
        .into_iter()
        .chain([("2", "filter: 2 "), ("\x7f3", "filter: 3 "), ("\x7f", "/")].into_iter().cycle().take(30));
    moves
        .collect::<Vec<_>>()
        .into_iter()
        .chain(filters.map(|(key, expected_text)| (key, expected_text.trim_start_matches(" 1").into())))
}

pub fn bench_key_latency(scoreboard: &mut Scoreboard) {
    let env = create_thousand_campaigns();
    let mut terminal = open_console(&env);
    terminal.wait_for_text("1/1,000");
    scoreboard.check_maximum(
        "Key to frame at 1,000 campaigns, p99",
        measure_key_latency(&mut terminal, build_key_sequence("1,000")),
        16.0,
        " ms",
    );

    let env = create_attached_shop_with_orders(Engine::MariaDb, 100_000, UNPAID);
    let mut terminal = open_console(&env);
    terminal.wait_for_text("Enter watch").press_keys("7").wait_for_text("1/100,000");
    scoreboard.check_maximum(
        "Key to frame at 100,000 affected orders, p99",
        measure_key_latency(&mut terminal, build_key_sequence("100,000")),
        16.0,
        " ms",
    );
}

/// Measures the CPU and memory of an idle console for `FLASHOPS_IDLE_SECONDS`, or for 60 seconds.
pub fn bench_idle_console(scoreboard: &mut Scoreboard) {
    let seconds = std::env::var("FLASHOPS_IDLE_SECONDS").map_or(60, |seconds| seconds.parse().unwrap());
    let env = create_thousand_campaigns();
    let mut terminal = open_console(&env);
    terminal.wait_for_text("1/1,000");
    // Exclude the first round of scans from the measurement.
    sleep(Duration::from_secs(45));
    let pid = terminal.pid();
    let cpu_before = read_cpu_seconds(terminal.pid());
    let memory_before = read_memory_megabytes(pid, "VmRSS").unwrap();
    sleep(Duration::from_secs(seconds));
    let memory = read_memory_megabytes(pid, "VmRSS").unwrap();
    scoreboard.check_maximum(
        &format!("Idle CPU at 1,000 campaigns, over {seconds} s"),
        (read_cpu_seconds(pid) - cpu_before) / seconds as f64 * 100.0,
        1.0,
        "%",
    );
    scoreboard.check_maximum(&format!("Idle memory, from {memory_before:.1} MB at the start"), memory, 40.0, " MB");
    scoreboard.check_maximum(
        "Longest Redis command of an idle console",
        measure_process(&env, std::process::Command::new("sleep").arg("10")).slowest_command_ms,
        10.0,
        " ms",
    );
}

/// Measures how much a console on the Live screen slows eight loops that claim and settle at full speed. The console is
/// alternately stopped and continued, so that drift in the machine's speed affects both cases equally.
pub fn bench_console_overhead(scoreboard: &mut Scoreboard) {
    const PERIOD: Duration = Duration::from_secs(1);
    const PERIOD_COUNT: usize = 60;
    let env = create_attached_shop_with_orders(Engine::MariaDb, 100_000, PAID);
    env.sql.execute("UPDATE voucher_stock SET stock = 100000000; DELETE FROM voucher_order WHERE voucher_id = 8; UPDATE voucher_order SET id = id - 1000000");
    env.run_redis_commands("SET seckill:stock:7 100000000; XGROUP SETID stream.orders g1 9999999999999-0");
    env.run_command("campaign record-total 7 100100000 --yes").assert_exit_code(0);
    let config = env.load_config();
    let classic = RUNTIME.block_on(async { Arc::new(ExampleShop::new(&config).unwrap()) });
    let buyers = Arc::new(AtomicU64::new(0));
    let orders = Arc::new(AtomicU64::new(0));
    let spawn_sale_loop = |_| {
        let classic = classic.clone();
        let buyers = buyers.clone();
        let orders = orders.clone();
        RUNTIME.spawn(async move {
            while let Some(ticket) = classic.claim_voucher(7, buyers.fetch_add(1, Relaxed)).await.unwrap() {
                orders.fetch_add(classic.settle_order(ticket).await.unwrap().into(), Relaxed);
            }
        })
    };
    let loops: Vec<_> = (0..8).map(spawn_sale_loop).collect();
    let mut terminal = open_console(&env);
    terminal.wait_for_text("Enter watch").press_keys("2").wait_for_text("confirmed");
    let mut count_orders_after = |signal| {
        terminal.send_signal(signal);
        let before = orders.load(Relaxed);
        sleep(PERIOD);
        (orders.load(Relaxed) - before) as f64
    };
    let periods: Vec<_> = (0..PERIOD_COUNT)
        .map(|_| (count_orders_after(rustix::process::Signal::STOP), count_orders_after(rustix::process::Signal::CONT)))
        .collect();
    loops.iter().for_each(|task| task.abort());
    let (orders_without_console, orders_with_console) =
        periods.iter().fold((0.0, 0.0), |sums, period| (sums.0 + period.0, sums.1 + period.1));
    scoreboard.check_maximum(
        &format!("What an open console costs a sale of {:.0} orders/s", orders_without_console / PERIOD_COUNT as f64),
        (1.0 - orders_with_console / orders_without_console) * 100.0,
        2.0,
        "%",
    );
}
