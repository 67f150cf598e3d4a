//! The flags that every command that writes accepts.

use clap::Args;

use super::name_parser::create_name_parser;
use crate::domain::precondition::Precondition;

#[derive(Args, Default)]
pub struct ConfirmationArgs {
    /// Consent without being asked
    #[arg(long, short)]
    pub yes: bool,
    /// In production, --yes also needs each campaign or queue named
    #[arg(long, value_name = "ID")]
    pub confirm: Vec<String>,
    /// Stop after the preview
    #[arg(long)]
    pub dry_run: bool,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Accept this precondition if it cannot be read; never one that fails. It goes to the audit log
    #[arg(long, value_delimiter = ',', value_name = "NAME", value_parser = create_name_parser::<Precondition>())]
    pub assume: Vec<Precondition>,
}
