//! A progress bar on the terminal, for work that takes over a second.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::ProgressBar;

use crate::study::Progress;

const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

pub fn shown_during<T>(progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        let (working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let (bar, mut wait) = (ProgressBar::no_length(), PATIENCE);
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let (position, length) = progress.counts();
                bar.set_length(length);
                bar.set_position(position);
                wait = REFRESH;
            }
            bar.finish_and_clear();
        });
        let result = work();
        drop(working);
        result
    })
}
