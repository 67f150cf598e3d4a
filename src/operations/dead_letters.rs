//! Lists, replays and discards dead letters.

use std::collections::HashSet;

use async_trait::async_trait;

use crate::audit::{StepResult, WritePermit};
use crate::config::QueueRole;
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::queues::{DeadLetterSession, MAX_DEAD_LETTERS, Message, Queue};
use crate::shop::{Change, DeadLetterAction, ExecutionReport, Operation, Preview, Proposal, ShopBackend, WriteContext};
use crate::state::{AffectedId, ArchiveReason};

#[derive(Clone, Debug, PartialEq)]
pub struct DeadLetterRequest {
    /// The name of the dead-letter queue. Required only if the config has several.
    pub queue: Option<String>,
    pub action: DeadLetterAction,
    /// The ids of the messages to process. If empty, all messages are processed.
    pub ids: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct DeadLetterOperation {
    request: DeadLetterRequest,
    /// The message count in the preview. The operation processes at most this many.
    max_count: usize,
}

/// Returns the dead-letter queue called `name`, or the only one if `name` is `None`.
pub fn find_queue<'a>(shop: &'a dyn ShopBackend, name: Option<&str>) -> Result<&'a Queue> {
    let dead_letter_queues: Vec<_> =
        shop.queues().iter().filter(|queue| queue.config.role == QueueRole::DeadLetters).collect();
    let names = i18n::format_list(dead_letter_queues.iter().map(|queue| &queue.config.name));
    match (name, dead_letter_queues.as_slice()) {
        (_, []) => Err(message::no_letter_queue()),
        (Some(name), _) => dead_letter_queues
            .into_iter()
            .find(|queue| queue.config.name == name)
            .ok_or_else(|| message::no_such_letter_queue(name, names)),
        (None, [queue]) => Ok(*queue),
        (None, _) => Err(message::which_letter_queue(names)),
    }
    .map_err(Error::invalid_input)
}

/// Returns the queue to republish to, or `None` if `action` republishes nothing.
fn find_replay_target<'a>(
    shop: &'a dyn ShopBackend,
    queue: &Queue,
    action: DeadLetterAction,
) -> Result<Option<&'a Queue>> {
    if action != DeadLetterAction::Replay || shop.owns_dead_letters(queue) {
        return Ok(None);
    }
    let target = shop.queues().iter().find(|target| Some(&target.config.name) == queue.config.replay_to.as_ref());
    target.map(Some).ok_or_else(|| Error::invalid_input(message::no_replay_target(&queue.config.name)))
}

/// Returns the indexes of the `messages` whose id is in `ids`, or all indexes if `ids` is empty.
fn select_indexes(messages: &[Message], ids: &[String]) -> Vec<usize> {
    let ids: HashSet<_> = ids.iter().collect();
    (0..messages.len()).filter(|index| ids.is_empty() || ids.contains(&messages[*index].id)).collect()
}

/// Previews `request`. Writes nothing.
pub async fn propose_action(shop: &dyn ShopBackend, mut request: DeadLetterRequest) -> Result<Proposal> {
    let queue = find_queue(shop, request.queue.as_deref())?;
    let name = &queue.config.name;
    let target = find_replay_target(shop, queue, request.action)?;
    let depth = queue.read_depth().await?.backlog();
    let mut max_count = (depth as usize).min(MAX_DEAD_LETTERS);
    if !queue.is_read_a_delivery() {
        let messages = queue.peek_messages().await?;
        request.ids =
            select_indexes(&messages, &request.ids).into_iter().map(|index| messages[index].id.clone()).collect();
        max_count = request.ids.len();
    } else if !request.ids.is_empty() {
        max_count = max_count.min(request.ids.len());
    }
    let count_text = i18n::format_message_count(max_count);
    let (title, description) = match request.action {
        DeadLetterAction::List => (message::letters_list_title(name), message::will_look(count_text)),
        DeadLetterAction::Replay if shop.owns_dead_letters(queue) => {
            (message::letters_replay_title(name), i18n::native::will_replay(count_text))
        }
        DeadLetterAction::Replay => (
            message::letters_replay_title(name),
            message::will_replay(count_text, i18n::format_list(target.map(|target| &target.config.name))),
        ),
        DeadLetterAction::Discard => (message::letters_discard_title(name), message::will_discard(count_text)),
    };
    let mut preview = Preview { subjects: vec![name.clone()], ..Preview::new(title) };
    if max_count == 0 {
        return Ok(Proposal::not_needed(preview, request.action, None, message::no_letters()));
    }
    let removes_messages = request.action != DeadLetterAction::List;
    let before = removes_messages.then(|| i18n::format_message_count(depth));
    let after = removes_messages.then(|| i18n::format_message_count(depth.saturating_sub(max_count as u64)));
    preview.changes.push(Change { campaign: None, description, before, after });
    preview.notes.extend(queue.is_read_a_delivery().then(i18n::queue::delivery_note));
    preview.notes.extend((request.action == DeadLetterAction::Discard).then(if shop.owns_dead_letters(queue) {
        i18n::native::discard_note
    } else {
        message::discard_note
    }));
    Ok(Proposal::new(preview, DeadLetterOperation { request, max_count }))
}

