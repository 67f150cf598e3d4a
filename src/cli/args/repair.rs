//! The arguments of `flashops reconcile`, `apply` and `rollback`.

use std::path::PathBuf;

use clap::Args;

use super::name_parser::create_name_parser;
use crate::domain::{CampaignId, FindingKind, OrderId};

#[derive(Args)]
pub struct ReconcileArgs {
    #[arg(required_unless_present = "all", conflicts_with = "all", value_name = "ID")]
    pub ids: Vec<CampaignId>,
    /// Every campaign
    #[arg(long)]
    pub all: bool,
    /// Write a plan for `apply`, even an empty one
    #[arg(long, value_name = "PLAN")]
    pub out: Option<PathBuf>,
    /// Write a report: .csv, .xlsx or .md
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

#[derive(Args)]
pub struct PlanFilterArgs {
    /// Only the repairs of these findings
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "KIND", value_parser = create_name_parser::<FindingKind>())]
    pub only: Vec<FindingKind>,
    /// Leave out the repairs of these findings
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "KIND", value_parser = create_name_parser::<FindingKind>(), hide_possible_values = true)]
    pub skip: Vec<FindingKind>,
    /// Only the repairs of these campaigns
    #[arg(long, num_args = 1.., value_name = "ID")]
    pub campaign: Vec<CampaignId>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct OrderSelectionArgs {
    /// Unpaid orders past their deadline
    #[arg(long)]
    pub expired: bool,
    /// These orders
    #[arg(long, num_args = 1.., value_name = "ORDER")]
    pub order: Vec<OrderId>,
    /// The orders in a text or CSV file
    #[arg(long, value_name = "FILE")]
    pub orders_from: Option<PathBuf>,
    /// The latest orders of an oversold campaign
    #[arg(long)]
    pub excess: bool,
}
