//! Buyers and addresses that the sale API refuses.

use std::fmt;

use ipnet::IpNet;

use crate::domain::{BuyerId, Timestamp};
use crate::error::{Error, Result};
use crate::i18n;
use crate::native::{NativeStore, NativeWriter};
use crate::stores::sql::{Param, Row};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockEntry {
    Buyer(BuyerId),
    Address(IpNet),
}

impl BlockEntry {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Buyer(_) => "buyer",
            Self::Address(_) => "address",
        }
    }
}

impl fmt::Display for BlockEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buyer(buyer) => buyer.fmt(formatter),
            Self::Address(range) if range.prefix_len() == range.max_prefix_len() => range.addr().fmt(formatter),
            Self::Address(range) => range.fmt(formatter),
        }
    }
}

fn decode_row(row: Row<'_>) -> Option<(BlockEntry, Timestamp)> {
    let subject = row.get_text(1)?;
    let block = match row.get_text(0)?.as_str() {
        "buyer" => BlockEntry::Buyer(subject.as_str().into()),
        _ => BlockEntry::Address(crate::config::parse_ip_range(&subject).ok()?),
    };
    Some((block, Timestamp::from_millis(row.get_integer(2)?)))
}

impl NativeStore {
    /// Returns each entry with the time at which it was added.
    pub async fn read_block_list(&self) -> Result<Vec<(BlockEntry, Timestamp)>> {
        self.require_migrated().await?;
        let sql = "SELECT kind, subject, added_ms FROM flashops_blocks ORDER BY kind, subject";
        let blocks: Option<_> = self.database().query_rows(sql, &[], decode_row).await?.into_iter().collect();
        blocks.ok_or_else(|| Error::failed(i18n::native::odd_row("flashops_blocks")))
    }

    /// Returns a value that changes whenever the block list does.
    pub async fn read_block_list_fingerprint(&self) -> Result<Vec<[Option<String>; 2]>> {
        self.database()
            .query_rows("SELECT COUNT(*), SUM(added_ms) FROM flashops_blocks", &[], |row| {
                [row.get_text(0), row.get_text(1)]
            })
            .await
    }
}

impl NativeWriter {
    pub async fn set_blocked(&self, blocks: &[BlockEntry], is_blocked: bool) -> Result<()> {
        let sql = match is_blocked {
            true => self.database().build_insert_if_absent(
                "flashops_blocks (kind, subject, added_ms) VALUES (:kind, :subject, :now)",
                "kind",
            ),
            false => "DELETE FROM flashops_blocks WHERE kind = :kind AND subject = :subject".into(),
        };
        in_transaction!(self.database(), transaction => {
            for block in blocks {
                let now = Param::Int(Timestamp::now().as_millis());
                transaction.execute_sql(&sql, &[("kind", block.kind().into()), ("subject", Param::Text(block.to_string())), ("now", now)]).await?;
            }
            Ok(())
        })
    }
}
