//! Cuts a stripe's samples into pieces that end at common times, and lays the pieces out in pages.

use std::ops::Range;

use crate::codec::MAX_VALUES;
use crate::series::{Kind, Samples};

/// A series' windows are the least power of two of time that holds this many of its samples.
const WINDOW_SAMPLES: usize = 2048;
const MAX_PIECE_SAMPLES: usize = 4 * WINDOW_SAMPLES;
/// Windows join into one band of pages until it has this many samples, so that few series still fill a page.
const BAND_SAMPLES: usize = 1 << 17;
/// Roughly the changed values in a page: large enough to share much, small enough to read for one series.
const PAGE_WEIGHT: usize = 1 << 17;

/// The samples of consecutive series.
#[derive(Default)]
pub(super) struct Stripe {
    pub(super) samples: Samples,
    /// Each series' position in the group, and its first row.
    pub(super) series: Vec<(u32, usize)>,
    /// Memory held by texts and histograms.
    pub(super) table_bytes: usize,
}

/// Samples of one series and kind, inside one window.
#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub(super) series: u32,
    pub(super) kind: Kind,
    pub(super) rows: Range<usize>,
    /// The time that decides its band.
    placed_at: i64,
    window_bits: u32,
}

impl Stripe {
    pub(super) fn bytes(&self) -> usize {
        let extras = &self.samples.extras;
        self.samples.len() * 16 + extras.starts.len() * 8 + extras.kinds.len() + self.table_bytes
    }

    /// Makes room for the `usual` count of samples once it has many: growing would copy them again and again.
    pub(super) fn reserve(&mut self, more: usize, usual: usize) {
        if self.samples.len() + more > WINDOW_SAMPLES && self.samples.times.capacity() < usual {
            self.samples.times.reserve_exact(usual - self.samples.len());
            self.samples.words.reserve_exact(usual - self.samples.len());
        }
    }

    pub(super) fn clear(&mut self) {
        self.samples.clear();
        self.series.clear();
        self.table_bytes = 0;
    }

    /// Cuts every series where its windows, counted from `origin`, end. Series with the same timestamps
    /// are cut alike, so they can share timelines.
    pub(super) fn pieces(&self, origin: i64) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let ends = self.series.iter().skip(1).map(|&(_, start)| start).chain([self.samples.len()]);
        for (&(series, mut row), end) in self.series.iter().zip(ends) {
            let all = &self.samples.times[row..end];
            let spacing = u128::from(all[all.len() - 1].abs_diff(all[0])) * WINDOW_SAMPLES as u128
                / (all.len() as u128 - 1).max(1);
            let window_bits = spacing.next_power_of_two().ilog2();
            for run in self.samples.runs(row..end) {
                let mut times = run.times;
                while let Some(&first) = times.first() {
                    let window = window_of(first, origin, window_bits);
                    let len = times
                        .partition_point(|&time| window_of(time, origin, window_bits) == window)
                        .min(MAX_PIECE_SAMPLES);
                    // A short series stays in one band, where its pieces join into one chunk.
                    let placed_at = if all.len() <= 2 * WINDOW_SAMPLES { all[0] } else { first };
                    pieces.push(Piece { series, kind: run.kind, rows: row..row + len, placed_at, window_bits });
                    row += len;
                    times = &times[len..];
                }
            }
        }
        pieces
    }
}

/// Windows start a little before the origin, in case a series not yet seen does.
fn window_of(time: i64, origin: i64, bits: u32) -> i128 {
    (i128::from(time) - i128::from(origin) + (1 << bits >> 6)) >> bits
}

/// Shares the pieces out among pages. Each page lists its pieces by series and time, and a series' pages are in time order.
pub(super) fn pages(pieces: &[Piece], weights: &[usize], origin: i64) -> Vec<Vec<usize>> {
    let mut widths: Vec<_> = pieces.iter().map(|piece| piece.window_bits).collect();
    let middle = widths.len() / 2;
    let bits = *widths.select_nth_unstable(middle).1;
    let window = |&piece: &usize| window_of(pieces[piece].placed_at, origin, bits);
    let mut order: Vec<_> = (0..pieces.len()).collect();
    order.sort_by_key(window);

    let mut bands = vec![(0, Vec::new())];
    let mut left: usize = pieces.iter().map(|piece| piece.rows.len()).sum();
    for members in order.chunk_by(|a, b| window(a) == window(b)) {
        if bands.last().is_some_and(|(samples, _)| *samples >= BAND_SAMPLES) && left >= BAND_SAMPLES / 2 {
            bands.push((0, Vec::new()));
        }
        let samples: usize = members.iter().map(|&piece| pieces[piece].rows.len()).sum();
        let last = bands.len() - 1;
        bands[last].0 += samples;
        bands[last].1.extend(members);
        left -= samples;
    }

    let mut pages = Vec::new();
    for (_, mut band) in bands {
        band.sort_unstable();
        let total: usize = band.iter().map(|&piece| weights[piece]).sum();
        let share = total.div_ceil((total / PAGE_WEIGHT).max(1));
        let mut weight = share;
        for piece in band {
            if weight >= share {
                pages.push(Vec::new());
                weight = 0;
            }
            weight += weights[piece];
            pages.last_mut().into_iter().for_each(|page| page.push(piece));
        }
    }
    pages
}

/// Groups a page's pieces into chunks: neighbours of one series and kind, up to the codecs' limit.
pub(super) fn chunks<'a>(pieces: &'a [Piece], mut page: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
    std::iter::from_fn(move || {
        let first = &pieces[*page.first()?];
        let joins = |piece: &Piece| {
            (piece.series, piece.kind) == (first.series, first.kind) && piece.rows.end - first.rows.start <= MAX_VALUES
        };
        let len = page.iter().take_while(|&&piece| joins(&pieces[piece])).count();
        page.split_off(..len)
    })
}
