//! Timing and tables.

use std::time::{Duration, Instant};

/// The best time of `run`, in seconds, over at least three runs. `prepare` is not timed.
pub fn best_with<Input, Output>(mut prepare: impl FnMut() -> Input, mut run: impl FnMut(Input) -> Output) -> f64 {
    let (began, mut runs, mut best) = (Instant::now(), 0, Duration::MAX);
    while runs < 3 || began.elapsed() < Duration::from_millis(250) {
        let input = prepare();
        let start = Instant::now();
        let output = std::hint::black_box(run(input));
        best = best.min(start.elapsed());
        drop(output);
        runs += 1;
    }
    best.as_secs_f64()
}

pub fn best<Output>(mut run: impl FnMut() -> Output) -> f64 {
    best_with(|| (), |()| run())
}

/// Runs `work` on a pool of this many threads.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can start").install(work)
}

/// Rows of numbers, printed as Markdown.
pub struct Table {
    title: String,
    /// Each column's heading and decimal places.
    columns: Vec<(String, usize)>,
    rows: Vec<(String, Vec<f64>)>,
}

impl Table {
    pub fn new(title: &str, columns: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Self {
        let columns = columns.into_iter().map(|(heading, places)| (heading.into(), places)).collect();
        Self { title: title.into(), columns, rows: Vec::new() }
    }

    pub fn row(&mut self, name: &str, values: impl IntoIterator<Item = f64>) {
        self.rows.push((name.into(), values.into_iter().collect()));
    }

    /// Adds the geometric mean of the rows so far.
    pub fn mean(&mut self) {
        let log_sum = |column: usize| self.rows.iter().map(|(_, values)| values[column].ln()).sum::<f64>();
        let means: Vec<_> =
            (0..self.columns.len()).map(|column| (log_sum(column) / self.rows.len() as f64).exp()).collect();
        self.row("geometric mean", means);
    }

    pub fn print(&self) {
        let headings: String = self.columns.iter().map(|(heading, _)| format!(" {heading} |")).collect();
        println!("| {} |{headings}\n| --- |{}", self.title, " ---: |".repeat(self.columns.len()));
        for (name, values) in &self.rows {
            let cells: String =
                values.iter().zip(&self.columns).map(|(value, (_, places))| format!(" {value:.places$} |")).collect();
            println!("| {name} |{cells}");
        }
        println!();
    }
}
