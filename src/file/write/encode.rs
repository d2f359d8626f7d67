//! Turns a stripe into pages, in parallel.

use rayon::prelude::*;

use super::WriteOptions;
use super::page::{EncodedPage, PageBuilder, is_gorilla};
use super::stripe::{self, Piece, Stripe};
use super::timelines::Timelines;
use crate::Result;
use crate::codec::words::count_changes;

pub(super) fn encode_stripe(
    stripe: &Stripe,
    origin: i64,
    options: WriteOptions,
    timelines: &mut Timelines,
) -> Result<Vec<EncodedPage>> {
    let WriteOptions { codec, level, .. } = options;
    let pieces = stripe.pieces(origin);
    let run_of = |first: &Piece, last: &Piece| {
        stripe.samples.runs(first.rows.start..last.rows.end).next().expect("a piece has samples")
    };
    let runs: Vec<_> = pieces.iter().map(|piece| run_of(piece, piece)).collect();
    let changes: Vec<_> = runs.par_iter().map(|run| count_changes(level, run.words)).collect();
    let weigh = |(run, changes)| 16 + if is_gorilla(codec, run) { run.len() } else { run.len() / 16 + changes };
    let weights: Vec<_> = runs.iter().zip(&changes).map(weigh).collect();

    let pages = stripe::pages(&pieces, &weights, origin);
    let chunks_of = |page| {
        stripe::chunks(&pieces, page)
            .map(|members| (members, run_of(&pieces[members[0]], &pieces[members[members.len() - 1]])))
    };
    let mut places = vec![0; pieces.len()];
    let mut times = Vec::new();
    for (members, _) in pages.iter().flat_map(|page| chunks_of(page)).filter(|(_, run)| !is_gorilla(codec, run)) {
        for &piece in members {
            places[piece] = times.len();
            times.push(runs[piece].times);
        }
    }
    let slices = timelines.resolve(&times)?;

    let encode = |page| {
        let mut builder = PageBuilder::new(level);
        for (members, run) in chunks_of(page) {
            let series = pieces[members[0]].series;
            if is_gorilla(codec, &run) {
                builder.push_gorilla(series, run);
                continue;
            }
            let joints = members[1..].iter().map(|&piece| &stripe.samples.words[pieces[piece].rows.start - 1..][..2]);
            let inside: usize = members.iter().map(|&piece| changes[piece]).sum();
            let changes = inside + joints.filter(|pair| pair[0] != pair[1]).count();
            builder.push(series, run, changes, members.iter().flat_map(|&piece| slices[places[piece]]).copied());
        }
        builder.finish()
    };
    pages.par_iter().map(Vec::as_slice).map(encode).collect()
}
