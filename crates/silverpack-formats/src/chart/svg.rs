//! A chart as SVG. Labels are escaped text, never markup or outlines.

use super::Chart;
use super::axes::{TimeAxis, ValueAxis};
use super::names::wrap;
use super::thin::Point;
use crate::output::text::printable;

const COLORS: [&str; 10] =
    ["#1f6fc5", "#e8730c", "#1f9a4d", "#d2323c", "#8a55c8", "#8c5a3c", "#d659b0", "#5f6b76", "#a3a016", "#13a5b8"];
/// Once the colours are used up, these tell lines apart.
const DASHES: [&str; 4] = ["none", "7 3", "2 3", "9 3 2 3"];
/// A generous width for a character of the 12-pixel font.
const CHARACTER: f64 = 7.0;
const LINE: f64 = 17.0;
const MARGIN: f64 = 16.0;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\"{attributes}>{}</text>\n", escaped(content))
}

fn stroke(line: usize) -> String {
    let (color, dash) = (COLORS[line % COLORS.len()], DASHES[line / COLORS.len() % DASHES.len()]);
    format!(r#"fill="none" stroke="{color}" stroke-dasharray="{dash}" stroke-linejoin="round" stroke-linecap="round""#)
}

impl Chart {
    /// A picture `width` pixels wide, whose plot is `height` pixels high. The title and the legend add to that.
    pub fn to_svg(&self, width: usize, height: usize) -> String {
        let (width, height) = (width.max(320) as f64, height.max(80) as f64);
        let characters = |pixels: f64| (pixels / CHARACTER) as usize;
        let (mut body, mut y) = (String::new(), MARGIN);
        for line in wrap(&self.title(), characters((width - 2.0 * MARGIN) * 0.8)) {
            y += LINE;
            body += &text(MARGIN, y - 4.0, r#" font-size="14" font-weight="bold""#, &line);
        }
        body += &text(MARGIN, y + LINE - 3.0, r##" fill="#5f6b76""##, &self.caption());
        y += LINE + MARGIN;
        body += &self.plot(width, y, height);
        y += height + 1.5 * LINE;
        for (line, name) in self.legend().iter().enumerate() {
            body +=
                &format!("<path d=\"M{MARGIN} {:.1}h22\" stroke-width=\"2.5\" {}/>\n", y + LINE - 4.0, stroke(line));
            for part in wrap(name, characters(width - 2.0 * MARGIN - 30.0)) {
                y += LINE;
                body += &text(MARGIN + 30.0, y, "", &part);
            }
        }
        let height = (y + MARGIN).ceil();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
             font-family=\"sans-serif\" font-size=\"12\" fill=\"#1c2329\" role=\"img\">\n<title>{}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n",
            escaped(&self.title())
        )
    }

    /// The grid, the axes' labels and the lines.
    fn plot(&self, width: f64, top: f64, height: f64) -> String {
        let values = ValueAxis::new(self.values(), (height / 50.0) as usize);
        let widest = values.ticks.iter().map(|tick| tick.label.len()).max().unwrap_or(0);
        let left = MARGIN + widest.max(3) as f64 * CHARACTER + 8.0;
        let length = width - left - 2.5 * MARGIN;
        let times = TimeAxis::new(self.span, self.unit, (length / 100.0) as usize);
        let (x, y) = (|position: f64| left + position * length, |position: f64| top + (1.0 - position) * height);

        let (mut grid, mut out) = (String::new(), String::new());
        for tick in &values.ticks {
            grid += &format!("M{left:.1} {:.1}h{length:.1}", y(tick.position));
            out += &text(left - 8.0, y(tick.position) + 4.0, r#" text-anchor="end""#, &tick.label);
        }
        for tick in &times.ticks {
            grid += &format!("M{:.1} {top:.1}v{:.1}", x(tick.position), height + 4.0);
            out += &text(x(tick.position), top + height + LINE + 1.0, r#" text-anchor="middle""#, &tick.label);
        }
        out += &format!("<path d=\"{grid}\" fill=\"none\" stroke=\"#e1e5e9\"/>\n");
        let place =
            |point: &Point| format!("{:.1} {:.1}", x(times.position(point.time)), y(values.position(point.value)));
        for (line, (labels, stretches)) in self.lines.iter().enumerate() {
            out += &format!("<g {}><title>{}</title>\n", stroke(line), escaped(&printable(&labels.to_string())));
            for stretch in stretches {
                let mut places: Vec<_> = stretch.iter().map(place).collect();
                places.dedup();
                // A stretch of no length is a dot.
                let (thickness, end) = if places.len() == 1 { (4.0, "h0") } else { (1.4, "") };
                out += &format!("<path stroke-width=\"{thickness}\" d=\"M{}{end}\"/>\n", places.join(" "));
            }
            out += "</g>\n";
        }
        out
    }
}
