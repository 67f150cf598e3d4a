//! Commands, arguments, flags, value names, possible values and environment variables.

use super::create_empty_environment;
use crate::support::TestEnvironment;

/// Appends the grammar of `command` and of its subcommands to `lines`, without the descriptions.
/// Flags in `global_flags` are left out, because every command repeats them.
fn describe_command(env: &TestEnvironment, command: &str, global_flags: &[String], lines: &mut Vec<String>) {
    // With enough columns, clap prints each argument on one line.
    let output = env.build_command(&format!("{command} -h")).env("COLUMNS", "10000").output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    let mut subcommands = Vec::new();
    let mut arguments = Vec::new();
    let mut section = "";
    for line in help.lines() {
        let Some(entry) = line.strip_prefix("  ").map(str::trim_start) else {
            section = line;
            lines.extend(line.strip_prefix("Usage: ").map(String::from));
            continue;
        };
        let (syntax, description) = entry.split_once("  ").unwrap_or((entry, ""));
        if section == "Commands:" {
            subcommands.push(syntax);
            continue;
        }
        let annotations = description.split('[').filter_map(|text| Some(text.split_once(']')?.0));
        let names = annotations.filter(|text| text.starts_with("env:") || text.starts_with("possible values:"));
        arguments.push(format!("  {syntax}{}", names.map(|text| format!(" [{text}]")).collect::<String>()));
    }
    arguments.sort();
    lines.extend(arguments.iter().filter(|argument| !global_flags.contains(argument)).cloned());
    let global_flags = if command.is_empty() { &arguments } else { global_flags };
    subcommands.sort();
    for subcommand in subcommands.into_iter().filter(|name| *name != "help") {
        describe_command(env, &format!("{command} {subcommand}"), global_flags, lines);
    }
}

#[test]
fn command_tree_is_unchanged() {
    let mut lines = Vec::new();
    describe_command(&create_empty_environment(), "", &[], &mut lines);
    insta::assert_snapshot!(lines.join("\n"));
}
