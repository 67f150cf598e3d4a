//! Preconditions, assumptions and part of a plan, from the console.

use super::queues::create_rocketmq_shop;
use crate::support::pty::Terminal;
use crate::support::tutorial::{UNPAID, build_state, create_sqlite_sale};

/// The expected screen text in one language.
struct Labels {
    language: &'static str,
    campaign_phase: &'static str,
    cancel_button: &'static str,
    close_hint: &'static str,
    stranded: &'static str,
    unreadable: &'static str,
    unknown_name: &'static str,
    refusal: &'static str,
    left_out: &'static str,
    affected_ids: &'static str,
}

const LANGUAGES: [Labels; 2] = [
    Labels {
        language: "en",
        campaign_phase: "open",
        cancel_button: "[▸ Cancel ◂]",
        close_hint: "Enter closes",
        stranded: "[x] Drop",
        unreadable: "queues_complete unreadable",
        unknown_name: "is not a precondition",
        refusal: "cannot be read",
        left_out: "Left out of the plan: 1 repair",
        affected_ids: "Ids recorded: 1",
    },
    Labels {
        language: "zh",
        campaign_phase: "进行中",
        cancel_button: "[▸ 取消 ◂]",
        close_hint: "Enter 关闭",
        stranded: "[x] 清除",
        unreadable: "queues_complete 无法读取",
        unknown_name: "不是前置条件",
        refusal: "已拒绝此次写入",
        left_out: "已从计划中排除",
        affected_ids: "已记录 1 个 ID",
    },
];

#[test]
fn typed_name_assumes_unreadable_precondition() {
    for labels in LANGUAGES {
        let (env, _exporter) = create_rocketmq_shop();
        let mut terminal = Terminal::start(&env.build_command(&format!("--lang {}", labels.language)), 140, 40);
        terminal.wait_for_text(labels.campaign_phase).press_keys("r").wait_for_text(labels.stranded);
        terminal
            .press_keys("a")
            .wait_for_text(labels.unreadable)
            .press_keys("\t\r")
            .wait_for_text(labels.refusal)
            .wait_for_text(labels.close_hint);
        assert_eq!(env.read_state().0, Some(3));

        terminal.press_keys("\r").wait_for_text_removed(labels.close_hint).wait_for_text(labels.stranded);
        terminal
            .press_keys("a")
            .wait_for_text(labels.cancel_button)
            .press_keys("queues\t\r")
            .wait_for_text(labels.unknown_name);
        terminal.press_keys("_complete\r").wait_for_text(labels.close_hint);
        assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
        terminal
            .press_keys("\r")
            .wait_for_text_removed(labels.close_hint)
            .press_keys("8")
            .wait_for_text(labels.affected_ids);
    }
}

#[test]
fn space_deselects_repair() {
    for labels in LANGUAGES {
        let env = create_sqlite_sale(5, &build_state(2, &[11, 12, 13], 3, &[11, 12]));
        env.set_order_status(1, UNPAID);
        let mut terminal = Terminal::start(&env.build_command(&format!("--lang {}", labels.language)), 140, 40);
        terminal.wait_for_text(labels.campaign_phase).press_keys("r").wait_for_text(labels.stranded);
        terminal.press_keys(" ").wait_for_text_removed(labels.stranded).wait_for_text("[ ] ");
        terminal.press_keys("a").wait_for_text(labels.left_out).press_keys("\t\r").wait_for_text(labels.close_hint);
        assert_eq!(env.read_state(), build_state(3, &[12, 13], 4, &[12]), "only the expired order is released");
    }
}

#[test]
fn long_check_detail_fits_a_small_terminal() {
    let env = create_sqlite_sale(5, &build_state(12, &[11, 12, 13], 12, &[11, 12, 13]));
    let mut terminal = Terminal::start(&env.build_command("--lang en"), 80, 24);
    // The detail ends with the command that confirms the total.
    terminal.wait_for_text("open").press_keys("3d").wait_for_text("The total is 5").wait_for_text("5`.");
}
