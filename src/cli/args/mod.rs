//! The clap definitions of the command line. Doc comments in this module are the `--help` text, and field and variant
//! names are flags and commands, so changing either changes the released interface.

mod block;
mod campaign;
mod consent;
mod dead_letters;
mod drill;
mod item;
mod name_parser;
mod repair;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub use block::{BlockArgs, BlockCommand};
pub use campaign::{CampaignCommand, CreateCampaignArgs};
use clap::{Parser, Subcommand};
pub use consent::ConfirmationArgs;
pub use dead_letters::{DeadLetterArgs, DeadLetterCommand};
pub use drill::DrillArgs;
pub use item::ItemCommand;
pub use repair::{OrderSelectionArgs, PlanFilterArgs, ReconcileArgs};

use crate::config::{parse_duration, parse_encoding};
use crate::domain::{BuyerId, CampaignId};

/// A terminal console for flash sales. With no command, it opens the console.
#[derive(Parser)]
#[command(
    name = "flashops",
    version,
    after_help = "Exit codes: 0 done or balanced, 1 failed, 2 bad usage or config, 3 findings or a failed preflight, \
                  4 refused by a guard, 5 incomplete."
)]
pub struct Cli {
    /// The config file [default: ./config.toml, then the one in your config folder]
    #[arg(long, global = true, env = "FLASHOPS_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print one JSON document; progress goes to standard error
    #[arg(long, global = true)]
    pub json: bool,
    /// Refuse every write
    #[arg(long, global = true)]
    pub read_only: bool,
    /// The language of screens, messages and reports [default: the locale's]
    #[arg(long, global = true)]
    pub lang: Option<crate::i18n::Language>,
    /// Draw the console with ASCII only, for terminals that show box and block glyphs double width
    #[arg(long, global = true)]
    pub ascii: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a whole sale on private local stores
    Demo {
        /// No console: run, reconcile, repair, and exit 0 only if the stores then balance
        #[arg(long)]
        headless: bool,
        /// How long buyers keep arriving [default: 40, or 5 when headless]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=3600))]
        seconds: Option<u64>,
        /// Run the sale with flashops's own server and worker, instead of attaching to a shop
        #[arg(long)]
        native: bool,
    },
    /// Write a commented starter config; never overwrites
    Init {
        /// For a shop that already exists; without it, flashops runs the sale
        #[arg(long)]
        attached: bool,
    },
    /// Print the script that makes a shell complete flashops's commands
    Completions { shell: clap_complete::Shell },
    /// Write the man pages, one for each command
    Man {
        #[arg(id = "folder", value_name = "FOLDER")]
        folder: PathBuf,
    },
    #[command(flatten)]
    Shop(Box<ShopCommand>),
}

/// The commands that need a config.
#[derive(Subcommand)]
pub enum ShopCommand {
    /// Create or upgrade flashops's own tables
    Migrate,
    /// Test each connection and permission, and hold the mapping against live data
    Doctor,
    /// List, create, pause, resize and close campaigns
    #[command(subcommand)]
    Campaign(CampaignCommand),
    /// The main stock that a native shop's campaigns draw on
    #[command(subcommand)]
    Item(ItemCommand),
    /// Buyers and addresses that the sale API refuses
    #[command(subcommand)]
    Block(BlockCommand),
    /// Run the sale API of a native shop, logging JSON lines
    Serve {
        /// Where to listen [default: `listen` in [serve], or 127.0.0.1:8080]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
    /// Settle a native shop's claims and do its timed jobs, logging JSON lines
    Worker {
        /// Exit when nothing is left to do
        #[arg(long)]
        drain: bool,
    },
    /// Go or no-go checks before a sale
    Preflight {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<CampaignId>,
    },
    /// Load stock with SET NX, expiring 48 hours after the end; never overwrites
    Preload {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<CampaignId>,
        /// Expire after this long instead, like 72h; needed if the campaign has no end
        #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
        ttl: Option<Duration>,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// What the console shows
    Status {
        id: Option<CampaignId>,
        /// Print again every second, with rates; with --json, one document a line
        #[arg(long)]
        follow: bool,
    },
    /// One buyer's story across all stores
    Buyer { id: CampaignId, buyer: BuyerId },
    /// Find where the stores disagree; never writes to the shop
    Reconcile(ReconcileArgs),
    /// Carry out a plan; safe to repeat or resume
    Apply {
        plan: PathBuf,
        #[command(flatten)]
        part: PlanFilterArgs,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Release orders and give their units back
    Rollback {
        id: CampaignId,
        #[command(flatten)]
        which: OrderSelectionArgs,
        /// Of an --orders-from file that is not Unicode, like gbk
        #[arg(long, value_name = "NAME", value_parser = parse_encoding, conflicts_with_all = ["expired", "order", "excess"])]
        encoding: Option<&'static encoding_rs::Encoding>,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// List, replay or discard messages that failed to settle
    #[command(subcommand)]
    DeadLetters(DeadLetterCommand),
    /// Rehearse a sale: send buyers, wait for the queue, and reconcile. It makes real orders
    Drill {
        #[command(flatten)]
        args: DrillArgs,
        #[command(flatten)]
        consent: ConfirmationArgs,
    },
    /// Who did what, and why; the newest last
    Audit {
        /// Only this campaign
        id: Option<CampaignId>,
        /// How many entries
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
    },
    /// Run the alert rules and timed reconciles with no screen, logging JSON lines; never repairs
    Watch {
        /// Where to serve /metrics [default: 127.0.0.1:9464, if it is free]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
}
