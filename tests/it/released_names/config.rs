//! Config keys and enum values, read from the errors that list the valid alternatives.

use super::{NameCatalog, create_empty_environment};

const TABLES: [&str; 16] = [
    "[alerts]",
    "[database]",
    "[redis]",
    "[redis.sentinel]",
    "[serve]",
    "[serve.limits]",
    "[shop]",
    "[shop.counter]",
    "[shop.holders]",
    "[[shop.sold_out]]",
    "[state]",
    "[worker]",
    "[[queues]]",
    "[[queues]]\n[queues.fields]",
    "[[services]]",
    "[[services]]\n[[services.pools]]",
];

/// Each key whose value is an enum, with its table.
const ENUM_KEYS: [(&str, &str); 8] = [
    ("[alerts]", "webhook_format"),
    ("[shop]", "kind"),
    ("[shop.counter]", "below_zero"),
    ("[shop.counter]", "counts"),
    ("[shop.holders]", "form"),
    ("[shop.holders]", "means"),
    ("[[queues]]", "kind"),
    ("[[queues]]", "role"),
];

#[test]
fn config_keys_and_values_are_unchanged() {
    let env = create_empty_environment();
    let list_alternatives = |config: String| -> Vec<String> {
        env.write_file("config.toml", config);
        let message = env.run_command("status").assert_exit_code(2).assert_output_contains("`zzz`").combined_output();
        message.split('`').skip(1).step_by(2).filter(|name| *name != "zzz").map(String::from).collect()
    };
    let mut catalog = NameCatalog::default();
    catalog.add_names("top level", list_alternatives("zzz = 1".into()));
    for table in TABLES {
        catalog.add_names(table.lines().last().unwrap(), list_alternatives(format!("{table}\nzzz = 1")));
    }
    for (table, key) in ENUM_KEYS {
        catalog.add_names(&format!("{table} {key} ="), list_alternatives(format!("{table}\n{key} = 'zzz'")));
    }
    insta::assert_snapshot!(catalog.render());
}
