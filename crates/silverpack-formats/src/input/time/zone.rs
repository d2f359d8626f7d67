//! A time zone in the name of a time column, as in `Date Time, GMT-07:00` or `time (Europe/Berlin)`.

use jiff::tz::{Offset, TimeZone};

use crate::input::Problem;
use crate::input::error::Outcome;

/// Each stands for several zones, or is used all year by loggers whose clocks change.
const ABBREVIATIONS: [&str; 40] = [
    "ACDT", "ACST", "ADT", "AEDT", "AEST", "AKDT", "AKST", "AST", "AWST", "BRT", "BST", "CDT", "CEST", "CET", "CST",
    "CT", "EDT", "EEST", "EET", "EST", "ET", "HKT", "HST", "IST", "JST", "KST", "MDT", "MESZ", "MEZ", "MSK", "MST",
    "MT", "NZDT", "NZST", "PDT", "PST", "PT", "SAST", "SGT", "WET",
];

/// The zone that `name` states, and how it spells it.
pub(super) fn stated_in(name: &str) -> Outcome<Option<(TimeZone, String)>> {
    let name = name.replace('−', "-");
    // Only ASCII changes, so positions stay the same.
    let upper = name.to_ascii_uppercase();
    let is_word_at = |at: usize| !upper[..at].ends_with(|letter: char| letter.is_ascii_alphabetic());
    let utc = ["UTC", "GMT"].iter().flat_map(|word| upper.match_indices(word)).find(|&(at, _)| is_word_at(at));
    let words = || name.split(|letter: char| !letter.is_ascii_alphanumeric() && !"/_+-".contains(letter));
    if let Some((zone, word)) =
        words().filter(|word| word.contains('/')).find_map(|word| Some((TimeZone::get(word).ok()?, word)))
    {
        return Ok(Some((zone, word.into())));
    }
    let after = match utc {
        Some((at, word)) => Some(upper[at + word.len()..].trim_start()),
        None => name.rfind(['(', '[']).map(|at| &name[at + 1..]),
    };
    if let Some(text) = after.filter(|text| {
        text.starts_with(['+', '-']) && text[1..].trim_start().starts_with(|it: char| it.is_ascii_digit())
    }) {
        let end = 1 + text[1..]
            .find(|letter: char| !letter.is_ascii_digit() && !":. ".contains(letter))
            .unwrap_or(text.len() - 1);
        let spelled = text[..end].replace(' ', "");
        return offset(&spelled)
            .map(|it| Some((it.to_time_zone(), spelled.clone())))
            .ok_or(Problem::VagueZone(spelled).into());
    }
    // Tools that tidy names drop the offset's sign, as in `time_gmt_07_00`.
    let unsigned = after.filter(|_| utc.is_some()).map(|text| text.trim_start_matches(['_', '.']));
    if unsigned
        .is_some_and(|text| text.trim_start_matches(['0', ':', '_', '.']).starts_with(|it: char| it.is_ascii_digit()))
    {
        return Err(Problem::VagueZone(name).into());
    }
    match name.split(|letter: char| !letter.is_ascii_alphabetic()).find(|word| ABBREVIATIONS.contains(word)) {
        Some(word) if utc.is_none() => Err(Problem::VagueZone(word.into()).into()),
        _ => Ok(None),
    }
}

/// Reads `+2`, `-07:00` or `+0530`.
fn offset(text: &str) -> Option<Offset> {
    let (sign, digits) = text.split_at(1);
    let (hours, minutes) = digits
        .split_once(':')
        .unwrap_or_else(|| if digits.len() > 2 { digits.split_at(digits.len() - 2) } else { (digits, "0") });
    let (hours, minutes) =
        (hours.parse::<u8>().ok().filter(|&it| it <= 14)?, minutes.parse::<u8>().ok().filter(|&it| it < 60)?);
    Offset::from_seconds((i32::from(hours) * 3600 + i32::from(minutes) * 60) * if sign == "-" { -1 } else { 1 }).ok()
}
