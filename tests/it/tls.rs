//! TLS with a private CA. flashops connects to a store only if it can verify the certificate.

use flashops::demo::local_server::{LocalServer, allocate_port};
use flashops::stores::sql::{DatabaseSettings, TlsState};

use crate::support::broker::Broker;
use crate::support::certificates::{CERTIFICATES, Certificates};
use crate::support::servers::{SqlServer, uses_mysql};
use crate::support::sql::{RUNTIME, TestDatabase, create_db};
use crate::support::{CommandOutput, Engine, TestEnvironment};

/// Asserts that only a verified certificate is accepted. `configure` takes a host name and a `ca_file` line, which may
/// be empty.
fn assert_requires_verified_certificate(
    env: &mut TestEnvironment,
    configure: impl Fn(&mut TestEnvironment, &str, &str),
) {
    env.write_file("ca.pem", &CERTIFICATES.ca_certificate);
    env.write_file("other.pem", Certificates::new().ca_certificate);
    for (host, ca_file_line) in
        [("localhost", ""), ("localhost", "ca_file = 'other.pem'"), ("127.0.0.1", "ca_file = 'ca.pem'")]
    {
        configure(env, host, ca_file_line);
        env.run_command("doctor").assert_exit_code(1).assert_output_contains("cannot be verified");
    }
    configure(env, "localhost", "");
    let system_trust_output = env.build_command("doctor").env("SSL_CERT_FILE", "ca.pem").output().unwrap();
    CommandOutput::from_output("doctor", system_trust_output).assert_output_excludes("cannot be verified");
    // With `ca_file`, a certificate from a root of the system does not pass for another host name.
    configure(env, "127.0.0.1", "ca_file = 'other.pem'");
    let output = env.build_command("doctor").env("SSL_CERT_FILE", "ca.pem").output().unwrap();
    CommandOutput::from_output("doctor", output).assert_exit_code(1).assert_output_contains("cannot be verified");
    configure(env, "localhost", "ca_file = 'config.toml'");
    env.run_command("doctor").assert_exit_code(2).assert_output_contains("holds no certificate");
    configure(env, "localhost", "ca_file = 'ca.pem'");
    env.run_command("migrate").assert_exit_code(0);
    env.open_sale("--total 5");
    let (_server, mut api) = env.start_server();
    api.claim_one_unit("ann");
    env.drain_journal();
    env.run_command("doctor").assert_exit_code(0);
    env.assert_balanced("s1");
    assert_eq!(env.list_claims(), ["ann confirmed"]);
}

#[test]
fn redis_requires_verified_certificate() {
    let mut env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    let port = allocate_port().unwrap();
    let [_, certificate, key] = CERTIFICATES.write_to(env.directory.path()).map(|path| path.display().to_string());
    let options = [
        "--tls-port",
        &port.to_string(),
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let _redis = LocalServer::start_redis(None, &options).unwrap();
    assert_requires_verified_certificate(&mut env, |env, host, ca_file_line| {
        env.merge_config(&format!("[redis]\nurl = 'rediss://{host}:{port}'\n{ca_file_line}"))
    });
    env.merge_config("redis.url = 'redis://localhost:1'");
    env.run_command("doctor").assert_exit_code(2).assert_output_contains("rediss://");
}

fn check_sql_tls(engine: Engine, [require_tls_query, disable_tls_query]: [&str; 2]) {
    let mut env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    let server = SqlServer::new(engine, Some(&CERTIFICATES));
    env.sql = TestDatabase::create_on(engine, &server.url());
    let url = env.sql.url.clone();
    assert_requires_verified_certificate(&mut env, |env, host, ca_file_line| {
        // `ca_file` enables TLS, even if the URL disables it.
        let require_tls_query = if ca_file_line.is_empty() { require_tls_query } else { disable_tls_query };
        env.merge_config(&format!(
            "[database]\nurl = '{}{require_tls_query}'\n{ca_file_line}",
            url.replace("127.0.0.1", host)
        ));
    });

    // The server's certificate is from a root of the system, for another host name than the URL's.
    let verify_ca = if engine == Engine::MariaDb { "?ssl-mode=verify_ca" } else { "?sslmode=verify-ca" };
    env.merge_config(&format!("database = {{ url = '{url}{verify_ca}', ca_file = 'other.pem' }}"));
    let output = env.build_command("doctor").env("SSL_CERT_FILE", "ca.pem").output().unwrap();
    CommandOutput::from_output("doctor", output)
        .assert_exit_code(1)
        .assert_output_contains("cannot be verified")
        .assert_output_contains("Use a host name from the certificate");
    let name_override =
        if engine == Engine::MariaDb { "tls-sni-servername=localhost" } else { "host=localhost&hostaddr=127.0.0.1" };
    env.merge_config(&format!("database = {{ url = '{url}{verify_ca}&{name_override}', ca_file = 'ca.pem' }}"));
    env.run_command("doctor").assert_exit_code(0);

    assert_eq!(get_tls_state(&url), TlsState::Unverified);
    assert_eq!(get_tls_state(&format!("{url}{require_tls_query}")), TlsState::Verified);
}

fn get_tls_state(url: &str) -> TlsState {
    let db = create_db(url, DatabaseSettings { is_production: true, ..DatabaseSettings::default() });
    let status = RUNTIME.block_on(db.get_tls_status()).unwrap();
    assert!(!status.is_exposed(), "{url}");
    status.state
}

#[test]
fn server_without_tls_is_reported_as_plaintext() {
    assert_eq!(get_tls_state(&TestDatabase::create(Engine::Postgres, "".as_ref()).url), TlsState::Plaintext);
    // MySQL generates a certificate by default.
    let expected = if uses_mysql() { TlsState::Unverified } else { TlsState::Plaintext };
    assert_eq!(get_tls_state(&TestDatabase::create(Engine::MariaDb, "".as_ref()).url), expected);
    assert_eq!(get_tls_state("sqlite://shop.db"), TlsState::Local);
}

#[test]
fn mariadb_requires_verified_certificate() {
    check_sql_tls(Engine::MariaDb, ["?ssl-mode=required", "?ssl-mode=disabled"]);
}

#[test]
fn postgres_requires_verified_certificate() {
    check_sql_tls(Engine::Postgres, ["?sslmode=require", "?sslmode=allow"]);
}

#[test]
fn rabbitmq_requires_verified_certificate() {
    let mut env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    let broker = Broker::lock();
    broker.configure_claim_transport(&mut env);
    let [amqps, https] = broker.tls_ports;
    let vhost = env.sql.name.clone();
    assert_requires_verified_certificate(&mut env, |env, host, ca_file_line| {
        env.merge_config(&format!(
            "[[queues]]\nname = 'claims'\nkind = 'rabbitmq'\nqueue = 'claims'\n{ca_file_line}\n\
             url = 'amqps://guest:guest@{host}:{amqps}/{vhost}'\nmanagement = 'https://{host}:{https}'"
        ));
    });
}
