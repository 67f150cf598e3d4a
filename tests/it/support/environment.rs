//! One test's stores and config, and the program run against them.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use flashops::config::Config;
use flashops::demo::local_server::LocalServer;
use redis::FromRedisValue;
use serde_json::Value;
use tempfile::TempDir;
use toml::Table;

use super::sql::{Engine, TestDatabase};

/// The private stores, config and working directory of one test.
pub struct TestEnvironment {
    pub sql: TestDatabase,
    pub redis: Option<LocalServer>,
    pub redis_port: u16,
    /// The nodes of a Redis Cluster. If not empty, they replace `redis`.
    pub cluster: Vec<LocalServer>,
    pub config: Table,
    pub directory: TempDir,
}

pub fn read_example_config(name: &str) -> String {
    std::fs::read_to_string(format!("{}/examples/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Sends `command`, whose arguments are separated by spaces, to the Redis on `port`.
pub fn query_redis_port<T: FromRedisValue>(port: u16, command: &str) -> redis::RedisResult<T> {
    parse_redis_command(command).query(&mut redis::Client::open(("127.0.0.1", port))?.get_connection()?)
}

fn parse_redis_command(command: &str) -> redis::Cmd {
    redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).take()
}

fn merge_tables(target: &mut Table, source: Table) {
    for (key, value) in source {
        match (target.get_mut(&key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(overrides)) => merge_tables(inner, overrides),
            (_, value) => _ = target.insert(key, value),
        }
    }
}

impl TestEnvironment {
    /// Starts empty stores, and writes `config` with their addresses.
    pub fn new(engine: Engine, config: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let redis = LocalServer::start_redis(None, &[]).unwrap();
        let sql = TestDatabase::create(engine, directory.path());
        let mut env = Self {
            sql,
            redis_port: redis.port,
            redis: Some(redis),
            cluster: Vec::new(),
            config: config.parse().unwrap(),
            directory,
        };
        if env.config.contains_key("redis") {
            env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{}'", env.redis_port));
        }
        env.merge_config(&format!(
            "database.url = '{}'\nstate.url = 'sqlite://state.db'\nshop.quiet_for = '200ms'",
            env.sql.url
        ));
        env
    }

    /// Merges the TOML text `overrides` into the config, and rewrites `config.toml`.
    pub fn merge_config(&mut self, overrides: &str) {
        merge_tables(&mut self.config, overrides.parse().unwrap());
        self.write_file("config.toml", self.config.to_string());
    }

    /// Removes a key such as `shop.holders`.
    pub fn remove_config_key(&mut self, key: &str) {
        match key.split_once('.') {
            Some((table, key)) => self.config[table].as_table_mut().unwrap().remove(key),
            None => self.config.remove(key),
        };
        self.merge_config("");
    }

    /// Replaces the configured queues with one empty stream.
    pub fn configure_empty_stream(&mut self) {
        self.merge_config("queues = [{ name = 'orders', kind = 'stream', key = 'stream.orders', group = 'g1' }]");
        self.run_redis_commands("XGROUP CREATE stream.orders g1 0 MKSTREAM");
    }

    pub fn load_config(&self) -> Config {
        Config::load(&self.resolve_path("config.toml")).unwrap()
    }

    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.resolve_path(name), content).unwrap();
    }

    pub fn connect_redis(&self) -> redis::Connection {
        redis::Client::open(("127.0.0.1", self.redis_port)).unwrap().get_connection().unwrap()
    }

    pub fn get_redis_pid(&self) -> u32 {
        self.query_redis::<redis::InfoDict>("INFO server").get("process_id").unwrap()
    }

    /// Sends `command`, whose arguments are separated by spaces, to Redis, and returns the response.
    #[track_caller]
    pub fn query_redis<T: FromRedisValue>(&self, command: &str) -> T {
        let command = parse_redis_command(command);
        match self.cluster.first() {
            Some(node) => command
                .query(
                    &mut redis::cluster::ClusterClient::new([("127.0.0.1", node.port)])
                        .unwrap()
                        .get_connection()
                        .unwrap(),
                )
                .unwrap(),
            None => command.query(&mut self.connect_redis()).unwrap(),
        }
    }

    /// Sends `commands`, which are separated by semicolons, to Redis.
    #[track_caller]
    pub fn run_redis_commands(&self, commands: &str) {
        commands.split(';').for_each(|command| self.query_redis::<()>(command.trim()));
    }

    pub fn read_set_members(&self, key: &str) -> Vec<String> {
        let mut members: Vec<String> = self.query_redis(&format!("SMEMBERS {key}"));
        members.sort();
        members
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flashops"));
        command.args(arguments.split_whitespace()).current_dir(self.directory.path());
        command
            .env("XDG_DATA_HOME", self.directory.path())
            .env("HOME", self.directory.path())
            .env("NO_PROXY", "127.0.0.1");
        command.env("LC_ALL", "C").env_remove("FLASHOPS_CONFIG").env_remove("XDG_CONFIG_HOME");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        CommandOutput::from_output(arguments, self.build_command(arguments).output().unwrap())
    }

    /// Reconciles into `plan.json`, and lists the findings as `kind units buyers…`.
    #[track_caller]
    pub fn reconcile_to_plan(&self, campaign: &str) -> Vec<String> {
        let run = self.run_command(&format!("reconcile {campaign} --json --out plan.json"));
        let findings = run.parse_findings();
        run.assert_exit_code(if findings.is_empty() { 0 } else { 3 });
        findings
    }

    #[track_caller]
    pub fn apply_plan(&self) -> CommandOutput {
        self.run_command("apply plan.json --yes").assert_exit_code(0)
    }

    #[track_caller]
    pub fn assert_balanced(&self, campaign: &str) {
        assert_eq!(self.reconcile_to_plan(campaign), [""; 0]);
    }

    pub fn read_audit_entries(&self) -> Vec<Value> {
        self.run_command("audit --json").assert_exit_code(0).parse_json()["entries"].as_array().unwrap().clone()
    }
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct CommandOutput {
    pub arguments: String,
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn from_output(arguments: &str, output: Output) -> Self {
        let decode_utf8 = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            arguments: arguments.into(),
            exit_code: output.status.code(),
            stdout: decode_utf8(output.stdout),
            stderr: decode_utf8(output.stderr),
        }
    }

    pub fn combined_output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.exit_code, Some(code), "flashops {}\n{}", self.arguments, self.combined_output());
        self
    }

    #[track_caller]
    pub fn assert_output_contains(self, expected_text: &str) -> Self {
        assert!(
            self.combined_output().contains(expected_text),
            "flashops {} did not say {expected_text:?}:\n{}",
            self.arguments,
            self.combined_output()
        );
        self
    }

    #[track_caller]
    pub fn assert_output_excludes(self, excluded_text: &str) -> Self {
        assert!(
            !self.combined_output().contains(excluded_text),
            "flashops {} said {excluded_text:?}:\n{}",
            self.arguments,
            self.combined_output()
        );
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("flashops {}: {error}\n{}", self.arguments, self.combined_output()))
    }

    #[track_caller]
    pub fn parse_findings(&self) -> Vec<String> {
        let format_finding = |finding: &Value| {
            let buyers =
                finding["buyers"].as_array().unwrap().iter().map(|buyer| format!(" {}", buyer.as_str().unwrap()));
            format!("{} {}{}", finding["kind"].as_str().unwrap(), finding["units"], buyers.collect::<String>())
        };
        self.parse_json()["findings"]
            .as_array()
            .unwrap_or_else(|| panic!("{}", self.combined_output()))
            .iter()
            .map(format_finding)
            .collect()
    }
}
