//! The server releases the locks of a client that stalls in a write transaction.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use flashops::error::ErrorKind;
use flashops::stores::sql::{Database, DatabaseSettings, Param, Transaction};

use crate::support::Engine;
use crate::support::proxy::{bind_unresponsive_listener, contains_text};
use crate::support::sql::{RUNTIME, TestDatabase};

const STALL_MARKER: &str = "stall-marker";

fn create_db(url: &str) -> Database {
    crate::support::sql::create_db(url, DatabaseSettings { max_connections: 1, ..DatabaseSettings::default() })
}

fn lock_row(url: &str, id: i64) -> Transaction {
    RUNTIME.block_on(async {
        let mut transaction = create_db(url).begin_transaction().await.unwrap();
        transaction
            .execute_sql("UPDATE stock SET units = 100 WHERE id = :id", &[("id", Param::Int(id))])
            .await
            .unwrap();
        transaction
    })
}

/// Returns the URL of a proxy that forwards half of the request with `STALL_MARKER`, and keeps the server's socket open.
fn start_stalling_proxy(url: &str) -> String {
    let mut url = url::Url::parse(url).unwrap();
    let server_port = url.port().unwrap();
    let listener = bind_unresponsive_listener();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    url.set_query(Some(if url.scheme() == "mysql" { "ssl-mode=disabled" } else { "sslmode=disable" }));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
            let mut server_reader = server.try_clone().unwrap();
            let mut client_writer = client.try_clone().unwrap();
            thread::spawn(move || {
                let _ = std::io::copy(&mut server_reader, &mut client_writer);
                let _ = client_writer.shutdown(Shutdown::Both);
            });
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    if contains_text(&buffer[..length], STALL_MARKER) {
                        return server.write_all(&buffer[..length / 2]).unwrap();
                    }
                    server.write_all(&buffer[..length]).unwrap();
                }
            });
        }
    });
    url.into()
}

fn check_stalled_clients_lose_their_locks(engine: Engine) {
    let sql = TestDatabase::create(engine, Path::new("."));
    sql.execute("CREATE TABLE stock (id INT PRIMARY KEY, units INT); INSERT INTO stock VALUES (1, 0), (2, 0), (3, 0)");
    // 25 s is below every default timeout that would release the locks too.
    let (lock_timeout_sql, session_id_sql) = match engine {
        Engine::MariaDb => ("SET innodb_lock_wait_timeout = 25", "SELECT CONNECTION_ID()"),
        _ => ("SET lock_timeout = '25s'", "SELECT pg_backend_pid()"),
    };
    let pooled_db = create_db(&sql.url);
    let get_session_id =
        || RUNTIME.block_on(pooled_db.query_rows(session_id_sql, &[], |row| row.get_integer(0))).unwrap();
    let pooled_session_id = get_session_id();
    RUNTIME.block_on(pooled_db.execute("UPDATE stock SET units = 0", &[])).unwrap();
    let mut snapshot = RUNTIME.block_on(create_db(&sql.url).begin_snapshot(crate::support::TEST_TIMEOUT)).unwrap();
    RUNTIME.block_on(snapshot.execute_sql("SELECT 1", &[])).unwrap();

    let idle = lock_row(&sql.url, 1);
    let mut sending = lock_row(&start_stalling_proxy(&sql.url), 2);
    let mut receiving = lock_row(&sql.url, 3);
    let large_result = pooled_db.parse_statement(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) \
         SELECT i, REPEAT('x', 100000) FROM n",
    );
    // A pooled connection is dropped inside the runtime, also when an assertion fails.
    let _runtime_guard = RUNTIME.enter();
    thread::scope(|scope| {
        let (resume_sender, resume_receiver) = mpsc::channel::<()>();
        scope.spawn(move || {
            RUNTIME.block_on(async move {
                let values = [("text", Param::Text(STALL_MARKER.repeat(50)))];
                sending.execute_sql("SELECT :text LIKE 'x'", &values).await.unwrap_err();
            })
        });
        scope.spawn(move || {
            RUNTIME.block_on(async move {
                let block_until_resumed = move |_: flashops::stores::sql::Row<'_>| {
                    resume_receiver.recv().unwrap_err();
                    Ok(())
                };
                receiving.for_each_row(&large_result, &[], block_until_resumed).await.unwrap_err();
            })
        });
        sql.execute(lock_timeout_sql);
        for id in 1..=3 {
            sql.execute(&format!("UPDATE stock SET units = units + 1 WHERE id = {id}"));
        }
        drop(resume_sender);
    });

    // `Rejected` would attribute the error to the rows, and a worker would dead-letter their claims.
    assert_eq!(RUNTIME.block_on(idle.finish(Ok(()))).unwrap_err().kind, ErrorKind::Unreachable);
    assert_eq!(sql.query_column("SELECT units FROM stock"), ["1"; 3]);
    assert_eq!(get_session_id(), pooled_session_id, "an idle pooled connection stays open");
    RUNTIME.block_on(snapshot.finish(Ok(()))).unwrap();
}

#[test]
fn stalled_clients_lose_their_locks_on_mariadb() {
    check_stalled_clients_lose_their_locks(Engine::MariaDb);
}

#[test]
fn stalled_clients_lose_their_locks_on_postgres() {
    check_stalled_clients_lose_their_locks(Engine::Postgres);
}
