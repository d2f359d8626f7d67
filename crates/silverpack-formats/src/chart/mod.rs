//! Line charts of a scan, for a terminal or as SVG.
//!
//! ```
//! use silverpack::{Dataset, Plan};
//! use silverpack_formats::chart::Chart;
//!
//! # let blocks = "../../examples/blocks";
//! let mut plan = Plan::new(Dataset::open([blocks])?);
//! plan.selectors.push("node_load1".parse()?);
//! let chart = Chart::read(&plan, 960, 10, |_| ())?.expect("the series has numbers");
//! assert!(chart.to_svg(960, 400).contains("node_load1"));
//! # Ok::<(), silverpack::Error>(())
//! ```

mod axes;
mod names;
mod survey;
mod svg;
mod terminal;
mod thin;

use std::sync::Arc;

use silverpack::scan::{Needs, SeriesBatch};
use silverpack::series::Span;
use silverpack::{Labels, Plan, Result, TimeUnit};

use self::survey::Survey;
use self::thin::{Point, Thinner};

/// Some series, thinned to what a picture can show.
#[derive(Debug, Clone)]
pub struct Chart {
    /// In label order, each with its unbroken stretches.
    lines: Vec<(Labels, Vec<Vec<Point>>)>,
    selected: u64,
    span: Span,
    unit: TimeUnit,
}

impl Chart {
    /// Reads the `limit` series of `plan` that go furthest from zero, or returns `None` if none has a finite number.
    ///
    /// Time is cut into `columns`, and each keeps its first, lowest, highest and last sample, so no peak is lost and
    /// memory does not grow with the data. `progress` gets each further count of samples surveyed.
    pub fn read(plan: &Plan, columns: usize, limit: usize, progress: impl FnMut(u64)) -> Result<Option<Self>> {
        let mut plan = plan.clone();
        plan.keeps_stale = true;
        let Survey { chosen, selected, span } = Survey::of(&plan, limit, progress)?;
        if chosen.is_empty() {
            return Ok(None);
        }
        let chosen = Arc::new(chosen);
        let position = {
            let chosen = chosen.clone();
            move |labels: Labels<&[u8]>| chosen.binary_search_by(|known| known.as_ref().cmp(&labels)).ok()
        };
        let find = position.clone();
        plan.filter = Some(Arc::new(move |series: &SeriesBatch| {
            Ok(series.labels()?.iter().map(|it| find(it).is_some()).collect())
        }));
        // The survey has counted whatever is left out.
        let unit = plan.dataset.unit();
        let options = silverpack::OpenOptions { merge: true, ..Default::default() };
        plan.dataset = silverpack::Dataset::from_sources(plan.dataset.sources().cloned().collect(), &options)?;

        let mut thinners = vec![Thinner::new(span, columns); chosen.len()];
        for decoded in plan.map_tasks(|task| task.decode(Needs::ALL)) {
            for (labels, _, run) in decoded?.runs() {
                position(labels).into_iter().for_each(|line| thinners[line].add(run));
            }
        }
        let lines = chosen.iter().cloned().zip(thinners.into_iter().map(Thinner::finish)).collect();
        Ok(Some(Self { lines, selected, span, unit }))
    }

    /// How many selected series are not drawn, because of the limit.
    pub fn left_out(&self) -> u64 {
        self.selected - self.lines.len() as u64
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.lines.iter().flat_map(|(_, stretches)| stretches.iter().flatten().map(|point| point.value))
    }

    /// The time range, and what is not drawn.
    fn caption(&self) -> String {
        let range = axes::describe(self.span, self.unit);
        match self.left_out() {
            0 => range,
            _ => format!("{range}; the {} largest of {} series", self.lines.len(), self.selected),
        }
    }
}
