//! Messages in English and Chinese, number and time formatting, and escaping of untrusted text.

/// Declares one function per message, with an English and a Chinese format string. A message that lacks a language,
/// or whose format string omits an argument, does not compile. Each function escapes the control characters in its
/// arguments, so callers do not have to.
macro_rules! messages {
    ($($name:ident($($argument:ident),*) $english:literal $chinese:literal;)*) => {$(
        pub fn $name($($argument: impl std::fmt::Display),*) -> String {
            $(let $argument = $crate::i18n::escape_control_characters(&$argument.to_string()).into_owned();)*
            match $crate::i18n::Language::current() {
                $crate::i18n::Language::English => std::fmt::format(format_args!($english $(, $argument = $argument)*)),
                $crate::i18n::Language::Chinese => std::fmt::format(format_args!($chinese $(, $argument = $argument)*)),
            }
        }
    )*};
}

pub mod alert;
pub mod check;
pub mod config;
pub mod drill;
pub mod file;
pub mod finding;
mod format;
mod identifiers;
pub mod label;
mod language;
pub mod native;
pub mod op;
pub mod precondition;
pub mod queue;
pub mod screen;
pub mod store;

pub use format::*;
pub use identifiers::translate_identifier;
pub use language::Language;

messages! {
    cancelled() "Cancelled." "已取消。";
    cannot_read(path, cause) "Cannot read {path}: {cause}. Check the path and its permissions."
        "无法读取 {path}：{cause}。请检查路径和权限。";
    cannot_write(path, cause) "Cannot write {path}: {cause}. Check that the directory exists and is writable."
        "无法写入 {path}：{cause}。请确认目录存在且可写。";
    too_large(path, megabytes) "{path} is larger than the limit of {megabytes} MB. Check that it is the right file, or split it."
        "{path} 超过了 {megabytes} MB 的上限。请确认文件无误，或将其拆分。";
    internal(cause) "Internal error in flashops: {cause}. Please report it."
        "flashops 内部出错：{cause}。请向我们报告。";
    and_more(shown, count) "{shown} and {count} more" "{shown} 及另外 {count} 个";
    labelled(label, value) "{label}: {value}" "{label}：{value}";
    so_far(stage, done, total) "{stage}: {done} of {total}" "{stage}：{done}/{total}";
}
