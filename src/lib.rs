//! flashops: a terminal console for flash sales. `docs/architecture.md` explains the layers.
//!
//! Each module below uses only those after it.

// Proving that the future of an operation is `Send` nests deeper than the default of 128.
#![recursion_limit = "256"]

pub mod cli;

pub mod console;

#[path = "../views/mod.rs"]
pub mod views;

pub mod ui;

pub mod demo;

pub mod app;

pub mod load_test;

pub mod watcher;

pub mod native;

pub mod attached;

pub mod operations;

pub mod monitor;

pub mod shop;

pub mod queues;

pub mod files;

pub mod audit;

pub mod state;

pub mod stores;

pub mod config;

pub mod runtime;

pub mod i18n;

pub mod error;

pub mod domain;
