//! What a chart calls its series: the labels that all share are the title, and the rest are the legend.

use silverpack::Labels;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Chart;
use crate::output::text::printable;

impl Chart {
    fn name(&self, labels: &Labels, is_shared: bool) -> String {
        let all_have = |name: &[u8], value: &[u8]| self.lines.iter().all(|(it, _)| *it.as_ref().get(name) == *value);
        let part = Labels::new(labels.as_ref().iter().filter(|(name, value)| all_have(name, value) == is_shared));
        printable(&part.as_ref().unwrap_or(labels).to_string())
    }

    pub(super) fn title(&self) -> String {
        let shared = self.lines.first().map(|(labels, _)| self.name(labels, true));
        shared.filter(|shared| shared != "{}").unwrap_or_else(|| format!("{} series", self.lines.len()))
    }

    /// A name for each line, or none if there is only one.
    pub(super) fn legend(&self) -> Vec<String> {
        self.lines.iter().filter(|_| self.lines.len() > 1).map(|(labels, _)| self.name(labels, false)).collect()
    }
}

/// Breaks text into at most three lines of `width` cells, after commas where it can.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    const MAX_LINES: usize = 3;
    let (mut lines, mut used) = (vec![String::new()], 0);
    for piece in text.split_inclusive(',') {
        let mut needed = Some(piece.width()).filter(|&whole| whole <= width);
        for c in piece.chars() {
            let cells = c.width().unwrap_or(0);
            if used + needed.take().unwrap_or(cells) > width {
                if lines.len() == MAX_LINES {
                    lines[MAX_LINES - 1].pop();
                    lines[MAX_LINES - 1].push('…');
                    return lines;
                }
                lines.push(String::new());
                used = 0;
            }
            lines.last_mut().into_iter().for_each(|line| line.push(c));
            used += cells;
        }
    }
    lines
}
