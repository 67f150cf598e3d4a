//! `campaign import`, with files in the formats that spreadsheets produce.

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::Value;

use crate::support::pty::Terminal;
use crate::support::{Engine, TestEnvironment};

const CANONICAL_CSV: &str = "id,name,total,starts,ends,buyer_limit,pay_within\n\
    101,\"春季券, 满减\",1000,2031-03-01 20:00,2031-03-13 21:30,2,15m\n\
    102,Sneakers,50,2031-03-02 09:05,2031-03-02 10:00,,\n";

fn import_and_list(content: impl AsRef<[u8]>, flags: &str) -> Value {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.write_file("file", content);
    env.run_command(&format!("campaign import file --yes {flags}")).assert_exit_code(0);
    env.run_command("campaign list --json").parse_json()
}

fn build_workbook(sheet_count: usize) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let date = Format::new().set_num_format("m/d/yy h:mm");
    workbook.add_worksheet().write(0, 0, "Notes").unwrap();
    for _ in 0..sheet_count {
        let sheet = workbook.add_worksheet();
        sheet
            .write(0, 1, "三月活动")
            .unwrap()
            .write_row(2, 1, ["活动编号", "活动名称", "总量", "开始时间", "结束时间", "每人限购", "支付时限（分钟）"])
            .unwrap();
        for (row, id, name, total, times) in [
            (3, 101, "春季券, 满减", 1000, ["2031-03-01 20:00", "2031-03-13 21:30"]),
            (5, 102, "Sneakers", 50, ["2031-03-02 09:05", "2031-03-02 10:00"]),
        ] {
            sheet.write(row, 1, id).unwrap().write(row, 2, name).unwrap().write(row, 3, total).unwrap();
            for (column, time) in (4..).zip(times) {
                sheet
                    .write_datetime_with_format(row, column, ExcelDateTime::parse_from_str(time).unwrap(), &date)
                    .unwrap();
            }
        }
        sheet.write_row(3, 6, [2, 15]).unwrap();
    }
    workbook.save_to_buffer().unwrap()
}

