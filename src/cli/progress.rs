//! Shows progress on standard error, and cancels the operation on a shutdown signal.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, interval_at};

use super::ExitCode;
use super::output::print_to_stderr;
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::runtime::signals::ShutdownSignals;

/// Delay before the spinner appears, so that short operations show none.
const SPINNER_DELAY: Duration = Duration::from_millis(300);
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
/// Interval between progress lines if standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(2);

/// Runs `operation` and displays its [`Progress`]. The first signal cancels it after its current step;
/// a second signal exits the process immediately.
pub async fn run_with_progress<T>(operation: impl AsyncFnOnce(&Progress) -> T) -> T {
    let progress = Progress::default();
    let mut signals = ShutdownSignals::listen();
    let mut is_cancelling = false;
    let style = ProgressStyle::with_template("{spinner} {wide_msg}").unwrap_or(ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style);
    let is_terminal = std::io::stderr().is_terminal();
    let mut ticks = if is_terminal {
        interval_at(Instant::now() + SPINNER_DELAY, SPINNER_INTERVAL)
    } else {
        interval_at(Instant::now() + LOG_INTERVAL, LOG_INTERVAL)
    };
    let mut operation = std::pin::pin!(operation(&progress));
    loop {
        tokio::select! {
            result = &mut operation => {
                spinner.finish_and_clear();
                return result;
            }
            () = signals.wait_for_signal() => {
                if is_cancelling {
                    spinner.finish_and_clear();
                    std::process::exit(ExitCode::Failed as i32);
                }
                is_cancelling = true;
                progress.cancel();
            }
            _ = ticks.tick() => {
                let line = if is_cancelling { i18n::op::stopping() } else { progress.current_stage().to_string() };
                if is_terminal { spinner.set_message(line) } else { print_to_stderr(&line) }
            }
        }
    }
}