fn list_affected_ids<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<AffectedId> {
    let identified_messages = messages.into_iter().filter(|message| message.buyer.is_some() || message.order.is_some());
    identified_messages
        .map(|message| AffectedId { buyer: message.buyer.clone(), order: message.order.clone() })
        .collect()
}

/// Appends to `removed_messages` each message that this call removed, also if a later one fails.
async fn remove_messages(
    context: WriteContext<'_>,
    permit: &WritePermit,
    queue: &Queue,
    session: &mut DeadLetterSession<'_>,
    operation: &DeadLetterOperation,
    removed_messages: &mut Vec<Message>,
) -> Result<()> {
    let target = find_replay_target(context.shop, queue, operation.request.action)?;
    context.progress.begin_stage(message::handling_letters(), Some(operation.max_count));
    let mut indexes = select_indexes(&session.messages, &operation.request.ids);
    indexes.truncate(operation.max_count);
    permit.record_affected_ids(&list_affected_ids(indexes.iter().map(|index| &session.messages[*index]))).await?;
    for index in indexes {
        context.progress.ensure_not_cancelled()?;
        if operation.request.action == DeadLetterAction::Discard {
            session.save_copy(index, ArchiveReason::Discard, context.shop.state()).await?;
        }
        if context.shop.owns_dead_letters(queue) {
            context.shop.resolve_dead_letter(permit, &session.messages[index], operation.request.action).await?;
        }
        let is_removed = match target {
            Some(target) => session.replay_message(index, target, context.shop.state()).await?,
            None => session.delete_message(index).await?,
        };
        removed_messages.extend(is_removed.then(|| session.messages[index].clone()));
        context.progress.advance(1);
    }
    Ok(())
}

#[async_trait]
impl Operation for DeadLetterOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let queue = find_queue(context.shop, self.request.queue.as_deref())?;
        let action = self.request.action;
        let depth = queue.read_depth().await?.backlog();
        let permit = context
            .authorization
            .begin_audit_entry(
                action,
                queue.config.get_single_campaign(),
                i18n::format_message_count(depth),
                queue.config.name.clone(),
            )
            .await?;
        let mut removed_messages = Vec::new();
        let mut fetched_messages = Vec::new();
        let result = async {
            let mut session = queue.open_dead_letter_session(&permit).await?;
            let result = if action == DeadLetterAction::List {
                Ok(())
            } else {
                remove_messages(context, &permit, queue, &mut session, self, &mut removed_messages).await
            };
            fetched_messages = session.messages.clone();
            session.requeue_remaining(context.shop.state()).await.and(result)
        }
        .await;
        let removed_count = removed_messages.len();
        let summary = match action {
            DeadLetterAction::List => message::looked(i18n::format_message_count(fetched_messages.len())),
            DeadLetterAction::Replay => message::replayed(i18n::format_message_count(removed_count)),
            DeadLetterAction::Discard => message::discarded(i18n::format_message_count(removed_count)),
        };
        let summary = i18n::labelled(&queue.config.name, summary);
        let remaining_count = depth.saturating_sub(removed_count as u64);
        let write_result = match result {
            Ok(()) => Ok(StepResult::done(
                summary,
                i18n::format_message_count(depth),
                i18n::format_message_count(remaining_count),
            )),
            Err(error) => Err(error.with_context(|error| message::stopped_after(summary, error))),
        };
        let ending =
            StepResult::from_write_result(write_result).with_affected_ids(list_affected_ids(&removed_messages));
        Ok(ExecutionReport {
            steps: vec![permit.finish_audit_entry(Ok(ending)).await],
            dead_letters: if action == DeadLetterAction::List { fetched_messages } else { Vec::new() },
            ..ExecutionReport::default()
        })
    }
}
