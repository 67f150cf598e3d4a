//! SQL servers, started on first use and shared. They stop when this process ends.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use flashops::demo::local_server::{LocalServer, allocate_port, create_temp_directory, find_program};

use super::certificates::Certificates;
use super::{Engine, TEST_TIMEOUT, wait_until};

const NOBODY: u32 = 65534;

/// Returns true in benchmarks, which keep the servers' default durability. Tests disable it for speed.
fn is_durable() -> bool {
    env!("CARGO_CRATE_NAME") != "it"
}

pub fn require_program(name: &str) -> PathBuf {
    find_program(&[name]).unwrap_or_else(|| panic!("{name} is not on PATH; ./scripts/test installs and finds it"))
}

/// Makes `command` run in `directory` as `nobody` if this process is root, because neither SQL server runs as root.
fn drop_privileges<'a>(command: &'a mut Command, directory: &Path) -> &'a mut Command {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(directory, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(directory)
}

fn run_setup_command(command: &mut Command, directory: &Path) {
    let output = drop_privileges(command, directory).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A SQL server that can be killed, and started again on the same data.
pub struct SqlServer {
    engine: Engine,
    pub port: u16,
    options: Vec<String>,
    running: Option<LocalServer>,
    /// A placeholder process whose supervisor deletes the data directory when this process exits.
    data: LocalServer,
}

impl SqlServer {
    pub fn new(engine: Engine, tls: Option<&Certificates>) -> Self {
        let mut server = Self::initialize(engine, tls);
        server.start();
        server
    }

    pub fn with_options(engine: Engine, options: &[&str]) -> Self {
        let mut server = Self::initialize(engine, None);
        server.options.extend(options.iter().map(ToString::to_string));
        server.start();
        server
    }

    /// Starts a streaming standby of this PostgreSQL server.
    pub fn create_standby(&self) -> Self {
        let directory = create_temp_directory().unwrap();
        let mut backup = Command::new(require_program("pg_basebackup"));
        backup.args(["-D", "data", "-d", &self.url(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
        run_setup_command(&mut backup, &directory);
        let mut standby = Self::from_data_directory(self.engine, directory, Vec::new());
        standby.start();
        standby
    }

    fn from_data_directory(engine: Engine, directory: PathBuf, options: Vec<String>) -> Self {
        let port = allocate_port().unwrap();
        let mut command = LocalServer::build_supervisor_command(&directory, "KILL");
        let data = LocalServer::spawn("a folder", command.args(["sleep", "86400"]), directory, port).unwrap();
        Self { engine, port, options, running: None, data }
    }

    fn initialize(engine: Engine, tls: Option<&Certificates>) -> Self {
        let directory = create_temp_directory().unwrap();
        if engine == Engine::MariaDb {
            let data = format!("--datadir={}/data", directory.display());
            let install = ["--no-defaults", &data, "--auth-root-authentication-method=normal", "--skip-test-db"];
            match find_program(&["mysqld"]).filter(|_| uses_mysql()) {
                Some(mysqld) => {
                    run_setup_command(Command::new(mysqld).args(&install[..2]).arg("--initialize-insecure"), &directory)
                }
                None => {
                    run_setup_command(Command::new(require_program("mariadb-install-db")).args(install), &directory)
                }
            }
        } else {
            run_setup_command(
                Command::new(require_program("initdb")).args([
                    "-D",
                    "data",
                    "-U",
                    "root",
                    "-E",
                    "UTF8",
                    "--locale=C",
                    "--no-sync",
                ]),
                &directory,
            );
            let access = "host all root 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n\
                          host replication root 127.0.0.1/32 trust\n";
            std::fs::write(directory.join("data/pg_hba.conf"), access).unwrap();
        }
        let options = match tls.map(|tls| tls.write_to(&directory).map(|path| path.display().to_string())) {
            None => Vec::new(),
            Some([_, certificate, key]) if engine == Engine::MariaDb => vec![
                format!("--ssl-cert={certificate}"),
                format!("--ssl-key={key}"),
                "--require-secure-transport=ON".into(),
            ],
            Some([_, certificate, key]) => {
                std::fs::write(directory.join("data/pg_hba.conf"), "hostssl all root 127.0.0.1/32 trust\n").unwrap();
                vec!["--ssl=on".into(), format!("--ssl_cert_file={certificate}"), format!("--ssl_key_file={key}")]
            }
        };
        Self::from_data_directory(engine, directory, options)
    }

    pub fn url(&self) -> String {
        format!("{}://root@127.0.0.1:{}", if self.engine == Engine::MariaDb { "mysql" } else { "postgres" }, self.port)
    }

    /// Kills the server without a clean shutdown.
    pub fn kill(&mut self) {
        self.running = None;
    }

    pub fn start(&mut self) {
        let directory = create_temp_directory().unwrap();
        let data = self.data.directory.join("data").display().to_string();
        let port = self.port;
        let mut command = LocalServer::build_supervisor_command(
            &directory,
            if self.engine == Engine::MariaDb { "KILL" } else { "QUIT" },
        );
        if self.engine == Engine::MariaDb {
            command.arg(require_program(if uses_mysql() { "mysqld" } else { "mariadbd" }));
            command.args([
                "--no-defaults",
                &format!("--datadir={data}"),
                "--bind-address=127.0.0.1",
                &format!("--port={port}"),
            ]);
            command.args([
                &format!("--socket={}/socket", directory.display()),
                "--character-set-server=utf8mb4",
                "--max-connections=500",
            ]);
            command.args(if uses_mysql() { &["--mysqlx=OFF", "--skip-log-bin"][..] } else { &["--skip-name-resolve"] });
            // Commits that reach the operating system survive the death of a process.
            command.arg(if is_durable() {
                "--innodb-buffer-pool-size=2G"
            } else {
                "--innodb-flush-log-at-trx-commit=2"
            });
        } else {
            command.arg(require_program("postgres")).args([
                "-D",
                &data,
                "-h",
                "127.0.0.1",
                "-k",
                "",
                "-N",
                "300",
                "-p",
                &port.to_string(),
            ]);
            command.args(["-c", if is_durable() { "shared_buffers=2GB" } else { "fsync=off" }]);
        }
        command.args(&self.options);
        self.running = Some(
            LocalServer::start("SQL", drop_privileges(&mut command, &directory), directory.clone(), port, TEST_TIMEOUT)
                .unwrap(),
        );
        // PostgreSQL listens before it has recovered.
        let is_ready = || {
            Command::new(require_program("pg_isready"))
                .args(["-q", "-h", "127.0.0.1", "-p", &port.to_string()])
                .status()
                .unwrap()
                .success()
        };
        wait_until("the server is ready", || (self.engine == Engine::MariaDb || is_ready()).then_some(()));
    }
}

/// Returns whether `FLASHOPS_TEST_MYSQL` is set, which replaces MariaDB with the `mysqld` on PATH.
pub fn uses_mysql() -> bool {
    std::env::var_os("FLASHOPS_TEST_MYSQL").is_some()
}

pub static MARIADB: LazyLock<SqlServer> = LazyLock::new(|| SqlServer::new(Engine::MariaDb, None));
pub static POSTGRES: LazyLock<SqlServer> = LazyLock::new(|| SqlServer::new(Engine::Postgres, None));
