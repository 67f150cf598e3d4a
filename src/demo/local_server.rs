//! Temporary servers on the loopback interface. They stop when this process exits, even if it is killed.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::i18n::{self, op as message};

/// A shell script that runs a server until the script's standard input closes, which also happens if this process is
/// killed, and then removes the server's directory. Its arguments are the directory, the signal that stops the server,
/// and the server's command line.
const SUPERVISOR_SCRIPT: &str = r#"
directory=$1 signal=$2; shift 2
trap '' HUP INT
"$@" </dev/null >>"$directory/log" 2>&1 &
server=$!
read -r _
kill -s CONT "$server"; kill -s "$signal" "$server"; wait "$server"
rm -rf "$directory"
"#;

/// A supervised server process. Dropping it stops the process and removes its directory.
pub struct LocalServer {
    pub port: u16,
    pub directory: PathBuf,
    supervisor: Child,
}

/// Returns the path of the first program in `names` that is on `PATH`.
pub fn find_program(names: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    names
        .iter()
        .find_map(|name| std::env::split_paths(&path).map(|directory| directory.join(name)).find(|file| file.is_file()))
}

/// Returns an unused TCP port. No port is returned twice, because a port stays unused until its server binds it.
pub fn allocate_port() -> io::Result<u16> {
    static ALLOCATED_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        if ALLOCATED_PORTS.lock().unwrap_or_else(PoisonError::into_inner).insert(port) {
            return Ok(port);
        }
    }
}

/// Creates a temporary directory, which the caller or a supervisor must remove.
pub fn create_temp_directory() -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix("flashops-").tempdir()?.keep())
}

impl LocalServer {
    /// Builds the supervisor's command. The caller appends the server's program and arguments.
    pub fn build_supervisor_command(directory: &Path, stop_signal: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SUPERVISOR_SCRIPT, "flashops-sandbox"])
            .arg(directory)
            .arg(stop_signal)
            .current_dir(directory);
        // With a separate process group, Ctrl-C reaches only this process, which then stops the server cleanly.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        command
    }

    /// Starts `command` without waiting for the server to listen. `name` identifies the server in error messages.
    pub fn spawn(name: &str, command: &mut Command, directory: PathBuf, port: u16) -> Result<Self> {
        let supervisor = command.spawn().map_err(|cause| Error::failed(message::server_did_not_start(name, cause)))?;
        Ok(Self { port, supervisor, directory })
    }

    /// Starts the supervisor `command`, and waits up to `timeout` until the server listens on `port`.
    pub fn start(name: &str, command: &mut Command, directory: PathBuf, port: u16, timeout: Duration) -> Result<Self> {
        let server = Self::spawn(name, command, directory, port)?;
        let started_at = Instant::now();
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if started_at.elapsed() > timeout {
                // The log only adds detail to the error, so an unreadable log is treated as empty.
                let log = std::fs::read_to_string(server.directory.join("log")).unwrap_or_default();
                return Err(Error::failed(message::server_did_not_start(
                    name,
                    i18n::format_list(log.lines().rev().take(3)),
                )));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    /// Starts Redis or Valkey on `port`, or on an unused port. Persistence is off unless `options` enable it.
    pub fn start_redis(port: Option<u16>, options: &[&str]) -> Result<Self> {
        let program = find_program(&["redis-server", "valkey-server"])
            .ok_or_else(|| Error::failed(message::demo_needs_redis()))?;
        let to_error = |cause: io::Error| Error::failed(message::server_did_not_start("Redis", cause));
        let port = port.map_or_else(allocate_port, Ok).map_err(to_error)?;
        let directory = create_temp_directory().map_err(to_error)?;
        let mut command = Self::build_supervisor_command(&directory, "KILL");
        command.arg(program).args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]).args(options);
        Self::start("Redis", &mut command, directory, port, Duration::from_secs(10))
    }
}

impl Drop for LocalServer {
    fn drop(&mut self) {
        // `wait` first closes the supervisor's standard input, which stops the server. `drop` cannot report an error.
        let _ = self.supervisor.wait();
    }
}
