//! `/healthz` while Redis answers and refuses writes.

use flashops::demo::local_server::allocate_port;

use crate::support::{Engine, TestEnvironment, wait_until};

#[test]
fn server_is_not_ready_while_redis_rejects_writes() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let (server, mut api) = env.start_server();
    let demote = format!("REPLICAOF 127.0.0.1 {}", allocate_port().unwrap());
    // A directory at the snapshot's path makes BGSAVE fail.
    let data_directory = env.query_redis::<Vec<String>>("CONFIG GET dir").remove(1);
    std::fs::create_dir(format!("{data_directory}/dump.rdb")).unwrap();
    for (code, fault, repair) in [
        ("OOM", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("READONLY", &demote, "REPLICAOF NO ONE"),
        ("NOREPLICAS", "CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("MISCONF", "CONFIG SET save 3600\t1; BGSAVE", "CONFIG SET stop-writes-on-bgsave-error no"),
    ] {
        for command in fault.split("; ") {
            let arguments: Vec<_> = command.split(' ').map(|argument| argument.replace('\t', " ")).collect();
            redis::Cmd::new().arg(arguments).exec(&mut env.connect_redis()).unwrap();
        }
        wait_until(code, || server.read_log().contains(code).then_some(()));
        assert_eq!(
            [api.send_claim(code, 1).summarize(), api.get("/healthz").summarize()],
            ["503 unavailable"; 2],
            "{code}"
        );
        env.run_redis_commands(repair);
        wait_until("the server is ready again", || (api.get("/healthz").status_code == 200).then_some(()));
        wait_until("a claim is accepted", || (api.send_claim(code, 1).status_code == 202).then_some(()));
    }
    assert_eq!(env.query_redis::<Vec<String>>("KEYS *probe*"), [""; 0]);
}
