//! The real binary on a real pseudo-terminal, and the screen that it draws there.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use super::{TEST_TIMEOUT, wait_until};

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    input_writer: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    pub parser: Arc<Mutex<vt100::Parser>>,
}

fn build_pty_size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

impl Terminal {
    pub fn start(command: &Command, columns: u16, rows: u16) -> Self {
        let pair = native_pty_system().openpty(build_pty_size(columns, rows)).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_remove("NO_COLOR");
        command.get_current_dir().into_iter().for_each(|directory| builder.cwd(directory));
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => builder.env(name, value),
                None => builder.env_remove(name),
            }
        }
        let child = pair.slave.spawn_command(builder).unwrap();
        let parser = Arc::new(Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0)));
        let mut output = pair.master.try_clone_reader().unwrap();
        let shared = parser.clone();
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..length]);
            }
        });
        Self { input_writer: pair.master.take_writer().unwrap(), master: pair.master, child, parser }
    }

    pub fn read_screen(&self) -> String {
        let parser = self.parser.lock().unwrap();
        parser.screen().rows(0, parser.screen().size().1.get()).collect::<Vec<_>>().join("\n")
    }

    pub fn press_keys(&mut self, keys: &str) -> &mut Self {
        self.input_writer.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn wait_for_screen(&mut self, description: &str, predicate: impl Fn(&str) -> bool) -> &mut Self {
        let started_at = Instant::now();
        while !predicate(&self.read_screen()) {
            assert!(
                started_at.elapsed() < TEST_TIMEOUT,
                "waited for {description}, and the screen shows:\n{}",
                self.read_screen()
            );
            std::thread::sleep(Duration::from_micros(if started_at.elapsed().as_millis() < 100 {
                200
            } else {
                10_000
            }));
        }
        self
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, expected_text: &str) -> &mut Self {
        self.wait_for_screen(&format!("{expected_text:?}"), |screen| screen.contains(expected_text))
    }

    #[track_caller]
    pub fn wait_for_text_removed(&mut self, text: &str) -> &mut Self {
        self.wait_for_screen(&format!("{text:?} to go"), |screen| !screen.contains(text))
    }

    /// Confirms the dialog that shows `preview`, and closes the dialog that shows `result`.
    #[track_caller]
    pub fn confirm_write(&mut self, preview: &str, result: &str) -> &mut Self {
        self.wait_for_text(preview)
            .wait_for_text("[▸ Cancel ◂]")
            .press_keys("\t\r")
            .wait_for_text("Enter closes")
            .wait_for_text(result)
            .close_dialog()
    }

    /// Closes a message dialog, and waits for the refresh that follows it.
    #[track_caller]
    pub fn close_dialog(&mut self) -> &mut Self {
        self.wait_for_text("Enter closes")
            .press_keys("\r")
            .wait_for_text_removed("Enter closes")
            .wait_for_text_removed("Esc cancels")
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.lock().unwrap().screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.master.resize(build_pty_size(columns, rows)).unwrap();
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn send_signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
        self
    }

    pub fn wait_for_exit_code(&mut self) -> u32 {
        wait_until("the program ends", || self.child.try_wait().unwrap()).exit_code()
    }

    /// Waits for the main screen and the cursor to be back, and checks that typed keys echo again.
    pub fn assert_restored(&mut self) {
        wait_until("the terminal is restored", || {
            let parser = self.parser.lock().unwrap();
            let screen = parser.screen();
            (!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste()).then_some(())
        });
        let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        assert!(modes.contains("ICANON") && modes.contains("ECHO "), "{modes}");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
