//! A real RabbitMQ. Its memory alarm is global to the node, so each test locks the broker.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use flashops::demo::local_server::{LocalServer, allocate_port, create_temp_directory};
use serde_json::{Value, json};

use super::servers::require_program;
use super::sql::RUNTIME;
use super::{TEST_TIMEOUT, TestEnvironment, http, wait_until};

pub struct Broker {
    pub node: LocalServer,
    pub management_port: u16,
    /// The TLS ports of AMQP and of the management API.
    pub tls_ports: [u16; 2],
    pub environment: Vec<(&'static str, String)>,
    _epmd: LocalServer,
}

/// Returns the path of the RabbitMQ program `name`. It avoids Debian's wrappers on PATH, which switch user and use
/// system directories.
pub fn find_rabbitmq_program(name: &str) -> std::path::PathBuf {
    Some(std::path::Path::new("/usr/lib/rabbitmq/bin").join(name))
        .filter(|path| path.exists())
        .unwrap_or_else(|| require_program(name))
}

static BROKER: LazyLock<Mutex<Broker>> = LazyLock::new(|| {
    let [epmd_port, amqp, management, distribution, amqps, https] = [(); 6].map(|()| allocate_port().unwrap());
    let epmd_directory = create_temp_directory().unwrap();
    let directory = create_temp_directory().unwrap();
    let mut command = LocalServer::build_supervisor_command(&epmd_directory, "KILL");
    command.arg(require_program("epmd")).args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
    let epmd = LocalServer::start("epmd", &mut command, epmd_directory, epmd_port, TEST_TIMEOUT).unwrap();

    let [_, certificate, key] =
        super::certificates::CERTIFICATES.write_to(&directory).map(|path| path.display().to_string());
    let config = format!(
        "listeners.tcp.1 = 127.0.0.1:{amqp}\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {management}\n\
         distribution.listener.interface = 127.0.0.1\ncollect_statistics_interval = 500\n\
         listeners.ssl.1 = 127.0.0.1:{amqps}\nssl_options.certfile = {certificate}\nssl_options.keyfile = {key}\n\
         management.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {https}\n\
         management.ssl.certfile = {certificate}\nmanagement.ssl.keyfile = {key}\n"
    );
    std::fs::write(directory.join("rabbitmq.conf"), config).unwrap();
    std::fs::write(directory.join("plugins"), "[rabbitmq_management].").unwrap();
    let resolve_path = |name: &str| directory.join(name).display().to_string();
    let environment = vec![
        ("HOME", resolve_path("")),
        ("ERL_EPMD_PORT", epmd_port.to_string()),
        ("RABBITMQ_NODENAME", "flashops@localhost".into()),
        ("RABBITMQ_DIST_PORT", distribution.to_string()),
        ("RABBITMQ_CONF_ENV_FILE", resolve_path("none")),
        ("RABBITMQ_CONFIG_FILE", resolve_path("rabbitmq.conf")),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", resolve_path("plugins")),
        ("RABBITMQ_MNESIA_BASE", resolve_path("data")),
        ("RABBITMQ_LOG_BASE", resolve_path("logs")),
        ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-start_epmd false +sbwt none +sbwtdcpu none +sbwtdio none".into()),
        ("RABBITMQ_CTL_ERL_ARGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}".into()),
    ];
    let mut command = LocalServer::build_supervisor_command(&directory, "TERM");
    command.arg(find_rabbitmq_program("rabbitmq-server")).envs(environment.clone());
    let node = LocalServer::start("RabbitMQ", &mut command, directory, amqp, 3 * TEST_TIMEOUT).unwrap();
    wait_until("the management port opens", || std::net::TcpStream::connect(("127.0.0.1", management)).ok());
    Mutex::new(Broker { node, management_port: management, tls_ports: [amqps, https], environment, _epmd: epmd })
});

impl Broker {
    pub fn lock() -> MutexGuard<'static, Self> {
        BROKER.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn put(&self, path: &str, body: Value) {
        self.send_request(reqwest::Method::PUT, path, body);
    }

    pub fn post(&self, path: &str, body: Value) {
        self.send_request(reqwest::Method::POST, path, body);
    }

    fn send_request(&self, method: reqwest::Method, path: &str, body: Value) {
        let request = http::create_http_client()
            .request(method, format!("http://127.0.0.1:{}/api/{path}", self.management_port))
            .basic_auth("guest", Some("guest"));
        RUNTIME.block_on(async { request.json(&body).send().await.unwrap().error_for_status().unwrap() });
    }

    /// Configures the native shop of `env` to pass its claims through a new virtual host.
    pub fn configure_claim_transport(&self, env: &mut TestEnvironment) {
        let vhost = env.sql.name.clone();
        self.put(&format!("vhosts/{vhost}"), json!({}));
        self.put(&format!("permissions/{vhost}/guest"), json!({ "configure": ".*", "write": ".*", "read": ".*" }));
        env.merge_config(&format!(
            "worker.through = 'claims'\n[[queues]]\nname = 'claims'\nkind = 'rabbitmq'\nqueue = 'claims'\n\
             url = 'amqp://guest:guest@127.0.0.1:{}/{vhost}'\nmanagement = 'http://127.0.0.1:{}'",
            self.node.port, self.management_port
        ));
    }
}
