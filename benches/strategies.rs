//! Common strategies for deducting stock. Each runs in its own process behind flashops's HTTP server, uses the tutorial
//! shop's tables, and reads the buyer from a header.

use std::collections::HashMap;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use flashops::native::server::RuntimePool;
use flashops::runtime::http_server;
use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, Script};
use strum::VariantArray;
use tokio::runtime::Handle;

use crate::baseline_stores::{self, BASELINE_CLAIM_SCRIPT, Pool, Transaction};
use crate::support::TestEnvironment;

/// The first argument that makes the benchmark binary run as a baseline shop.
pub const BASELINE_SHOP_FLAG: &str = "--as-a-shop";
pub const COUNTER: &str = "seckill:stock:7";
pub const STREAM: &str = "stream.orders";
const SELECT_STOCK: &str = "SELECT stock FROM voucher_stock WHERE voucher_id = 7";
const DEDUCT: &str = "UPDATE voucher_stock SET stock = stock - 1 WHERE voucher_id = 7";
const DEDUCT_IF_ANY: &str = "UPDATE voucher_stock SET stock = stock - 1 WHERE voucher_id = 7 AND stock > 0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, strum::Display, strum::EnumString)]
pub enum Strategy {
    #[strum(serialize = "check, then write")]
    CheckThenWrite,
    #[strum(serialize = "conditional UPDATE")]
    Conditional,
    #[strum(serialize = "version, with retries")]
    Version,
    #[strum(serialize = "SELECT FOR UPDATE")]
    RowLock,
    #[strum(serialize = "a Redis lock")]
    RedisLock,
    #[strum(serialize = "DECR, with compensation")]
    Decrement,
    #[strum(serialize = "Lua, with a queue")]
    LuaWithQueue,
    /// Returns 202 without accessing a store.
    Empty,
}

struct BaselineShop {
    strategy: Strategy,
    pool: Pool,
    redis: MultiplexedConnection,
    /// Threads of one process queue here rather than spin on Redis, as lock libraries have them do.
    local_lock: tokio::sync::Mutex<()>,
    unlock: Script,
}

/// Inserts an order and commits if `has_unit` is true, otherwise rolls back. The order id is `buyer`, so the primary
/// key rejects a second order.
async fn insert_order_if(has_unit: bool, mut transaction: Transaction, buyer: u64) -> bool {
    let is_ordered = has_unit
        && transaction.execute("INSERT INTO voucher_order VALUES (?, ?, 7, 1, LOCALTIMESTAMP)", &[buyer, buyer]).await;
    transaction.finish(is_ordered).await
}

impl BaselineShop {
    async fn read_then_deduct(&self, read: &'static str, buyer: u64) -> bool {
        let mut transaction = self.pool.begin().await;
        insert_order_if(
            transaction.query_integer(read).await > 0 && transaction.execute(DEDUCT, &[]).await,
            transaction,
            buyer,
        )
        .await
    }

    async fn deduct_if_any(&self, buyer: u64) -> bool {
        let mut transaction = self.pool.begin().await;
        insert_order_if(transaction.execute(DEDUCT_IF_ANY, &[]).await, transaction, buyer).await
    }

    async fn claim(&self, buyer: u64) -> bool {
        let redis = &mut self.redis.clone();
        match self.strategy {
            Strategy::Empty => true,
            Strategy::CheckThenWrite => self.read_then_deduct(SELECT_STOCK, buyer).await,
            Strategy::Conditional => self.deduct_if_any(buyer).await,
            Strategy::RowLock => {
                self.read_then_deduct("SELECT stock FROM voucher_stock WHERE voucher_id = 7 FOR UPDATE", buyer).await
            }
            // The stock only falls, so it serves as its own version.
            Strategy::Version => loop {
                let mut transaction = self.pool.begin().await;
                let seen = transaction.query_integer(SELECT_STOCK).await;
                let guarded = "UPDATE voucher_stock SET stock = stock - 1 WHERE voucher_id = 7 AND stock = ?";
                let is_ordered =
                    insert_order_if(seen > 0 && transaction.execute(guarded, &[seen as u64]).await, transaction, buyer)
                        .await;
                if is_ordered || seen <= 0 {
                    break is_ordered;
                }
            },
            Strategy::RedisLock => {
                let _local_guard = self.local_lock.lock().await;
                let mut lock = redis::cmd("SET");
                lock.arg("lock").arg(buyer).arg(&["NX", "PX", "200"]);
                while !lock.query_async::<bool>(redis).await.unwrap() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                let is_ordered = self.read_then_deduct(SELECT_STOCK, buyer).await;
                self.unlock.key("lock").arg(buyer).invoke_async::<()>(redis).await.unwrap();
                is_ordered
            }
            Strategy::Decrement => {
                let is_ordered =
                    redis.decr::<_, _, i64>(COUNTER, 1).await.unwrap() >= 0 && self.deduct_if_any(buyer).await;
                if !is_ordered {
                    redis.incr::<_, _, ()>(COUNTER, 1).await.unwrap();
                }
                is_ordered
            }
            Strategy::LuaWithQueue => {
                build_claim_invocation(buyer).invoke_async::<String>(redis).await.unwrap() == "accepted"
            }
        }
    }

