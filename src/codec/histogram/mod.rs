//! Native histograms.

use crate::bits::Cursor;
use crate::series::Histogram;
use crate::{Damage, SimdLevel};

/// Appends the entries of `histograms` that `indexes` name.
pub(crate) fn encode(_level: SimdLevel, _histograms: &[Histogram], _indexes: &[u64], _out: &mut Vec<u8>) {}

/// Adds the samples to `histograms`, and fills `out` with indexes into it.
pub(crate) fn decode(
    _level: SimdLevel,
    cursor: &mut Cursor<'_>,
    _histograms: &mut Vec<Histogram>,
    _out: &mut [u64],
) -> Result<(), Damage> {
    Err(cursor.invalid("histogram chunk"))
}
