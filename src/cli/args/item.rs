//! The arguments of `flashops item`.

use clap::Subcommand;

use super::consent::ConfirmationArgs;
use crate::config::parse_units;
use crate::domain::{ItemId, Units};

#[derive(Subcommand)]
pub enum ItemCommand {
    /// Add an item, or set its main stock: the units that no campaign holds
    Set {
        id: ItemId,
        #[arg(long, value_name = "N", value_parser = parse_units)]
        stock: Units,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// List the items
    List,
}