    /// Settles claims from the stream, starting with the pending entries of consumer `name`.
    async fn consume(&self, redis_port: u16, name: u32) {
        type Streams = Vec<(String, Vec<(String, HashMap<String, u64>)>)>;
        let mut consumer_connection = baseline_stores::connect_redis(redis_port).await;
        let mut start_id = "0";
        loop {
            let mut read = redis::cmd("XREADGROUP");
            read.arg(&["GROUP", "g1"]).arg(name).arg(&["COUNT", "100", "BLOCK", "2000", "STREAMS", STREAM, start_id]);
            for (id, fields) in read
                .query_async::<Option<Streams>>(&mut consumer_connection)
                .await
                .unwrap()
                .into_iter()
                .flatten()
                .flat_map(|(_, entries)| entries)
            {
                self.deduct_if_any(fields["userId"]).await;
                consumer_connection.xack::<_, _, _, ()>(STREAM, "g1", &[id]).await.unwrap();
            }
            start_id = ">";
        }
    }
}

pub fn build_claim_invocation(buyer: u64) -> redis::ScriptInvocation<'static> {
    let mut call = BASELINE_CLAIM_SCRIPT.key(&[COUNTER, "seckill:order:7", STREAM]);
    call.arg(7).arg(buyer).arg(buyer);
    call
}

/// Runs a baseline shop in the child process of `BaselineProcess::start`.
pub fn run_baseline_shop(arguments: &[String]) {
    let [strategy, port, redis_port, url, connections] = arguments else { panic!("{arguments:?}") };
    let strategy = strategy.parse().unwrap();
    let redis_port = redis_port.parse().unwrap();
    let connections = connections.parse().unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let unlock = Script::new("if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end");
        let shop = Arc::new(BaselineShop {
            strategy,
            pool: Pool::connect(url, connections).await,
            redis: baseline_stores::connect_redis(redis_port).await,
            local_lock: Default::default(),
            unlock,
        });
        for name in (0..connections).filter(|_| strategy == Strategy::LuaWithQueue) {
            let shop = shop.clone();
            tokio::spawn(async move { shop.consume(redis_port, name).await });
        }
        let handle_request = move |request: http_server::Request| {
            let shop = shop.clone();
            async move {
                let parse_buyer = || request.headers()["x-buyer"].to_str().unwrap().parse().unwrap();
                let status =
                    if strategy == Strategy::Empty || Box::pin(shop.claim(parse_buyer())).await { 202 } else { 409 };
                hyper::Response::builder()
                    .status(status)
                    .header("content-type", "application/json")
                    .body("{}".into())
                    .unwrap()
            }
        };
        flashops::stores::http::raise_open_file_limit();
        let listener = http_server::listen(format!("127.0.0.1:{port}").parse().unwrap()).unwrap();
        // The baselines are fastest on the runtime of their pools, and the empty handler on flashops's runtime pool.
        let runtimes = RuntimePool::start().unwrap();
        let main_runtime = [Handle::current()];
        let runtimes = if strategy == Strategy::Empty { runtimes.handles() } else { &main_runtime };
        http_server::serve(listener, runtimes, Duration::from_secs(10), Default::default(), |_, _| {
            handle_request.clone()
        })
        .await;
    });
}

/// A baseline shop's process, which is killed on drop.
pub struct BaselineProcess(Child);

impl BaselineProcess {
    pub fn start(strategy: Strategy, env: &TestEnvironment, port: u16, connections: u32) -> Self {
        let arguments = [
            strategy.to_string(),
            port.to_string(),
            env.redis_port.to_string(),
            env.sql.url.clone(),
            connections.to_string(),
        ];
        Self(Command::new(std::env::current_exe().unwrap()).arg(BASELINE_SHOP_FLAG).args(arguments).spawn().unwrap())
    }
}

impl Drop for BaselineProcess {
    fn drop(&mut self) {
        // Both calls fail only if the process has already exited.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
