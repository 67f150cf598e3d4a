//! The arguments of `flashops dead-letters`.

use clap::{Args, Subcommand};

use super::consent::ConfirmationArgs;

#[derive(Subcommand)]
pub enum DeadLetterCommand {
    /// Show their mapped fields. In RabbitMQ a look is a delivery, so it asks first
    List(DeadLetterArgs),
    /// Publish them to their `replay_to` queue
    Replay(DeadLetterArgs),
    /// Save them in the state store, then remove them
    Discard(DeadLetterArgs),
}

#[derive(Args)]
pub struct DeadLetterArgs {
    /// The dead-letter queue, if there are several
    pub queue: Option<String>,
    /// Only these messages, as `list` names them [default: all]
    #[arg(long, num_args = 1.., value_name = "MESSAGE")]
    pub id: Vec<String>,
    #[command(flatten)]
    pub consent: ConfirmationArgs,
}
