//! `block add` and `block remove`.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::AuditIntent;
use crate::audit::{StepReport, StepResult};
use crate::config::parse_ip_range;
use crate::error::Result;
use crate::i18n::{self, native as message};
use crate::native::{BlockEntry, NativeShop, is_valid_buyer_id};
use crate::shop::{Change, ExecutionReport, Operation, Preview, Proposal, WriteContext};
use crate::state::{AffectedId, AuditOutcome};

/// The text that the operator must type to confirm the write in production.
const CONFIRMATION_SUBJECT: &str = "blocks";

/// Parses block list entries. Each of `subjects` is an address if it parses as one, and otherwise a buyer id.
pub fn parse_blocks(subjects: &[String], buyers: &[String], addresses: &[String]) -> Result<Vec<BlockEntry>, String> {
    let parse_buyer = |id: &String| {
        is_valid_buyer_id(id)
            .then(|| BlockEntry::Buyer(id.as_str().into()))
            .ok_or_else(|| message::bad_buyer(i18n::truncate_to_width(id, 40)))
    };
    let parse_address = |input: &String| parse_ip_range(input).map(BlockEntry::Address);
    let inferred = subjects.iter().map(|input| parse_address(input).or_else(|_| parse_buyer(input)));
    inferred.chain(buyers.iter().map(parse_buyer)).chain(addresses.iter().map(parse_address)).collect()
}

fn get_action_name(is_blocked: bool) -> &'static str {
    if is_blocked { "block" } else { "unblock" }
}

fn format_entry(block: &BlockEntry) -> String {
    if matches!(block, BlockEntry::Buyer(_)) { message::the_buyer(block) } else { message::the_address(block) }
}

pub async fn propose(shop: &NativeShop, blocks: Vec<BlockEntry>, is_blocked: bool) -> Result<Proposal> {
    let store = shop.store();
    let existing_entries: BTreeSet<_> = store.read_block_list().await?.into_iter().map(|(block, _)| block).collect();
    let blocks: Vec<_> = BTreeSet::from_iter(blocks)
        .into_iter()
        .filter(|block| existing_entries.contains(block) != is_blocked)
        .collect();
    let mut preview = Preview { subjects: vec![CONFIRMATION_SUBJECT.into()], ..Preview::new(message::blocks_title()) };
    if blocks.is_empty() {
        return Ok(Proposal::not_needed(
            preview,
            get_action_name(is_blocked),
            None,
            if is_blocked { message::already_so() } else { message::not_blocked() },
        ));
    }
    for block in &blocks {
        let what = if is_blocked {
            message::will_block(format_entry(block))
        } else {
            message::will_unblock(format_entry(block))
        };
        preview.changes.push(Change { campaign: None, description: what, before: None, after: None });
    }
    Ok(Proposal::new(preview, BlockOperation { shop: shop.clone(), blocks, is_blocked }))
}

async fn update_block_list(
    context: WriteContext<'_, NativeShop>,
    blocks: &[BlockEntry],
    is_blocked: bool,
) -> Result<StepReport> {
    let entry_list = i18n::format_list(blocks.iter().map(format_entry));
    let intent = AuditIntent {
        action: get_action_name(is_blocked),
        campaign: None,
        before: "-".into(),
        description: entry_list.clone(),
    };
    let detail = if is_blocked { message::blocked(entry_list) } else { message::unblocked(entry_list) };
    let build_affected_id = |block: &BlockEntry| match block {
        BlockEntry::Buyer(buyer) => Some(AffectedId { buyer: Some(buyer.clone()), order: None }),
        BlockEntry::Address(_) => None,
    };
    context
        .write_with_ids(intent, blocks.iter().filter_map(build_affected_id).collect(), |writer| async move {
            writer.set_blocked(blocks, is_blocked).await.map(|()| StepResult::new(AuditOutcome::Done, detail))
        })
        .await
}

/// Adds entries to the block list, or removes them.
struct BlockOperation {
    shop: NativeShop,
    blocks: Vec<BlockEntry>,
    is_blocked: bool,
}

#[async_trait]
impl Operation for BlockOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        update_block_list(context, &self.blocks, self.is_blocked).await.map(ExecutionReport::from)
    }
}