#[test]
fn every_file_format_imports_same_campaigns() {
    let expected = import_and_list(CANONICAL_CSV, "");
    let first = &expected["campaigns"][0];
    assert_eq!(
        (first["starts_at"].as_str(), first["total"].as_i64(), first["pay_within_seconds"].as_i64()),
        (Some("2031-03-01T12:00:00Z"), Some(1000), Some(900))
    );
    let chinese = "三月活动\r\n\r\n活动编号,活动名称,库存,开始时间,结束时间,限购,支付时限,备注\r\n\
        101,\"春季券, 满减\",\"1,000\",2031年3月1日 20:00,2031/3/13 下午9:30,2,15分钟,x\r\n,,,\r\n102,Sneakers,50,2031/3/2 9:05,2031年3月2日10点,1,无,\r\n";
    let european = "\u{feff}sep=;\nEnd Time;Campaign ID;Name;Stock;Start Time;Limit;Pay within\n\
        13.03.2031 21:30;101;春季券, 满减;1 000;01.03.2031 20:00:00;2,0;00:15:00\n02.03.2031 10:00; 102 ;Sneakers;50.0;02.03.2031 09:05;;\n";
    let american = "ID\tNAME\tTOTAL\tSTARTS\tENDS\tBUYER LIMIT\tPAY WITHIN (minutes)\n\
        101\t春季券, 满减\t1000\t3/1/2031 8:00 PM\t3/13/2031 9:30 PM\t2\t15\n102\tSneakers\t50\t\"Mar 2, 2031 9:05 AM\"\t2031-03-02T02:00:00Z\n";
    let utf16: Vec<_> = format!("\u{feff}{american}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let retail = CANONICAL_CSV.replace("name", "Product name").replace("buyer_limit", "Limit per customer");
    let day_periods = CANONICAL_CSV
        .replace("name", "商品名称")
        .replace("2031-03-01 20:00", "2031年3月1日晚上8点")
        .replace("2031-03-13 21:30", "2031年3月13日晚上9点半");
    for content in [european.into(), utf16, build_workbook(1), retail.into(), day_periods.into()] {
        assert_eq!(import_and_list(content, ""), expected);
    }
    assert_eq!(import_and_list(chinese, "--ignore-column 备注"), expected);
    assert_eq!(import_and_list(encoding_rs::GBK.encode(chinese).0, "--encoding gbk --ignore-column 备注"), expected);
}

#[test]
fn invalid_row_reports_line_and_imports_nothing() {
    let env = TestEnvironment::create_native_shop(Engine::MariaDb);
    let replace_text = |from: &str, to: &str| CANONICAL_CSV.replace(from, to).into_bytes();
    for (content, cause) in [
        (replace_text("2031-03-02 09:05", "02/03/2031 09:05"), "line 3: In 02/03/2031 09:05 the day"),
        (replace_text(",50,", ",1.000,"), "line 3: 1.000 is not plainly"),
        (replace_text(",50,", ",-5,"), "line 3: -5 is not plainly"),
        (replace_text("102", "101"), "also on line 2"),
        (replace_text("102", "1.23457E+17"), "has rounded"),
        (replace_text("15m", "15"), "with a unit"),
        (replace_text("Sneakers", "Big, red"), "line 3"),
        (replace_text("10:00,,", "08:00,,"), "not after its start"),
        (replace_text(",total,", ",amount,"), "No column is headed `total`"),
        (replace_text(",name,", ",stock,"), "mean the same"),
        (format!("100,x,5,2031-03-01,2031-03-02\n{CANONICAL_CSV}").into(), "above the headings"),
        (encoding_rs::GBK.encode(CANONICAL_CSV).0.into(), "--encoding gbk"),
        (Vec::new(), "no row of headings"),
        (build_workbook(2), "several sheets"),
        (build_workbook(1)[..500].into(), "Cannot read the workbook"),
    ] {
        env.write_file("file", content);
        env.run_command("campaign import file --yes").assert_exit_code(2).assert_output_contains(cause);
    }
    // The second row fails only inside the transaction.
    env.write_file("file", CANONICAL_CSV);
    env.sql.execute("ALTER TABLE flashops_campaigns ADD CONSTRAINT picky CHECK (total > 100)");
    env.run_command("campaign import file --yes").assert_exit_code(1);
    assert_eq!(env.sql.query_integer("SELECT COUNT(*) FROM flashops_campaigns"), 0);
}

#[test]
fn full_width_digits_are_parsed() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.write_file("wide.csv", "活动编号,库存,开始时间,结束时间\ns1,１５００,now,+1h\n");
    env.run_command("campaign import wide.csv --yes").assert_exit_code(0);
    assert_eq!(env.read_remaining(), 1500);
}

#[test]
fn unknown_item_is_reported_with_line_number() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.write_file("file", "id,total,starts,ends,item\ns1,5,now,+1h,\n\ns2,5,now,+1h,TEA\n");
    env.run_command("campaign import file --yes")
        .assert_exit_code(2)
        .assert_output_contains("line 4")
        .assert_output_contains("no item TEA");
}

const EXTRA_COLUMNS: &str = "id,total,starts,ends,Cap each,,负责人,\ns1,5,now,+1h,5,x,李,\n";

#[test]
fn unknown_column_stops_import_unless_ignored() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.write_file("file", EXTRA_COLUMNS);
    env.run_command("campaign import file --yes")
        .assert_exit_code(2)
        .assert_output_contains("line 1: Unknown columns: Cap each, column-6, 负责人.")
        .assert_output_contains("--ignore-column \"Cap each\"");
    let command = "campaign import file --yes --ignore-column cap_each --ignore-column 负责人";
    env.run_command(command).assert_exit_code(2).assert_output_contains("Unknown columns: column-6.");
    assert_eq!(env.sql.query_integer("SELECT COUNT(*) FROM flashops_campaigns"), 0);
    env.run_command(&format!("{command} --ignore-column column-6 --ignore-column price"))
        .assert_exit_code(0)
        .assert_output_contains("no such column to ignore: price");
    assert_eq!(env.read_remaining(), 5);
}

