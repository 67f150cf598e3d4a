//! Selects the language of messages, for the process or for one thread.

use std::cell::Cell;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    #[value(name = "en")]
    English,
    #[value(name = "zh")]
    Chinese,
}

static PROCESS_LANGUAGE: OnceLock<Language> = OnceLock::new();

thread_local! {
    static THREAD_LANGUAGE: Cell<Option<Language>> = const { Cell::new(None) };
}

impl Language {
    /// Returns the language of the first of `LC_ALL`, `LC_MESSAGES` and `LANG` that is set, not empty and Unicode.
    pub fn from_locale() -> Self {
        let mut locales = ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter().filter_map(|name| std::env::var(name).ok());
        if locales.find(|locale| !locale.is_empty()).is_some_and(|locale| locale.starts_with("zh")) {
            Self::Chinese
        } else {
            Self::English
        }
    }

    /// Sets the language of the process, unless it is already set, and clears this thread's override.
    pub fn set_for_process(self) {
        THREAD_LANGUAGE.set(None);
        PROCESS_LANGUAGE.get_or_init(|| self);
    }

    /// Overrides the language of the process on the current thread.
    pub fn set_for_current_thread(self) {
        THREAD_LANGUAGE.set(Some(self));
    }

    /// Returns this thread's language, or else the process's language, or else English.
    pub fn current() -> Self {
        THREAD_LANGUAGE.get().or(PROCESS_LANGUAGE.get().copied()).unwrap_or(Self::English)
    }
}
