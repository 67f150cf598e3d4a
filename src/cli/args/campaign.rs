//! The arguments of `flashops campaign`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::consent::ConfirmationArgs;
use crate::config::{parse_duration, parse_encoding, parse_units};
use crate::domain::{CampaignId, Units};

#[derive(Subcommand)]
pub enum CampaignCommand {
    /// List the shop's campaigns
    List,
    /// Define a native campaign
    Create {
        #[command(flatten)]
        terms: CreateCampaignArgs,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Create native campaigns from a CSV or XLSX file: all of them, or none
    Import {
        file: PathBuf,
        /// Of a CSV file that is not Unicode, like gbk
        #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
        encoding: Option<&'static encoding_rs::Encoding>,
        /// Skip the column with this heading; repeat for more. An unknown column otherwise stops the import
        #[arg(long = "ignore-column", value_name = "NAME")]
        ignored_columns: Vec<String>,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Change the total of a native campaign
    Resize {
        id: CampaignId,
        #[arg(long, value_name = "N", value_parser = parse_units)]
        total: Units,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// End a native campaign for good, and return what is unsold to the main stock
    Close {
        id: CampaignId,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Stop a sale until it is resumed
    Pause {
        id: CampaignId,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Go on with a paused sale
    Resume {
        id: CampaignId,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Tell flashops the total of a campaign whose ledger keeps none
    RecordTotal {
        id: CampaignId,
        #[arg(value_parser = parse_units)]
        total: Units,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
}

#[derive(Args)]
pub struct CreateCampaignArgs {
    pub id: String,
    /// How many units to sell
    #[arg(long, value_name = "N", value_parser = parse_units)]
    pub total: Units,
    /// Like "2027-03-01 20:00" in the config's time zone, RFC 3339, now, or +10m
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub starts: String,
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub ends: String,
    /// Units that one buyer may have; 0 is no limit
    #[arg(long, value_name = "N", value_parser = parse_units, default_value = "1")]
    pub buyer_limit: Units,
    /// Release orders that are not paid within this long, like 15m [default: no payment step]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub pay_within: Option<Duration>,
    #[arg(long, value_name = "TEXT")]
    pub name: Option<String>,
    /// Take the total from this item's main stock
    #[arg(long)]
    pub item: Option<String>,
}