#[test]
fn console_import_takes_encoding_and_ignored_columns() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.write_file("file", encoding_rs::GBK.encode(EXTRA_COLUMNS).0);
    let mut terminal = Terminal::start(&env.build_command(""), 100, 30);
    terminal
        .wait_for_text("campaign")
        .press_keys(":import\r")
        .wait_for_text("columns to ignore")
        .press_keys("file\tgbk\r");
    terminal.wait_for_text("Unknown columns").close_dialog().press_keys(":import\r").wait_for_text("columns to ignore");
    terminal.press_keys("file\tgbk\tCap each, column-6，负责人\r").confirm_write("Ignored columns", "s1 done");
    assert_eq!(env.read_remaining(), 5);
}

#[test]
fn twelve_at_night_means_end_of_day() {
    let campaign_list = import_and_list("id,total,starts,ends\ns1,5,2031年3月1日中午12点,2031年3月1日晚上12点\n", "");
    assert_eq!(campaign_list["campaigns"][0]["starts_at"], "2031-03-01T04:00:00Z");
    assert_eq!(campaign_list["campaigns"][0]["ends_at"], "2031-03-01T16:00:00Z");
}

#[test]
fn failed_audit_insert_leaves_no_unknown_entry() {
    let env = TestEnvironment::create_native_shop(Engine::Postgres);
    env.write_file("file", CANONICAL_CSV);
    env.sql.execute("ALTER TABLE flashops_audit ADD CONSTRAINT reject_second CHECK (campaign <> '102')");
    env.run_command("campaign import file --yes").assert_exit_code(1).assert_output_contains("No campaign was created");
    assert_eq!(env.sql.query_column("SELECT outcome FROM flashops_audit WHERE campaign = '101'"), ["failed"]);
    assert_eq!(env.sql.query_integer("SELECT COUNT(*) FROM flashops_campaigns"), 0);
}

#[test]
fn heading_remarks_set_scale_zone_and_duration_unit() {
    let expected =
        import_and_list("id,total,starts,ends,limit,pay_within\ns1,15000,2031-03-01 20:00,2031-03-01 21:00,2,2h\n", "");
    for content in [
        "id,库存(万),Start time (UTC),End time (UTC),限购（件/人）,支付时限（选填，单位：小时）\n\
         s1,1.5,2031-03-01 12:00,2031-03-01T14:00:00+01:00,2,2\n",
        "id (unique),Stock [k],Start (Asia/Tokyo),End (GMT-5),Limit (optional),Pay within (in minutes)\n\
         s1,15,2031-03-01 21:00,2031-03-01 08:00,2,120\n",
        "id,库存（件）,开始时间（北京时间）,结束时间（必填 YYYY-MM-DD HH:mm）,限购,支付时限(分钟)\n\
         s1,15000,2031-03-01 20:00,2031-03-01 21:00,2,2h\n",
    ] {
        assert_eq!(import_and_list(content, ""), expected, "{content}");
    }
}

#[test]
fn ambiguous_heading_remark_stops_import() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    let replace_heading =
        |heading: &str, remark: &str| CANONICAL_CSV.replace(heading, &format!("{heading} ({remark})"));
    let replace_scaled_total = |total: &str| replace_heading("total", "k").replace(",50,", &format!(",{total},"));
    for (content, expected_cause, expected_fix) in [
        (replace_heading("total", "箱"), "`total (箱)`", "single units"),
        (replace_heading("starts", "EST"), "`starts (EST)`", "Give one zone"),
        (replace_heading("buyer_limit", "per day"), "`buyer_limit (per day)`", "whole campaign"),
        (replace_heading("pay_within", "工作日"), "`pay_within (工作日)`", "Give one unit"),
        (replace_heading("starts", "UTC"), "`starts (UTC)`", "both headings"),
        (replace_heading("ends", "UTC"), "`ends (UTC)`", "both headings"),
        (replace_scaled_total("1.500"), "line 3: The heading `total (k)`", "like 2 or 1.5"),
        (replace_scaled_total("1.0005"), "multiplies 1.0005 by 1,000", "like 2 or 1.5"),
        (replace_scaled_total("999999999999"), "multiplies 999999999999", "like 2 or 1.5"),
    ] {
        env.write_file("file", content);
        env.run_command("campaign import file --yes")
            .assert_exit_code(2)
            .assert_output_contains(expected_cause)
            .assert_output_contains(expected_fix);
    }
    assert_eq!(env.sql.query_integer("SELECT COUNT(*) FROM flashops_campaigns"), 0);
}
