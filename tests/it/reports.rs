use calamine::{Data, Reader, Xlsx, open_workbook};

use crate::support::tutorial::{UNPAID, build_state, order_id};
use crate::support::{Engine, TestEnvironment};

const FORMULA_BUYER: &str = "=HYPERLINK(\"x\")|<b>";

fn write_report(name: &str) -> TestEnvironment {
    let env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(3, &[11], 4, &[11]));
    env.set_order_status(1, UNPAID);
    env.run_redis_commands(&format!("SADD seckill:order:7 {FORMULA_BUYER}"));
    env.run_command(&format!("reconcile 7 --report {name}"))
        .assert_exit_code(3)
        .assert_output_contains("Wrote the report");
    env
}

#[test]
fn xlsx_report_keeps_ids_as_text_without_formulas() {
    let env = write_report("report.XLSX");
    let mut workbook: Xlsx<_> = open_workbook(env.resolve_path("report.XLSX")).unwrap();
    assert_eq!(workbook.sheet_names(), ["Balance", "Findings", "Affected"]);
    assert_eq!(workbook.worksheet_range("Balance").unwrap().get((1, 3)), Some(&Data::Float(5.0)));
    let affected = workbook.worksheet_range("Affected").unwrap();
    assert_eq!(affected.get((1, 3)), Some(&Data::String(FORMULA_BUYER.into())));
    assert_eq!(affected.get((2, 4)), Some(&Data::String(order_id(1).to_string())));
    assert!(workbook.worksheet_formula("Affected").unwrap().is_empty());
}

#[test]
fn csv_report_escapes_formulas_and_long_ids() {
    let env = write_report("report.csv");
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_path(env.resolve_path("report.csv")).unwrap().deserialize().map(Result::unwrap).collect();
    let get_column = |name: &str| rows.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(get_column("part"), ["Balance", "Findings", "Findings", "Affected", "Affected"]);
    assert_eq!(get_column("buyer")[3..], [&*format!("'{FORMULA_BUYER}"), "11"]);
    assert_eq!(get_column("order")[4], format!("'{}", order_id(1)));
}

#[test]
fn markdown_report_escapes_markup() {
    let text = std::fs::read_to_string(write_report("report.md").resolve_path("report.md")).unwrap();
    assert!(text.contains(r#"| 7 | stranded_claim | 1 | =HYPERLINK("x")\|&lt;b> |"#), "{text}");
    assert!(text.contains(&order_id(1).to_string()) && text.contains("## Balance"));
}
