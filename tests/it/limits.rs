//! Each limit of `docs/limits.md` is refused clearly, by a process that may use only 192 MB, or 1 GB for the largest files.

use std::io::Write;
use std::process::Command;

use rust_xlsxwriter::Workbook;

use crate::support::api::{ApiClient, build_buyer_header, read_response};
use crate::support::tutorial::{build_state, create_sqlite_sale};
use crate::support::{CommandOutput, Engine, TestEnvironment, http, wait_until};

fn build_small_command(env: &TestEnvironment, arguments: &str) -> Command {
    build_limited_command(env, arguments, 192)
}

fn build_limited_command(env: &TestEnvironment, arguments: &str, max_megabytes: u32) -> Command {
    let unlimited_command = env.build_command(arguments);
    let mut command = Command::new("sh");
    let script = format!("ulimit -d {} && exec \"$@\"", max_megabytes * 1024);
    command.args(["-c", &script, "sh"]).arg(unlimited_command.get_program()).args(unlimited_command.get_args());
    command
        .current_dir(env.directory.path())
        .envs(unlimited_command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // A server has a thread, and so a stack, for each core.
    command.env("TOKIO_WORKER_THREADS", "2");
    command
}

fn run_with_memory_limit(env: &TestEnvironment, arguments: &str) -> CommandOutput {
    CommandOutput::from_output(arguments, build_small_command(env, arguments).output().unwrap())
}

#[test]
fn oversized_files_are_rejected() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    std::fs::File::create(env.resolve_path("huge")).unwrap().set_len(4 << 30).unwrap();
    env.write_file("buy.http", "POST http://127.0.0.1:1/\nAuthorization: <token>\n");
    for (command, megabytes) in [
        ("status --config huge", 1),
        ("status --config /dev/zero", 1),
        ("campaign import huge", 8),
        ("campaign import /dev/zero", 8),
        ("rollback s1 --orders-from huge", 64),
        ("apply huge", 256),
        ("drill s1 --template huge", 1),
        ("drill s1 --template buy.http --tokens huge", 256),
    ] {
        run_with_memory_limit(&env, command)
            .assert_exit_code(2)
            .assert_output_contains(&format!("limit of {megabytes} MB"));
    }
}

#[test]
fn small_files_exceeding_content_limits_are_rejected() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    let run_import = |content: &[u8]| {
        env.write_file("file", content);
        run_with_memory_limit(&env, "campaign import file --dry-run")
    };
    let build_csv = |count: usize| {
        format!("id,total,starts,ends\n{}", (0..count).map(|id| format!("c{id},1,now,+1h\n")).collect::<String>())
    };
    run_import(build_csv(5000).as_bytes()).assert_exit_code(0);
    run_import(build_csv(5001).as_bytes()).assert_exit_code(2).assert_output_contains("1 to 5,000");
    run_import("a\n".repeat(4_000_000).as_bytes()).assert_exit_code(2).assert_output_contains("cells");
    run_import(",".repeat(8_000_000).as_bytes()).assert_exit_code(2).assert_output_contains("cells");

    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "id").unwrap().write(1_048_575, 16_383, "far").unwrap();
    run_import(&workbook.save_to_buffer().unwrap()).assert_exit_code(2).assert_output_contains("no row of headings");
    let mut zip_bomb = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip_bomb
        .start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default().compression_level(Some(1)))
        .unwrap();
    (0..66).for_each(|_| zip_bomb.write_all(&[b' '; 1 << 20]).unwrap());
    run_import(&zip_bomb.finish().unwrap().into_inner()).assert_exit_code(2).assert_output_contains("limit of 64 MB");

    env.write_file("deep.json", "[".repeat(1_000_000));
    run_with_memory_limit(&env, "apply deep.json").assert_exit_code(2).assert_output_contains("not a flashops plan");
    env.write_file("deep.toml", format!("a = {}", "[".repeat(500_000)));
    run_with_memory_limit(&env, "status --config deep.toml").assert_exit_code(2);
    run_with_memory_limit(&env, &format!("campaign create {} --total 1 --starts now --ends +1h", "x".repeat(65)))
        .assert_exit_code(2)
        .assert_output_contains("64 bytes");
    run_with_memory_limit(&env, "campaign create x --total 1000000000001 --starts now --ends +1h")
        .assert_exit_code(2)
        .assert_output_contains("1,000,000,000,000");
}

#[test]
fn large_files_of_short_values_do_not_exhaust_memory() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    let run_with_file = |arguments: &str, content: String| {
        env.write_file("file", content);
        CommandOutput::from_output(arguments, build_limited_command(&env, arguments, 1024).output().unwrap())
    };
    let rollback = "rollback s1 --orders-from file --dry-run";
    run_with_file(rollback, "1\n".repeat(30_000_000))
        .assert_exit_code(2)
        .assert_output_contains("limit of 10,000,000 cells");
    let distinct_ids = (0..=3_500_000).map(|id| format!("{id}\n")).collect();
    run_with_file(rollback, distinct_ids)
        .assert_exit_code(2)
        .assert_output_contains("limit of 3,500,000 distinct order ids");
    run_with_file("apply file", "\"1\",".repeat(21_000_000))
        .assert_exit_code(2)
        .assert_output_contains("limit of 20,000,000 JSON values");
    env.write_file("buy.http", "POST http://127.0.0.1:1/\nAuthorization: <token>\n");
    run_with_file("drill s1 --template buy.http --tokens file --dry-run", "1\n".repeat(60_000_000)).assert_exit_code(0);
}

#[test]
fn unbounded_scrape_and_campaign_query_are_rejected() {
    let mut env = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    let stream_endless_body = || async {
        axum::body::Body::from_stream(futures_util::stream::repeat(Ok::<_, String>("a 1\n".repeat(10_000))))
    };
    let port = http::start_http_server(axum::Router::new().fallback(stream_endless_body));
    env.merge_config(&format!("services = [{{ name = 'api', metrics = 'http://127.0.0.1:{port}/' }}]"));
    run_with_memory_limit(&env, "status").assert_exit_code(5).assert_output_contains("limit of 16 MB");
    env.merge_config("shop.campaigns = 'WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id, 1 AS total FROM n'");
    run_with_memory_limit(&env, "campaign list").assert_exit_code(2).assert_output_contains("more than 50,000 rows");
}

#[test]
fn oversized_requests_are_rejected() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    let mut api = ApiClient::new(flashops::demo::local_server::allocate_port().unwrap());
    let _server =
        env.spawn_command("serve", build_small_command(&env, &format!("serve --listen 127.0.0.1:{}", api.port)));
    wait_until("the server is ready", || api.try_send_request("GET /healthz", "", "").ok());
    let request_head = format!("POST /campaigns/s1/claims HTTP/1.1\r\n{}", build_buyer_header("ann"));
    let chunk = format!("1000\r\n{}\r\n", " ".repeat(4096));
    for (request_tail, code) in [
        ("Content-Length: 4000000000\r\n\r\n".into(), 413),
        (format!("Transfer-Encoding: chunked\r\n\r\n{chunk}{chunk}"), 413),
        ("X: y\r\n".repeat(200) + "\r\n", 431),
    ] {
        let mut connection = api.connect().unwrap();
        connection.get_mut().write_all(format!("{request_head}{request_tail}").as_bytes()).unwrap();
        assert_eq!(read_response(&mut connection).unwrap().status_code, code);
    }
    assert_eq!((api.send_claim("ann", 1).status_code, env.read_counter()), (202, Some(4)));
}
