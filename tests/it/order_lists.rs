//! `--orders-from` reads common text and CSV formats, and writes nothing if any row is invalid.

use crate::support::pty::Terminal;
use crate::support::tutorial::{PAID, build_state, order_id};
use crate::support::{Engine, TestEnvironment};

fn create_shop() -> TestEnvironment {
    TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(2, &[11, 12, 13], 2, &[11, 12, 13]))
}

fn fill_order_ids(list: &str) -> String {
    list.replace("<1>", &order_id(1).to_string()).replace("<3>", &order_id(3).to_string())
}

#[test]
fn every_list_format_selects_same_orders() {
    let env = create_shop();
    let utf16: Vec<u8> = fill_order_ids("\u{feff}订单号\t备注\r\n<1>\t退款\r\n<3>\t\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let lists = [
        "<1>\n<3>",
        "\u{feff}<1>\r\n\r\n  <3>  \r\n<1>\r\n",
        "<1>\r<3>\r",
        "<1>, <3>\n",
        "Order ID\n'<1>\n=\"<3>\"\n",
        "buyer;ORDER_NO;note\n11;<1>;a, b\n;;\n13;\"<3>\";\"two\nlines\"\n",
        "sep=;\nRefunds for March\n\nid;buyer\n<1>;11\nid;buyer\n<3>;13\n",
        "Orders\n\nuser,order,id\n11,<1>,5\n13,<3>,6\n",
        "# from support\n,<1>,\n,<3>,\n",
    ];
    for list in lists.iter().map(|list| fill_order_ids(list).into_bytes()).chain([utf16]) {
        env.write_file("list.csv", &list);
        let run = env.run_command("rollback 7 --orders-from list.csv --dry-run");
        assert!(
            run.combined_output().contains(&fill_order_ids("Release 2 orders (2 units): <1>, <3>")),
            "{:?}: {}",
            String::from_utf8_lossy(&list),
            run.combined_output()
        );
    }
    for _ in 0..2 {
        env.run_command("rollback 7 --orders-from list.csv --yes").assert_exit_code(0);
    }
    assert_eq!(env.read_state(), build_state(4, &[12], 4, &[12]));
}

#[test]
fn invalid_row_is_reported_and_nothing_is_written() {
    let env = create_shop();
    // A spreadsheet rounds each of the other order ids to this order's id.
    env.add_order(0, 10, PAID, 30);
    let initial_stores = env.read_state();
    for (list, expected_text) in [
        ("<1>\n\n6.1E+17\n", "line 3: 6.1E+17 looks like an id that a spreadsheet has rounded"),
        ("order\n610000000000000000\n", "line 2: 610000000000000000 looks like an id that a spreadsheet has rounded"),
        ("<1>\n42\n", "line 2: campaign 7 has no order 42"),
        ("<1>\norder\n<3>\n", "line 1: the order 610000000000000001 stands above the heading"),
        ("order,note\n<1>,a\n,b\n", "line 3: this row has no order id"),
        ("11,<1>\n13,<3>\n", "Head it `order`"),
        ("order\n1,234\n", "more cells than the heading"),
        ("\n \n", "holds no order ids"),
        ("PK\x03\x04\0\0", "not a text file"),
    ] {
        env.write_file("list.csv", fill_order_ids(list));
        env.run_command("rollback 7 --orders-from list.csv --yes")
            .assert_exit_code(2)
            .assert_output_contains(expected_text);
        assert_eq!(env.read_state(), initial_stores);
    }
    env.write_file("list.csv", fill_order_ids("610000000000000000\n<1>\n"));
    env.run_command("rollback 7 --orders-from list.csv --dry-run")
        .assert_exit_code(0)
        .assert_output_contains("Release 2 orders");
}

/// Returns a shop whose orders have the ids 1, 2, 8 and 9, for buyers 11 to 14.
fn create_shop_with_short_ids() -> TestEnvironment {
    let env = TestEnvironment::create_tutorial_sale(
        Engine::Sqlite,
        5,
        &build_state(1, &[11, 12, 13, 14], 1, &[11, 12, 13, 14]),
    );
    env.sql.execute("UPDATE voucher_order SET id = CASE WHEN user_id < 13 THEN user_id - 10 ELSE user_id - 5 END");
    env
}

const NUMBERED_LIST: &str = "ID,订单号\r\n1,8\r\n2,9\r\n";

#[test]
fn gbk_list_requires_encoding_flag() {
    let env = create_shop_with_short_ids();
    let initial_stores = env.read_state();
    env.write_file("list.csv", encoding_rs::GBK.encode(NUMBERED_LIST).0);
    env.run_command("rollback 7 --orders-from list.csv --yes")
        .assert_exit_code(2)
        .assert_output_contains("line 1: the bytes are not valid UTF-8")
        .assert_output_contains("--encoding gbk");
    env.run_command("rollback 7 --order 1 --encoding gbk --yes").assert_exit_code(2);
    assert_eq!(env.read_state(), initial_stores);
    env.run_command("rollback 7 --orders-from list.csv --encoding gbk --yes").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));
}

#[test]
fn console_reads_gbk_list() {
    let env = create_shop_with_short_ids();
    env.write_file("list.csv", encoding_rs::GBK.encode(NUMBERED_LIST).0);
    let mut terminal = Terminal::start(&env.build_command(""), 100, 30);
    terminal
        .wait_for_text("Enter watch")
        .press_keys(":release from file\r")
        .wait_for_text("encoding (optional")
        .press_keys("list.csv\tgkb\r");
    terminal
        .wait_for_text("not an encoding")
        .press_keys("\x15gbk\r")
        .confirm_write("Release 2 orders (2 units): 8, 9", "done");
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));
}

#[test]
fn generic_id_column_is_rejected_beside_another_candidate() {
    let env = create_shop_with_short_ids();
    let initial_stores = env.read_state();
    let gbk_that_is_valid_utf8 = encoding_rs::GBK.encode("ID,原始\n1,8\n2,9\n").0;
    assert!(str::from_utf8(&gbk_that_is_valid_utf8).is_ok());
    for (content, flags) in [
        (&*gbk_that_is_valid_utf8, ""),
        (&*encoding_rs::GBK.encode(NUMBERED_LIST).0, "--encoding windows-1252"),
        ("ID,订单编号\n1,8\n2,9\n".as_bytes(), "--encoding gbk"),
        (b"ID,Order Ref\n1,8\n2,9\n".as_slice(), ""),
        (b"id,order_id,order_no\n1,8,8\n2,9,9\n".as_slice(), ""),
        (b"ID,\n1,8\n2,9\n".as_slice(), ""),
    ] {
        env.write_file("list.csv", content);
        env.run_command(&format!("rollback 7 --orders-from list.csv --yes {flags}"))
            .assert_exit_code(2)
            .assert_output_contains("or in column 2");
        assert_eq!(env.read_state(), initial_stores);
    }
    env.write_file("list.csv", "id,user_id,voucher_id,status,create_time,handler\n8,13,7,2,2027-01-01,Ann\n");
    env.run_command("rollback 7 --orders-from list.csv --dry-run")
        .assert_exit_code(0)
        .assert_output_contains("(1 unit): 8");
}
