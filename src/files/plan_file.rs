//! Reads and writes plan files.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;

use super::atomic_write::write_atomically;
use crate::config::read_text;
use crate::domain::plan::{PLAN_FORMAT_VERSION, Plan};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};

const MAX_PLAN_MEGABYTES: u64 = 256;
/// Bounds the memory of a parsed plan. An indented plan of `MAX_PLAN_MEGABYTES` has fewer values.
const MAX_PLAN_VALUE_COUNT: usize = 20_000_000;

/// Writes `plan` to `path` atomically. Returns the message for the operator.
pub fn write_plan(path: &Path, plan: &Plan) -> Result<String> {
    write_atomically(path, |writer| {
        serde_json::to_writer_pretty(&mut *writer, plan)?;
        writeln!(writer)
    })?;
    Ok(match plan.count_writes() {
        0 => message::empty_plan_written(path.display()),
        write_count => message::plan_written(path.display(), i18n::format_repair_count(write_count)),
    })
}

pub fn read_plan(path: &Path) -> Result<Plan> {
    #[derive(Deserialize)]
    struct PlanHeader {
        format: u32,
    }
    let source = read_text(path, MAX_PLAN_MEGABYTES)?;
    if source.matches(',').nth(MAX_PLAN_VALUE_COUNT).is_some() {
        return Err(Error::invalid_input(i18n::file::too_many_plan_values(
            path.display(),
            i18n::format_number(MAX_PLAN_VALUE_COUNT),
        )));
    }
    let build_parse_error = |cause: serde_json::Error| {
        Error::invalid_input(message::not_a_plan(path.display(), i18n::truncate_to_width(&cause.to_string(), 100)))
    };
    match serde_json::from_str(&source).map_err(build_parse_error)? {
        PlanHeader { format: PLAN_FORMAT_VERSION } => serde_json::from_str(&source).map_err(build_parse_error),
        PlanHeader { format } => Err(Error::invalid_input(message::plan_format(format, PLAN_FORMAT_VERSION))),
    }
}
