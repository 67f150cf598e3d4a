//! A private PgBouncer in transaction mode, in front of the shared PostgreSQL server.

use std::os::unix::process::CommandExt;

use flashops::demo::local_server::{LocalServer, allocate_port, create_temp_directory};

use super::TEST_TIMEOUT;
use super::servers::{POSTGRES, require_program};

/// The number of backends for each database.
pub const POOL_SIZE: usize = 3;
const NOBODY: u32 = 65534;

pub struct PgBouncer(LocalServer);

impl PgBouncer {
    pub fn start() -> Self {
        let directory = create_temp_directory().unwrap();
        let port = allocate_port().unwrap();
        // Round robin moves consecutive transactions of one client to different backends.
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users.txt\n\
             pool_mode = transaction\ndefault_pool_size = {POOL_SIZE}\nserver_round_robin = 1\n",
            POSTGRES.port
        );
        std::fs::write(directory.join("pgbouncer.ini"), config).unwrap();
        std::fs::write(directory.join("users.txt"), "\"root\" \"pooler-password\"\n").unwrap();
        let mut command = LocalServer::build_supervisor_command(&directory, "KILL");
        command.arg(require_program("pgbouncer")).arg("pgbouncer.ini");
        // PgBouncer does not run as root.
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&directory, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        Self(LocalServer::start("PgBouncer", &mut command, directory, port, TEST_TIMEOUT).unwrap())
    }

    pub fn get_url(&self, database: &str) -> String {
        format!("postgres://root:pooler-password@127.0.0.1:{}/{database}", self.0.port)
    }
}
