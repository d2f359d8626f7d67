//! What goes to stderr: progress on a terminal, summaries, and counts of whatever was left out.

use std::fmt::Display;
use std::io::Write;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use silverpack::series::Tally;
use silverpack_formats::input::Input;
use silverpack_formats::printable_lines;

/// Prints a line, which may quote anyone's data. A closed stderr is no reason to stop.
pub fn note(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable_lines(&message.to_string()));
}

/// A bar for about `samples` samples. It shows on a terminal only, and disappears when dropped.
pub fn progress(samples: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} samples, {eta} left");
    ProgressBar::new(samples).with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
}

/// Says what was made of each table, and which files were passed over.
pub fn input(input: &Input) {
    const MOST_FILES: usize = 10;
    input.layouts().iter().for_each(note);
    input
        .skipped()
        .iter()
        .take(MOST_FILES)
        .for_each(|path| note(format_args!("{}: not read; name it to read it", path.display())));
}

/// Prints what has been left out since the last call.
pub fn omissions(tally: &Tally) {
    for (omission, count) in tally.take() {
        note(format_args!("{} {}", HumanCount(count), omission.0));
    }
}
