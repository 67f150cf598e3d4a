//! Timing, memory, and the table of results. Memory and CPU come from Linux's `/proc`.

use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use crate::support::{CommandOutput, TestEnvironment};

pub const RUN_COUNT: usize = 5;

#[derive(Default)]
pub struct Scoreboard {
    missed_count: usize,
}

impl Scoreboard {
    fn add_row(&mut self, description: &str, value: String, target: String, is_met: bool) {
        self.missed_count += usize::from(!is_met);
        println!("| {description} | {value} | {target} | {} |", if is_met { "met" } else { "MISSED" });
    }

    pub fn check_maximum(&mut self, description: &str, value: f64, limit: f64, unit: &str) {
        self.add_row(description, format!("{value:.2}{unit}"), format!("at most {limit}{unit}"), value <= limit);
    }

    pub fn check_minimum(&mut self, description: &str, value: f64, minimum: f64, unit: &str) {
        self.add_row(description, format!("{value:.2}{unit}"), format!("at least {minimum}{unit}"), value >= minimum);
    }

    pub fn report_value(&mut self, description: &str, value: f64, unit: &str) {
        println!("| {description} | {value:.2}{unit} | none | |");
    }

    pub fn into_exit_code(self) -> ExitCode {
        if self.missed_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn quantile(values: impl IntoIterator<Item = f64>, ratio: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * ratio).round() as usize]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// Calls `run` `RUN_COUNT` times, and returns the median of each value that it returns.
pub fn measure_medians<const N: usize>(mut run: impl FnMut() -> [f64; N]) -> [f64; N] {
    let runs: Vec<_> = (0..RUN_COUNT).map(|_| run()).collect();
    std::array::from_fn(|index| median(runs.iter().map(|run| run[index])))
}

/// Returns the element of `settings` with the highest `rate`.
pub fn find_fastest_setting<T: Copy, const N: usize>(settings: [T; N], mut rate: impl FnMut(T) -> f64) -> T {
    settings.map(|setting| (rate(setting), setting)).into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
}

/// Returns the field `name` of `/proc/PID/status`, such as `VmHWM`, in MB.
pub fn read_memory_megabytes(pid: u32, name: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(name))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

pub fn read_cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

pub struct Measurement {
    pub seconds: f64,
    pub peak_megabytes: f64,
    /// The duration of the slowest Redis command during the run.
    pub slowest_command_ms: f64,
    pub redis_cpu_seconds: f64,
    pub output: CommandOutput,
}

pub fn measure_process(env: &TestEnvironment, command: &mut Command) -> Measurement {
    env.run_redis_commands("CONFIG SET slowlog-log-slower-than 500 slowlog-max-len 100000; SLOWLOG RESET");
    let redis = env.get_redis_pid();
    let redis_cpu_before = read_cpu_seconds(redis);
    let started_at = Instant::now();
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = child.id();
    let memory_sampler = std::thread::spawn(move || {
        let readings = std::iter::from_fn(|| {
            read_memory_megabytes(pid, "VmHWM").inspect(|_| std::thread::sleep(Duration::from_millis(20)))
        });
        readings.fold(0.0, f64::max)
    });
    let run = CommandOutput::from_output(&format!("{command:?}"), child.wait_with_output().unwrap());
    let seconds = started_at.elapsed().as_secs_f64();
    let redis_cpu_seconds = read_cpu_seconds(redis) - redis_cpu_before;
    let log: Vec<Vec<redis::Value>> = env.query_redis("SLOWLOG GET -1");
    let micros = log.iter().map(|entry| redis::from_redis_value_ref::<f64>(&entry[2]).unwrap()).fold(0.0, f64::max);
    Measurement {
        seconds,
        peak_megabytes: memory_sampler.join().unwrap(),
        slowest_command_ms: micros / 1000.0,
        redis_cpu_seconds,
        output: run,
    }
}
