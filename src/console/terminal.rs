//! Switches the terminal to raw mode and the alternate screen, and restores it on exit or panic.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;

use crossterm::cursor::Show;
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, KeyEventKind};
use crossterm::execute;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc::UnboundedSender;

use crate::error::{Error, Result};
use crate::i18n;
use crate::ui::Event;

const OUTPUT_BUFFER_BYTES: usize = 64 * 1024;

/// Exclusive use of the terminal. Dropping it restores the terminal.
pub struct TerminalSession {
    /// Never dropped: if the terminal is gone, `Terminal::drop` prints to standard error, which panics.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

/// Returns a usage error unless standard input and standard output are both terminals.
pub fn require_terminal() -> Result<()> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        Ok(())
    } else {
        Err(Error::invalid_input(i18n::op::needs_terminal()))
    }
}

fn map_terminal_error(cause: io::Error) -> Error {
    Error::failed(i18n::screen::terminal_lost(cause))
}

/// Leaves raw mode and the alternate screen. Errors are ignored, because they usually mean that the terminal is gone.
fn restore_terminal() {
    _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
    _ = disable_raw_mode();
}

/// Makes a panic in any thread restore the terminal and exit the process. Otherwise the event loop would keep drawing
/// on the restored terminal.
fn install_panic_hook() {
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic_info| {
        restore_terminal();
        previous_hook(panic_info);
        std::process::exit(1);
    }));
}

/// Sends terminal input to `events` until reading fails or the receiver is dropped.
fn forward_input(events: &UnboundedSender<Event>) {
    loop {
        let event = match event::read() {
            Ok(event::Event::Key(key)) if key.kind != KeyEventKind::Release => Event::Key(key),
            Ok(event::Event::Paste(text)) => Event::Paste(text),
            Ok(event::Event::Resize(..)) => Event::Resize,
            Ok(_) => continue,
            Err(_) => {
                // Sending fails only if the event loop has already exited.
                _ = events.send(Event::InputClosed);
                return;
            }
        };
        if events.send(event).is_err() {
            return;
        }
    }
}

impl TerminalSession {
    /// Enters raw mode and the alternate screen, and starts a thread that sends terminal input to `events`.
    pub fn open(events: UnboundedSender<Event>) -> Result<Self> {
        require_terminal()?;
        install_panic_hook();
        let backend = CrosstermBackend::new(BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout()));
        let session = Self { terminal: ManuallyDrop::new(Terminal::new(backend).map_err(map_terminal_error)?) };
        enable_raw_mode().map_err(map_terminal_error)?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste).map_err(map_terminal_error)?;
        // Never joined: crossterm's reader busy-loops after the terminal is closed.
        std::thread::spawn(move || forward_input(&events));
        Ok(session)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame<'_>)) -> Result<()> {
        self.terminal.draw(render).map(drop).map_err(map_terminal_error)
    }

    /// Makes the next frame repaint every cell. Avoids `Terminal::clear`, which queries the cursor position.
    pub fn force_full_redraw(&mut self) {
        // If the terminal is gone, the next `draw` returns the error.
        _ = execute!(io::stdout(), Clear(ClearType::All));
        self.terminal.swap_buffers();
    }
}

impl Drop for TerminalSession {
    fn drop(&mut self) {
        restore_terminal();
    }
}
