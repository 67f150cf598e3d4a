//! Builds the Tokio runtime for a command. The sale API server creates additional runtimes.

use tokio::runtime::{Builder, Runtime};

use super::args::{Command, ShopCommand};
use crate::stores::THREAD_STACK_BYTES;

/// The default increment of `nice(1)`.
const NICENESS: i32 = 10;

pub fn build_runtime(command: Option<&Command>) -> std::io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    let shop_command = match command {
        Some(Command::Shop(shop_command)) => Some(shop_command.as_ref()),
        _ => None,
    };
    match shop_command {
        // Only the load generator can use every core, which is the default thread count.
        Some(ShopCommand::Drill { .. }) => {}
        Some(ShopCommand::Reconcile(_)) => {
            // On a host shared with Redis, a reconcile could preempt Redis mid-command and delay the sale.
            // It holds no write locks, so a lower priority is safe. Threads inherit the priority, and a
            // failure to set it is harmless.
            _ = rustix::process::nice(NICENESS);
            // The main thread reads SQL. Redis replies are freed faster by the thread that allocated them.
            builder.worker_threads(1);
        }
        _ => _ = builder.worker_threads(2),
    }
    builder.thread_stack_size(THREAD_STACK_BYTES).enable_all().build()
}
