//! Finds the tables for which a query has no usable index, from its `EXPLAIN` output.

use super::{Database, Dialect, NamedParams, Row, Statement};
use crate::error::Result;
use crate::stores::RESPONSE_TIMEOUT;

/// The table of a MySQL plan row that has no index to choose from. A scan that the planner only prefers is not reported.
fn find_mysql_full_scan(row: Row<'_>) -> Option<String> {
    let names = row.list_column_names();
    let get_column = |name| row.get_text(names.iter().position(|column_name| column_name == name)?);
    let is_full_scan = matches!(get_column("type")?.as_str(), "ALL" | "index") && get_column("possible_keys").is_none();
    get_column("table").filter(|table| is_full_scan && !table.starts_with('<'))
}

fn find_word_after(line: &str, marker: &str) -> Option<String> {
    line.split_once(marker)?.1.split_whitespace().next().map(String::from)
}

impl Database {
    /// Returns the tables, or their aliases, that `query` can read only with a full scan.
    pub async fn find_full_scan_tables(&self, query: &Statement, values: NamedParams<'_>) -> Result<Vec<String>> {
        let mut snapshot = self.begin_snapshot(RESPONSE_TIMEOUT).await?;
        let explain_prefix = match self.dialect() {
            // Recent MySQL answers with a tree unless it is asked for the table.
            Dialect::MySql => "EXPLAIN FORMAT=TRADITIONAL",
            Dialect::Postgres => "EXPLAIN",
            Dialect::Sqlite => "EXPLAIN QUERY PLAN",
        };
        let statement = query.wrap_with(explain_prefix, "");
        let tables = match self.dialect() {
            Dialect::MySql => snapshot.fetch_rows(&statement, values, find_mysql_full_scan).await,
            Dialect::Sqlite => {
                snapshot.fetch_rows(&statement, values, |row| find_word_after(&row.get_text(3)?, "SCAN ")).await
            }
            Dialect::Postgres => {
                // With this off, the planner scans only where it has no choice.
                snapshot.execute_script("SET LOCAL enable_seqscan = off".into()).await?;
                snapshot.fetch_rows(&statement, values, |row| find_word_after(&row.get_text(0)?, "Seq Scan on ")).await
            }
        };
        Ok(snapshot.finish(tables).await?.into_iter().flatten().collect())
    }
}
