//! What goes to stderr: progress on a terminal, summaries, and counts of whatever was left out.

use std::fmt::Display;
use std::io::Write;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use silverpack::series::Tally;

/// Prints a line. A closed stderr is no reason to stop.
pub fn note(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// A bar for about `samples` samples. It shows on a terminal only, and disappears when dropped.
pub fn progress(samples: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} samples, {eta} left");
    ProgressBar::new(samples).with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
}

pub fn omissions(tally: &Tally) {
    for (omission, count) in tally.counts() {
        note(format_args!("{} {}", HumanCount(count), omission.0));
    }
}
