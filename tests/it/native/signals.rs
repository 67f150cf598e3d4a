//! Workers that are terminated or stopped in the middle of their work.

use std::sync::mpsc;
use std::sync::{Mutex, Once};

use rustix::process::Signal;

use crate::support::invariant_checker::wait_for_balance;
use crate::support::native::JOURNAL;
use crate::support::proxy::{ProxyAction, contains_text, start_proxy};
use crate::support::{Engine, TEST_TIMEOUT, TestEnvironment, wait_until};

#[test]
fn terminated_drain_reports_cancelled() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    env.append_journal_entry("ann", "1:A");
    env.sql.execute("ALTER TABLE flashops_claims RENAME TO unavailable_claims");
    let mut worker = env.spawn_command("worker", env.build_command("worker --drain"));
    wait_until("the worker retries", || worker.read_log().contains("no such table").then_some(()));
    worker.send_signal(Signal::TERM);
    assert_eq!(worker.wait_for_exit().code(), Some(1));
    let log = worker.read_log();
    assert!(log.contains("\"cancelled\"") && !log.contains("\"drained\""), "{log}");
    assert_eq!(env.query_redis::<u8>(&format!("XLEN {JOURNAL}")), 1);
}

fn check_takeover_from_stopped_worker(engine: Engine) {
    let mut env = TestEnvironment::create_native_sale(engine, "--total 30 --pay-within 1h");
    let (_server, mut api) = env.start_server();
    let direct_url = env.sql.url.clone();
    let mut relay_url = url::Url::parse(&direct_url).unwrap();
    let (insert_sender, insert_receiver) = mpsc::channel();
    let (resume_sender, resume_receiver) = mpsc::channel();
    let resume_receiver = Mutex::new(resume_receiver);
    let first_insert = Once::new();
    // The worker has the campaign's row locked when it sends this statement.
    let relay_port = start_proxy(relay_url.port().unwrap(), move |request| {
        if contains_text(request, "INSERT INTO flashops_claims") {
            first_insert.call_once(|| {
                insert_sender.send(()).unwrap();
                resume_receiver.lock().unwrap().recv().unwrap()
            });
        }
        ProxyAction::Forward
    });
    relay_url.set_port(Some(relay_port)).unwrap();
    env.merge_config(&format!("database.url = '{relay_url}'"));
    let stopped_worker = env.spawn_worker();
    api.claim_one_unit("first");
    insert_receiver.recv_timeout(TEST_TIMEOUT).unwrap();
    stopped_worker.send_signal(Signal::STOP);
    resume_sender.send(()).unwrap();

    env.merge_config(&format!("database.url = '{direct_url}'"));
    let _other_worker = env.spawn_worker();
    for index in 0..20 {
        api.claim_one_unit(&format!("buyer{index}"));
    }
    let wait_for_rows = |state: &str| {
        wait_until(state, || (env.list_claims().iter().filter(|row| row.ends_with(state)).count() == 21).then_some(()));
    };
    wait_for_rows("unpaid");
    // The stopped worker is the older one, so this also requires the other worker to take over the scheduled jobs.
    env.sql.execute("UPDATE flashops_dues SET due_ms = mark");
    wait_for_rows("released");

    stopped_worker.send_signal(Signal::CONT);
    wait_until("the resumed worker finds its session closed", || {
        stopped_worker.read_log().contains("\"error\"").then_some(())
    });
    wait_for_balance(&env, 30, 1);
    assert_eq!(env.list_claims().len(), 21);
    assert_eq!(env.query_redis::<u8>("XLEN flashops:dead-letters"), 0);
}

#[test]
fn worker_takes_over_from_worker_stopped_in_mariadb_transaction() {
    check_takeover_from_stopped_worker(Engine::MariaDb);
}

#[test]
fn worker_takes_over_from_worker_stopped_in_postgres_transaction() {
    check_takeover_from_stopped_worker(Engine::Postgres);
}
