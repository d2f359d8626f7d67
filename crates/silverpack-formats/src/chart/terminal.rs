//! A chart as text. Each cell is a Braille character of two by four dots.

use super::Chart;
use super::axes::{TimeAxis, ValueAxis};
use super::names::wrap;
use super::thin::Point;

/// From the 256-colour palette, and legible on both dark and light backgrounds.
const COLORS: [u8; 10] = [33, 208, 34, 160, 135, 130, 205, 244, 142, 37];
/// These stand in for dots where colour cannot tell lines apart.
const MARKS: &[u8] = b"*+ox#@%=&~abcdefghijklmnpqrstuvwyz";
/// The bit of each dot, by row and column.
const DOTS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

struct Canvas {
    width: usize,
    /// Each cell's dots, and the last line drawn through it.
    cells: Vec<(u8, usize)>,
}

impl Canvas {
    fn join(&mut self, line: usize, from: [f64; 2], to: [f64; 2]) {
        let steps = (to[0] - from[0]).abs().max((to[1] - from[1]).abs()).ceil().max(1.0);
        for step in 0..=steps as usize {
            let [x, y] =
                [0, 1].map(|axis| (from[axis] + (to[axis] - from[axis]) * step as f64 / steps).round() as usize);
            if let Some(cell) = self.cells.get_mut(y / 4 * self.width + x / 2) {
                *cell = (cell.0 | DOTS[y % 4][x % 2], line);
            }
        }
    }
}

impl Chart {
    /// Lines of at most `width` cells, of which `height` are the plot. `colored` allows ANSI colours.
    pub fn to_text(&self, width: usize, height: usize, colored: bool) -> String {
        let (width, height) = (width.max(40), height.max(4));
        let values = ValueAxis::new(self.values(), height / 3);
        let margin = values.ticks.iter().map(|tick| tick.label.len()).max().unwrap_or(0);
        let length = width.saturating_sub(margin + 2).max(2);
        let times = TimeAxis::new(self.span, self.unit, length / 14);
        let x = |position: f64| position * (2 * length - 1) as f64;
        let y = |position: f64| (1.0 - position) * (4 * height - 1) as f64;

        let mut canvas = Canvas { width: length, cells: vec![(0, 0); length * height] };
        let place = |point: &Point| [x(times.position(point.time)), y(values.position(point.value))];
        for (line, (_, stretches)) in self.lines.iter().enumerate() {
            for stretch in stretches {
                let before = stretch.iter().take(1).chain(stretch);
                before.zip(stretch).for_each(|(from, to)| canvas.join(line, place(from), place(to)));
            }
        }

        let uses_marks = self.lines.len() > if colored { COLORS.len() } else { 1 };
        let symbol = |dots: u8, line: usize| {
            let braille = char::from_u32(0x2800 + u32::from(dots)).unwrap_or(' ');
            let symbol = if uses_marks { MARKS[line % MARKS.len()].into() } else { braille };
            match dots {
                0 => " ".into(),
                _ if colored => format!("\x1b[38;5;{}m{symbol}\x1b[0m", COLORS[line % COLORS.len()]),
                _ => symbol.to_string(),
            }
        };
        let mut lines = [wrap(&self.title(), width), wrap(&self.caption(), width), vec![String::new()]].concat();
        for (row, cells) in canvas.cells.chunks(length).enumerate() {
            let tick = values.ticks.iter().find(|tick| y(tick.position).round() as usize / 4 == row);
            let (label, edge) = tick.map_or(("", '│'), |tick| (&tick.label, '┤'));
            let cells: String = cells.iter().map(|&(dots, line)| symbol(dots, line)).collect();
            lines.push(format!("{label:>margin$} {edge}{}", cells.trim_end()));
        }
        lines.extend(time_axis(&times, margin + 2, length));
        for (line, name) in self.legend().iter().enumerate() {
            let mut key = symbol(0x36, line).repeat(2);
            lines.extend(
                wrap(name, width - 3).iter().map(|part| format!("{} {part}", std::mem::replace(&mut key, "  ".into()))),
            );
        }
        lines.join("\n") + "\n"
    }
}

/// The rule and its labels, for a plot that starts at column `left`.
fn time_axis(axis: &TimeAxis, left: usize, length: usize) -> [String; 2] {
    let (mut rule, mut labels) = (vec!['─'; length], String::new());
    for tick in &axis.ticks {
        let column = (tick.position * (2 * length - 1) as f64).round() as usize / 2;
        let size = tick.label.len();
        let start = (left + column).saturating_sub(size / 2).min((left + length).saturating_sub(size));
        if labels.is_empty() || start > labels.len() {
            rule[column] = '┬';
            labels = format!("{labels:start$}{}", tick.label);
        }
    }
    [format!("{:>left$}{}", '└', String::from_iter(rule)), labels]
}
