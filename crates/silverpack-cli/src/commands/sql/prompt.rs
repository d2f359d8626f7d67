//! The interactive prompt.

use std::path::PathBuf;
use std::time::Instant;

use indicatif::HumanCount;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use silverpack::series::Tally;
use silverpack_datafusion::{Script, Session};

use crate::failure::Result;
use crate::output::Output;
use crate::report;

const HISTORY_FILE: &str = ".silverpack_history";
const HISTORY_ENTRIES: usize = 1000;
const HELP: &str = "\
End each statement with a semicolon. Ctrl-C stops a query, and Ctrl-D leaves.
Tables: samples, series (DESCRIBE samples; lists the columns)
        rate('selector', '5m', '1m'), increase('selector', '1h', '1h'), resample('selector', '1m')";

pub fn run(session: &Session, output: &Output, tally: &Tally) -> Result<()> {
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_ENTRIES)?.build())?;
    let mut history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    if history.as_ref().is_some_and(|path| path.exists()) {
        use_history(&mut history, |path| editor.load_history(path));
    }
    report::note(HELP);
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "silverpack> " } else { "        ... " }) {
            Ok(line) if text.is_empty() && is_command(&line, &["exit", "quit", "\\q", ".exit", ".quit"]) => {
                return Ok(());
            }
            Ok(line) if text.is_empty() && is_command(&line, &["help", "\\?", ".help"]) => report::note(HELP),
            Ok(line) => text = text + &line + "\n",
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        let script = Script::new(&text);
        if !script.is_complete {
            continue;
        }
        if editor.add_history_entry(text.trim())? {
            use_history(&mut history, |path| editor.append_history(path));
        }
        let run = |statement| answer(session, statement, output).inspect(|()| report::omissions(tally));
        if let Err(failure) = script.statements.iter().copied().try_for_each(run) {
            failure.report();
            // A query that failed has no result to have left anything out of.
            tally.take();
        }
        text.clear();
    }
}

fn is_command(line: &str, names: &[&str]) -> bool {
    names.iter().any(|name| line.trim().trim_end_matches(';').eq_ignore_ascii_case(name))
}

/// A history file that cannot be used is mentioned once, and then left alone.
fn use_history(history: &mut Option<PathBuf>, action: impl FnOnce(&PathBuf) -> rustyline::Result<()>) {
    if let Some(path) = history
        && let Err(error) = action(path)
    {
        report::note(format_args!("{}: {error}; the history will not be kept", path.display()));
        *history = None;
    }
}

fn answer(session: &Session, statement: &str, output: &Output) -> Result<()> {
    let start = Instant::now();
    let query = super::plan(session, statement)?;
    if query.schema().fields().is_empty() {
        return super::count_rows(&query).map(drop);
    }
    let rows = super::write(query.run()?.cancel_on(tokio::signal::ctrl_c()), output)?;
    report::note(format_args!(
        "{} {} in {:.1?}",
        HumanCount(rows),
        if rows == 1 { "row" } else { "rows" },
        start.elapsed()
    ));
    Ok(())
}
