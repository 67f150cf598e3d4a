//! A scan returns every holder that exists throughout it, or fails.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use flashops::error::Result;
use flashops::i18n::store::changed_servers;
use flashops::stores::redis::{Redis, SCAN_PAGE_SIZE, ScanEvent, ScanTarget};
use rustix::process::{Pid, getpriority_process};

use crate::support::environment::query_redis_port;
use crate::support::proxy::{ProxyAction, bind_unresponsive_listener, contains_text, start_proxy, start_routing_proxy};
use crate::support::sql::RUNTIME;
use crate::support::tutorial::{HOLDERS, build_state, create_sqlite_sale};
use crate::support::{TestEnvironment, wait_until};

/// Enough members for a scan to be split into cursor partitions.
const MEMBER_COUNT: u32 = 320_000;
/// The page at which the partitions have started, and prefetching has not reached the end.
const CALLBACK_PAGE_NUMBER: usize = 20;

type ScanTargetFactory = fn(String) -> ScanTarget;

pub fn modify_holders(port: u16, command: &str, buyers: Range<u32>) {
    for first in buyers.clone().step_by(20_000) {
        let value = if command == "HSET" { " 1" } else { "" };
        let arguments: String =
            (first..buyers.end.min(first + 20_000)).map(|buyer| format!(" {buyer}{value}")).collect();
        query_redis_port::<()>(port, &format!("{command} {HOLDERS}{arguments}")).unwrap();
    }
}

/// Scans the holders key, and returns its members. Calls `mid_scan_callback` after page `CALLBACK_PAGE_NUMBER`.
pub fn scan_holders(
    env: &TestEnvironment,
    kind: ScanTargetFactory,
    mut mid_scan_callback: impl FnMut(),
) -> Result<HashSet<u32>> {
    let config = env.load_config();
    RUNTIME.block_on(async {
        let mut scan = Redis::new(&config.redis.unwrap())?.scan(kind(HOLDERS.into()));
        let mut seen = HashSet::new();
        for page_number in 1.. {
            let ScanEvent::Page(page) = scan.next().await? else { break };
            seen.extend(page.iter().map(|item| str::from_utf8(item).unwrap().parse::<u32>().unwrap()));
            if page_number == CALLBACK_PAGE_NUMBER {
                mid_scan_callback();
            }
        }
        Ok(seen)
    })
}

fn create_empty_shop() -> TestEnvironment {
    create_sqlite_sale(5, &build_state(5, &[], 5, &[]))
}

/// Returns whether the scan was partitioned. Each partition makes its own call for every page.
fn was_partitioned(env: &TestEnvironment, command: &str) -> bool {
    let stats: redis::InfoDict = env.query_redis("INFO commandstats");
    let stat: String = stats.get(&format!("cmdstat_{command}")).unwrap();
    stat.split(['=', ',']).nth(1).unwrap().parse::<usize>().unwrap() > 4 * MEMBER_COUNT as usize / SCAN_PAGE_SIZE
}

#[test]
fn partitioned_scan_returns_every_member_during_rehash() {
    let forms: [(ScanTargetFactory, _); 2] =
        [(ScanTarget::Set, ["SADD", "SREM", "sscan"]), (ScanTarget::Hash, ["HSET", "HDEL", "hscan"])];
    for (kind, [add, remove, command]) in forms {
        let env = create_empty_shop();
        let kept_count = MEMBER_COUNT / 40;
        let change = |command, buyers| modify_holders(env.redis_port, command, buyers);
        change(add, 0..MEMBER_COUNT);
        assert!(scan_holders(&env, kind, || ()).unwrap() == (0..MEMBER_COUNT).collect());
        assert!(was_partitioned(&env, command));

        let seen = scan_holders(&env, kind, || change(add, MEMBER_COUNT..2 * MEMBER_COUNT)).unwrap();
        assert_eq!((0..MEMBER_COUNT).filter(|buyer| !seen.contains(buyer)).count(), 0);
        let seen = scan_holders(&env, kind, || change(remove, kept_count..2 * MEMBER_COUNT)).unwrap();
        assert_eq!((0..kept_count).filter(|buyer| !seen.contains(buyer)).count(), 0);
    }
}

#[test]
fn scan_without_info_permission_uses_one_connection() {
    let mut env = create_empty_shop();
    modify_holders(env.redis_port, "SADD", 0..MEMBER_COUNT);
    env.run_redis_commands("ACL SETUSER reader on >secret ~* +@read");
    env.merge_config("redis.user = 'reader'\nredis.password = 'secret'");
    assert!(scan_holders(&env, ScanTarget::Set, || ()).unwrap() == (0..MEMBER_COUNT).collect());
    assert!(!was_partitioned(&env, "sscan"));
}

