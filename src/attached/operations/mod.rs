//! The writes to an attached shop, as audited operations.

pub mod apply;
mod give_back;
pub mod pause;
pub mod preload;
mod recovery;
pub mod release;
mod repair;
