//! The native shop.

mod api;
mod callers;
mod clocks;
mod closed_campaigns;
mod cluster;
mod console;
mod faults;
mod import;
mod lifecycle;
mod nginx;
mod outages;
mod race;
mod readiness;
mod repairs;
mod signals;
