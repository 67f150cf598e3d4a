//! The arguments of `flashops block`.

use clap::{Args, Subcommand};

use super::consent::ConfirmationArgs;

#[derive(Subcommand)]
pub enum BlockCommand {
    /// Refuse buyers or addresses
    Add(BlockArgs),
    /// Admit them again
    Remove(BlockArgs),
    /// List what is blocked
    List,
}

#[derive(Args)]
#[command(group(clap::ArgGroup::new("whom").args(["subjects", "buyer", "address"]).required(true).multiple(true)))]
pub struct BlockArgs {
    /// Addresses, ranges like 10.0.0.0/8, or else buyers
    #[arg(value_name = "SUBJECT")]
    pub subjects: Vec<String>,
    /// Buyers, even if their ids look like addresses
    #[arg(long, num_args = 1..)]
    pub buyer: Vec<String>,
    /// Addresses or ranges
    #[arg(long, num_args = 1..)]
    pub address: Vec<String>,
    #[command(flatten)]
    pub consent: ConfirmationArgs,
}
