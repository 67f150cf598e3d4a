//! Simplified Chinese. The compiler checks that each message has both languages; these tests check their content.

use flashops::domain::{AlertKind, FindingKind};
use flashops::i18n::{Language, translate_identifier};
use strum::VariantNames;

use crate::support::CommandOutput;
use crate::support::pty::Terminal;
use crate::support::tutorial::{build_state, create_sqlite_sale};

fn has_chinese(text: &str) -> bool {
    text.contains(|character| ('\u{3000}'..='\u{ff60}').contains(&character))
}

#[test]
fn every_message_has_both_languages() {
    /// Messages that contain only names and punctuation.
    const UNTRANSLATED_MESSAGES: [&str; 8] =
        ["runbook", "cpu", "before_after", "place", "redis", "part", "labelled", "outcome_in"];
    let mut message_count = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/i18n")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap().replace("\\\"", "'");
        let block = source
            .split_once("\nmessages! {\n")
            .and_then(|(_, rest)| rest.split_once("\n}\n"))
            .map_or("", |(block, _)| block);
        for message in format!("{block}\n").split("\";\n").filter(|message| !message.trim().is_empty()) {
            let [head, english, _, chinese] = message.split('"').collect::<Vec<_>>()[..] else { panic!("{message}") };
            let name = head.trim().split('(').next().unwrap();
            assert!(
                !english.is_empty()
                    && (UNTRANSLATED_MESSAGES.contains(&name) || has_chinese(chinese) && english != chinese),
                "{name}"
            );
            message_count += 1;
        }
    }
    assert!(message_count > 700, "{message_count}");
    Language::Chinese.set_for_current_thread();
    assert!(
        [FindingKind::VARIANTS, AlertKind::VARIANTS]
            .concat()
            .into_iter()
            .map(translate_identifier)
            .all(|name| has_chinese(&name))
    );
}

#[test]
fn flag_or_locale_selects_language_without_changing_json_names() {
    let env = create_sqlite_sale(5, &build_state(3, &[1, 2], 4, &[1]));
    let run_in_chinese_locale = |arguments| {
        CommandOutput::from_output(
            arguments,
            env.build_command(arguments)
                .env("LC_ALL", "")
                .env("LC_MESSAGES", "")
                .env("LANG", "zh_CN.UTF-8")
                .output()
                .unwrap(),
        )
    };
    run_in_chinese_locale("reconcile 7 --report report.md")
        .assert_exit_code(3)
        .assert_output_contains("活动 7：有差异")
        .assert_output_contains("抢购记录滞留");
    assert!(std::fs::read_to_string(env.resolve_path("report.md")).unwrap().starts_with("# 对账报告"));
    run_in_chinese_locale("reconcile 7 --lang en").assert_output_contains("Campaign 7: findings");
    assert_eq!(
        env.run_command("reconcile 7 --lang zh --json --out plan.json").parse_findings(),
        ["stranded_claim 1 2"]
    );

    let mut prompt = Terminal::start(&env.build_command("campaign pause 7 --lang zh"), 80, 24);
    assert_eq!(prompt.wait_for_text("是否继续").press_keys("是\r").wait_for_text("已暂停").wait_for_exit_code(), 0);
    let mut console = Terminal::start(&env.build_command("--lang zh"), 80, 24);
    console
        .wait_for_text("[1 活动]")
        .wait_for_text("Enter 查看")
        .press_keys("r")
        .wait_for_text("抢购记录滞留")
        .press_keys("a")
        .wait_for_text("[▸ 取消 ◂]")
        .press_keys("\t\r")
        .wait_for_text("活动 7：平账");
}
