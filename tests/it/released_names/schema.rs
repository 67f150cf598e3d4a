//! The tables and columns of the ledger and the state store.

use super::NameCatalog;
use crate::support::{Engine, TestEnvironment};

#[test]
fn tables_and_columns_are_unchanged() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    let mut catalog = NameCatalog::default();
    for table in env.sql.query_column("SELECT name FROM sqlite_master WHERE type = 'table'") {
        catalog.add_names(&table, env.sql.query_column(&format!("SELECT name FROM pragma_table_info('{table}')")));
    }
    insta::assert_snapshot!(catalog.render());
}
