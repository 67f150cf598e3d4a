//! The arguments of `flashops drill`.

use std::path::PathBuf;

use clap::Args;

use crate::config::parse_ratio;
use crate::domain::CampaignId;
use crate::load_test::{LoadProfile, LoadShape};

#[derive(Args)]
pub struct DrillArgs {
    pub id: CampaignId,
    #[arg(long, value_name = "N", default_value_t = LoadProfile::default().buyer_count)]
    pub buyers: u32,
    /// How long they keep arriving
    #[arg(long, value_name = "N", default_value_t = LoadProfile::default().duration_seconds)]
    pub seconds: u32,
    #[arg(long, default_value_t = LoadProfile::default().shape)]
    pub shape: LoadShape,
    /// The share of buyers who click twice
    #[arg(long, value_name = "SHARE", value_parser = parse_ratio, default_value_t = LoadProfile::default().repeat_ratio)]
    pub repeat: f64,
    /// The share of winners who pay
    #[arg(long, value_name = "SHARE", value_parser = parse_ratio, default_value_t = LoadProfile::default().payment_ratio)]
    pub pay: f64,
    /// The most claims in flight; a click that must wait for one counts that as latency
    #[arg(long, value_name = "N", default_value_t = LoadProfile::default().connection_count)]
    pub connections: u32,
    /// Decides who clicks twice and who pays
    #[arg(long, value_name = "N", default_value_t = LoadProfile::default().seed)]
    pub seed: u64,
    /// Of a native shop's API [default: where [serve] listens]
    #[arg(long, conflicts_with = "template")]
    pub url: Option<String>,
    /// The requests of any other shop; see docs/drill.md
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,
    /// A buyer's token on each line, for the template's <token>
    #[arg(long, value_name = "FILE", requires = "template")]
    pub tokens: Option<PathBuf>,
    /// Text that only an accepting reply holds, for a shop that answers 200 to everything
    #[arg(long, value_name = "TEXT", requires = "template")]
    pub accepted: Option<String>,
}
