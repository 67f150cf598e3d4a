//! A native shop with the campaign `s1`, and its servers and workers as real processes.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use flashops::demo::local_server::allocate_port;
use rustix::process::{Pid, Signal, kill_process};

use super::api::{ApiClient, JWT_SECRET};
use super::environment::read_example_config;
use super::{Engine, TestEnvironment, wait_until};

pub const COUNTER: &str = "flashops:{s1}:counter";
pub const HOLDERS: &str = "flashops:{s1}:holders";
pub const SETTINGS: &str = "flashops:{s1}:settings";
pub const JOURNAL: &str = "flashops:{s1}:journal";

/// A child process that is killed on drop.
pub struct ChildProcess {
    child: Child,
    log: PathBuf,
}

impl ChildProcess {
    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the process ends", || self.child.try_wait().unwrap())
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        // Both calls fail only if the process has already exited.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(&self.log).unwrap_or_default();
            eprintln!("{}:\n{}", self.log.display(), &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]);
        }
    }
}

impl TestEnvironment {
    /// Creates a native shop that is not migrated.
    pub fn create_unmigrated_native_shop(engine: Engine) -> Self {
        let mut env = Self::new(engine, &read_example_config("native"));
        env.remove_config_key("state");
        env.merge_config(&format!(
            "time_zone = '+08:00'\nserve.jwt_secret = '{JWT_SECRET}'\nserve.limits.per_buyer = 0"
        ));
        env
    }

    pub fn create_native_shop(engine: Engine) -> Self {
        let env = Self::create_unmigrated_native_shop(engine);
        env.run_command("migrate").assert_exit_code(0);
        env
    }

    /// Creates a shop whose campaign `s1` is open and preloaded. `flags` go to `campaign create`, and must include
    /// `--total`.
    pub fn create_native_sale(engine: Engine, flags: &str) -> Self {
        let env = Self::create_native_shop(engine);
        env.open_sale(flags);
        env
    }

    pub fn open_sale(&self, flags: &str) {
        self.run_command(&format!("campaign create s1 --starts -1m --ends +3h --yes {flags}")).assert_exit_code(0);
        self.run_command("preload s1 --yes").assert_exit_code(0);
    }

    pub fn spawn_command(&self, name: &str, mut command: std::process::Command) -> ChildProcess {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let log = self.resolve_path(&format!("{name}-{}.log", COUNT.fetch_add(1, Relaxed)));
        let file = File::create(&log).unwrap();
        ChildProcess { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    pub fn spawn_server(&self, port: u16) -> ChildProcess {
        self.spawn_command("serve", self.build_command(&format!("serve --listen 127.0.0.1:{port}")))
    }

    /// Starts `serve`, and waits until `/healthz` returns 200.
    pub fn start_server(&self) -> (ChildProcess, ApiClient) {
        let mut api = ApiClient::new(allocate_port().unwrap());
        let server = self.spawn_server(api.port);
        wait_until("the server is ready", || {
            api.try_send_request("GET /healthz", "", "").ok().filter(|response| response.status_code == 200)
        });
        (server, api)
    }

    pub fn spawn_worker(&self) -> ChildProcess {
        self.spawn_command("worker", self.build_command("worker"))
    }

    #[track_caller]
    pub fn drain_journal(&self) {
        self.run_command("worker --drain").assert_exit_code(0);
    }

    pub fn read_counter(&self) -> Option<i64> {
        self.query_redis(&format!("GET {COUNTER}"))
    }

    pub fn read_remaining(&self) -> i64 {
        self.sql.query_integer("SELECT remaining FROM flashops_campaigns WHERE id = 's1'")
    }

    /// Returns each claim row as `buyer state`, sorted.
    pub fn list_claims(&self) -> Vec<String> {
        let mut rows: Vec<_> =
            self.sql.execute("SELECT buyer, state FROM flashops_claims").iter().map(|row| row.join(" ")).collect();
        rows.sort();
        rows
    }

    /// Appends an entry to the journal, as a caller of the script or a redelivery would.
    pub fn append_journal_entry(&self, buyer: &str, entry: &str) {
        let mut command = redis::cmd("XADD");
        command.arg(&[JOURNAL, "NOMKSTREAM", "*", "count", "1", "claims", &format!("{buyer}\n{entry}")]);
        command.exec(&mut self.connect_redis()).unwrap();
    }
}
