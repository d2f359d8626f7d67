//! Times that are numbers, read exactly.

use std::ops::Range;

use silverpack::Time;

use crate::input::error::{Outcome, shown};
use crate::input::number::{digits, is_digits, split_sign};
use crate::input::{EpochUnit, Problem};

/// From 1980 to the end of 2100, in nanoseconds. No number is in this range in two units.
const PLAUSIBLE: Range<i128> = 315_532_800_000_000_000..4_133_980_800_000_000_000;

/// `mantissa` times ten to the `exponent`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Decimal {
    mantissa: i128,
    exponent: i32,
}

impl From<i128> for Decimal {
    fn from(mantissa: i128) -> Self {
        Self { mantissa, exponent: 0 }
    }
}

impl Decimal {
    #[inline]
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        // The usual forms, 1735689600 and 1735689600.123, in one pass.
        let (mut mantissa, mut point) = (0u64, None);
        if (1..=19).contains(&text.len()) && text[0] != b'.' {
            let is_plain = text.iter().enumerate().all(|(at, &byte)| match byte {
                b'0'..=b'9' => {
                    mantissa = mantissa * 10 + u64::from(byte - b'0');
                    true
                }
                _ => byte == b'.' && point.replace(at).is_none(),
            });
            if is_plain {
                return Some(Self {
                    mantissa: mantissa.into(),
                    exponent: point.map_or(0, |at| at as i32 + 1 - text.len() as i32),
                });
            }
        }
        Self::parse_any(text)
    }

    fn parse_any(text: &[u8]) -> Option<Self> {
        fn split(text: &[u8], a: u8, b: u8) -> (&[u8], Option<&[u8]>) {
            memchr::memchr2(a, b, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
        }
        let (is_negative, unsigned) = split_sign(text);
        let (number, exponent) = split(unsigned, b'e', b'E');
        let (whole, fraction) = split(number, b'.', b'.');
        let fraction = fraction.unwrap_or_default();
        let parts = [whole, fraction];
        (parts.iter().any(|part| is_digits(part)) && parts.iter().all(|part| part.is_empty() || is_digits(part)))
            .then_some(())?;
        let fraction = &fraction[..fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)];
        let (is_small, power) = split_sign(exponent.unwrap_or(b"0"));
        let power = digits(power)?.min(1000) as i32;
        // Saturating keeps an absurd number out of range in every unit.
        let add = |sum: i128, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        let mantissa = whole.iter().chain(fraction).fold(0, add);
        let exponent = if is_small { -power } else { power } - fraction.len().min(1 << 20) as i32;
        Some(Self { mantissa: if is_negative { -mantissa } else { mantissa }, exponent })
    }

    /// The instant, if it is a whole number of nanoseconds within reach.
    #[inline]
    pub(crate) fn to_time(self, unit: EpochUnit) -> Option<Time> {
        const POWERS: [u32; 10] =
            [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
        let exponent = self.exponent + 9 - 3 * unit as i32;
        if let (Ok(mantissa), Some(&power)) = (i64::try_from(self.mantissa), POWERS.get(exponent as usize)) {
            return Some(Time::nanos(i128::from(mantissa) * i128::from(power)));
        }
        let power = 10i128.checked_pow(exponent.unsigned_abs());
        let nanos = match exponent {
            _ if self.mantissa == 0 => Some(0),
            0.. => self.mantissa.checked_mul(power?),
            _ => power.filter(|power| self.mantissa % power == 0).map(|power| self.mantissa / power),
        };
        nanos.filter(|nanos| i64::try_from(nanos / 1_000_000).is_ok()).map(Time::nanos)
    }

    /// The unit that puts it between 1980 and 2100.
    pub(in crate::input) fn plausible_unit(self) -> Option<EpochUnit> {
        use EpochUnit::{Microseconds, Milliseconds, Nanoseconds, Seconds};
        let nanos = |unit| self.mantissa as f64 * 10f64.powi(self.exponent + 9 - 3 * unit as i32);
        [Seconds, Milliseconds, Microseconds, Nanoseconds]
            .into_iter()
            .find(|&unit| PLAUSIBLE.contains(&(nanos(unit) as i128)))
    }
}

pub(in crate::input) fn is_plausible(time: Time) -> bool {
    PLAUSIBLE.contains(&time.as_nanos())
}

/// The unit of a file's numeric times.
#[derive(Debug, Clone, Copy)]
pub(in crate::input) struct Epoch {
    pub(in crate::input) unit: EpochUnit,
    /// A guessed unit must put every time between 1980 and 2100.
    pub(in crate::input) is_guess: bool,
}

impl Epoch {
    /// `text` is for the message.
    #[inline]
    pub(in crate::input) fn read<T: AsRef<[u8]>>(self, number: Decimal, text: impl FnOnce() -> T) -> Outcome<Time> {
        match number.to_time(self.unit) {
            Some(time) if !self.is_guess || is_plausible(time) => Ok(time),
            Some(_) => Err(Problem::EpochUnit(shown(text().as_ref())).into()),
            None => Err(Problem::TimeRange(shown(text().as_ref())).into()),
        }
    }
}
