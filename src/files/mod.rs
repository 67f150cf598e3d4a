//! Reads and writes the operator's files: plans, spreadsheets and lists of orders.

mod atomic_write;
mod order_file;
mod order_list;
mod plan_file;
pub mod spreadsheet;

pub use atomic_write::{require_writable, write_atomically};
pub use order_list::OrderList;
pub use plan_file::{read_plan, write_plan};