#[test]
fn scan_succeeds_when_server_id_is_unavailable() {
    let mut env = create_empty_shop();
    modify_holders(env.redis_port, "SADD", 0..5);
    let port = start_proxy(env.redis_port, |request| {
        if contains_text(request, "INFO\r\n$6\r\nserver") { ProxyAction::DropRequest } else { ProxyAction::Forward }
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    assert_eq!(scan_holders(&env, ScanTarget::Set, || ()).unwrap(), (0..5).collect());
}

/// Creates two shops with `holder_count` holders each. The first shop connects through a proxy, which routes
/// `first_server_connection_count` connections to its own Redis, and later ones to the second shop's.
fn create_twin_shops(
    holder_count: u32,
    first_server_connection_count: u32,
    interceptor: impl Fn(&[u8]) -> ProxyAction + Send + Sync + 'static,
) -> [TestEnvironment; 2] {
    let mut shops = [create_empty_shop(), create_empty_shop()];
    let connections = AtomicU32::new(0);
    let ports = shops.each_ref().map(|env| env.redis_port);
    ports.into_iter().for_each(|port| modify_holders(port, "SADD", 0..holder_count));
    let port = start_routing_proxy(
        move || ports[usize::from(connections.fetch_add(1, Relaxed) >= first_server_connection_count)],
        interceptor,
    );
    shops[0].merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    shops
}

/// Returns an interceptor that drops the connection at the first request that contains `pattern`.
fn drop_first_match(pattern: &'static str) -> impl Fn(&[u8]) -> ProxyAction {
    let has_dropped = AtomicBool::new(false);
    move |request| {
        if contains_text(request, pattern) && !has_dropped.swap(true, Relaxed) {
            ProxyAction::DropRequest
        } else {
            ProxyAction::Forward
        }
    }
}

/// The initial cursor of the second connection, as it appears in a request.
const SECOND_PARTITION_CURSOR: &str = "\r\n16\r\n$5\r\nCOUNT";

#[test]
fn scan_resumes_after_dropped_connection() {
    let [env, _] = create_twin_shops(MEMBER_COUNT, u32::MAX, drop_first_match(SECOND_PARTITION_CURSOR));
    assert!(scan_holders(&env, ScanTarget::Set, || ()).unwrap() == (0..MEMBER_COUNT).collect());
    assert!(was_partitioned(&env, "sscan"));
}

#[test]
fn partitioned_scan_never_spans_two_servers() {
    let [env, _other] = create_twin_shops(MEMBER_COUNT, 1, |_| ProxyAction::Forward);
    assert!(scan_holders(&env, ScanTarget::Set, || ()).unwrap() == (0..MEMBER_COUNT).collect());

    let [env, _other] = create_twin_shops(MEMBER_COUNT, 2, drop_first_match(SECOND_PARTITION_CURSOR));
    assert_eq!(scan_holders(&env, ScanTarget::Set, || ()).err().map(|error| error.message), Some(changed_servers()));
}

#[test]
fn key_scan_fails_when_server_changes() {
    let [env, _other] = create_twin_shops(5, 1, drop_first_match("SCAN"));
    let result = scan_holders(&env, |pattern| ScanTarget::StringKeys(pattern, None), || ());
    assert_eq!(result.err().map(|error| error.message), Some(changed_servers()));
}

#[test]
fn reconcile_is_incomplete_when_server_changes_during_scan() {
    let [env, _other] = create_twin_shops(20_000, 1, drop_first_match("SSCAN"));
    env.run_command("reconcile 7")
        .assert_exit_code(5)
        .assert_output_contains(&changed_servers())
        .assert_output_excludes("stranded_claim");
    env.run_command("reconcile 7").assert_exit_code(3).assert_output_contains("20,000 buyers");
}

#[test]
fn reconcile_lowers_its_process_priority() {
    let mut env = create_empty_shop();
    let unresponsive_listener = bind_unresponsive_listener();
    env.merge_config(&format!("redis.url = 'redis://{}'", unresponsive_listener.local_addr().unwrap()));
    let mut reconcile = env.build_command("reconcile --all").spawn().unwrap();
    let expected_priority = (getpriority_process(None).unwrap() + 10).min(19);
    wait_until("the process priority is lowered", || {
        (getpriority_process(Some(Pid::from_child(&reconcile))) == Ok(expected_priority)).then_some(())
    });
    reconcile.kill().unwrap();
    reconcile.wait().unwrap();
}
