//! One single-threaded runtime per core. A connection stays on one runtime: a claim wakes its task twice, and
//! moving tasks between cores reduces throughput by about 20%.

use std::num::NonZero;
use std::sync::mpsc;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::THREAD_STACK_BYTES;

/// Maximum number of runtime threads. Eight saturate one Redis node; more threads only reduce the batch size.
pub const MAX_RUNTIME_COUNT: usize = 8;

/// The runtime threads. Dropping the pool ends the threads and their tasks.
pub struct RuntimePool {
    handles: Vec<Handle>,
    _shutdown_guard: DropGuard,
}

/// Starts a thread that drives a runtime until `shutdown` is cancelled.
fn spawn_runtime(shutdown: CancellationToken) -> io::Result<Handle> {
    let (sender, receiver) = mpsc::channel();
    // The runtime is built on its own thread, because async code may not drop a runtime.
    thread::Builder::new().name("http-runtime".into()).stack_size(THREAD_STACK_BYTES).spawn(move || {
        match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => sender.send(Ok(runtime.handle().clone())).map(|()| runtime.block_on(shutdown.cancelled())),
            Err(cause) => sender.send(Err(cause)),
        }
    })?;
    receiver.recv().map_err(io::Error::other)?
}

impl RuntimePool {
    pub fn start() -> Result<Self> {
        let shutdown = CancellationToken::new();
        let shutdown_guard = shutdown.clone().drop_guard();
        let runtime_count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_RUNTIME_COUNT);
        let handles: io::Result<_> = (0..runtime_count).map(|_| spawn_runtime(shutdown.clone())).collect();
        let handles = handles.map_err(|cause| Error::failed(i18n::internal(cause)))?;
        Ok(Self { handles, _shutdown_guard: shutdown_guard })
    }

    pub fn handles(&self) -> &[Handle] {
        &self.handles
    }
}
