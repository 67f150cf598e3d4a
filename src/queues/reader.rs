//! The read-only interface of a broker.

use async_trait::async_trait;

use super::{Coverage, Message, QueueContents, QueueDepth, StreamId};
use crate::config::QueueConfig;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeekResult {
    /// Every message was visited.
    Complete,
    /// The queue has more messages than were visited.
    Truncated,
    /// The broker cannot show messages, or would count reading one as a delivery.
    Unsupported,
}

impl PeekResult {
    pub(super) fn from_completeness(is_complete: bool) -> Self {
        if is_complete { Self::Complete } else { Self::Truncated }
    }
}

/// Reads one queue without changing it. Only `read_depth` is required.
#[async_trait]
pub trait QueueReader: Send + Sync {
    async fn read_depth(&self) -> Result<QueueDepth>;

    /// Whether the `ready` count of the depth includes only messages, and so is a lower bound on waiting units.
    fn is_depth_exact(&self) -> bool {
        true
    }

    /// Passes up to `max_count` messages to `visit`, oldest first. A stream stops after the id `until`.
    async fn peek_messages(
        &self,
        _until: Option<StreamId>,
        _max_count: usize,
        _visit: &mut (dyn FnMut(Message) + Send),
    ) -> Result<PeekResult> {
        Ok(PeekResult::Unsupported)
    }

    /// Returns the contents of a queue that also holds messages other than claims, and `None` for any other queue.
    async fn read_classified_contents(&self) -> Result<Option<QueueContents>> {
        Ok(None)
    }

    /// Reads the locations outside `mapped_queues` to which the broker can move this queue's messages.
    ///
    /// The default has no gaps: Redis moves no message by itself, and every state of a BullMQ job is mapped.
    async fn read_coverage(&self, _mapped_queues: &[&QueueConfig]) -> Result<Coverage> {
        Ok(Coverage::default())
    }
}
