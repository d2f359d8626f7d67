//! JSON Lines. Each key is a column, whenever it first appears; the keys of a nested object are joined with dots.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::blocks::{Block, Blocks};
use super::error::{MAX_FIELDS, Outcome, utf8};
use super::job::{Bad, Job};
use super::table::{self, Cell, Header, Rows};
use super::{Place, Problem, Result, parts};

const MAX_COLUMNS: usize = 1 << 14;
const MAX_DEPTH: usize = 16;

type Members<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Collects an object's members. Numbers stay text, since serde's own parser may round them differently.
struct Collect<'a, 'b>(&'b mut Members<'a>);

impl<'a> Visitor<'a> for Collect<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((Key(key), value)) = map.next_entry::<_, &RawValue>()? {
            let cell = match value.get().as_bytes() {
                b"null" => Cell::Null,
                text @ (b"true" | b"false") => Cell::Bool(text == b"true"),
                [b'"' | b'{' | b'[', ..] => Cell::Json(value.get()),
                digits => Cell::Digits(digits),
            };
            if self.0.len() == MAX_FIELDS {
                return Err(serde::de::Error::custom(format_args!("there are over {MAX_FIELDS} keys")));
            }
            self.0.push((key, cell));
        }
        Ok(())
    }
}

fn collect<'a>(object: &'a str, depth: usize, members: &mut Members<'a>) -> Outcome {
    let (first, mut parser) = (members.len(), serde_json::Deserializer::from_str(object));
    parser.deserialize_map(Collect(members)).and_then(|()| parser.end()).map_err(|error| {
        match object.starts_with('[') {
            true => Problem::JsonArray,
            false => Problem::Json(error.to_string().replace(" at line 1 column ", " at column ")),
        }
    })?;
    for position in first..members.len() {
        if let Cell::Json(inner) = members[position].1
            && inner.starts_with('{')
            && depth < MAX_DEPTH
            && (depth > 0 || members[position].0 != "histogram")
        {
            let (outer, first_inner) =
                (std::mem::replace(&mut members[position], (Cow::default(), Cell::Null)).0, members.len());
            collect(inner, depth + 1, members)?;
            members[first_inner..]
                .iter_mut()
                .filter(|(key, _)| !key.is_empty())
                .for_each(|(key, _)| *key = format!("{outer}.{key}").into());
        }
    }
    Ok(())
}

struct Chunk {
    block: Block,
    /// Whether a row had a value for a key that the header lacks.
    has_new_keys: AtomicBool,
}

/// Puts quotes around the `NaN`, `Infinity` and `-Infinity` that Python writes, which are not JSON.
fn quote_special_numbers(text: &[u8]) -> Option<Vec<u8>> {
    const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    WORDS[..2].iter().find_map(|word| memchr::memmem::find(text, word))?;
    let (mut quoted, mut rest, mut is_in_string) = (Vec::with_capacity(text.len()), text, false);
    while let Some(&byte) = rest.first() {
        let word = WORDS.iter().find(|word| !is_in_string && rest.starts_with(word));
        let len = word.map_or(1 + usize::from(byte == b'\\' && is_in_string), |word| word.len()).min(rest.len());
        let quote = word.map(|_| b'"');
        quoted.extend(quote.iter().chain(&rest[..len]).chain(&quote));
        is_in_string = (is_in_string != (byte == b'"')) && rest[len - 1] != b'\n';
        rest = &rest[len..];
    }
    Some(quoted)
}

impl Chunk {
    fn new(mut block: Block) -> Self {
        if let Some(quoted) = quote_special_numbers(&block.text) {
            block.text = quoted;
        }
        Self { block, has_new_keys: false.into() }
    }

    /// The keys that `header` lacks, in the order met. A null says nothing about what a column holds.
    fn new_keys(&self, header: &Header) -> Result<Vec<String>> {
        let (mut known, mut new): (HashSet<_>, _) = (header.names.iter().cloned().collect(), Vec::new());
        let mut members = Vec::new();
        for (_, line, _) in self.block.lines() {
            members.clear();
            if utf8(line).and_then(|line| collect(line.trim(), 0, &mut members)).is_ok() {
                let is_column = |(key, cell): &(Cow<'_, str>, Cell<'_>)| !cell.is_absent() || key == "value";
                for (key, _) in members.drain(..).filter(is_column) {
                    if !known.contains(&*key) {
                        new.push(key.to_string());
                        known.insert(key.into());
                    }
                }
            }
        }
        if known.len() > MAX_COLUMNS { Err(Problem::TooManyColumns(MAX_COLUMNS).into()) } else { Ok(new) }
    }
}

impl Rows for Chunk {
    fn size(&self) -> usize {
        self.block.text.capacity()
    }

    fn for_each(
        &self,
        header: &Header,
        mut visit: impl FnMut(&[Cell<'_>]) -> Outcome,
        mut fail: impl FnMut(Bad) -> Result<()>,
    ) -> Result<()> {
        let columns: HashMap<_, _> = header.names.iter().map(|name| &**name).zip(0..).collect();
        let (mut members, mut cells) = (Vec::new(), vec![Cell::Null; header.names.len()]);
        for (number, line, is_ended) in self.block.lines().filter(|(_, line, _)| !line.trim_ascii().is_empty()) {
            members.clear();
            cells.fill(Cell::Null);
            let outcome = utf8(line).and_then(|line| collect(line.trim(), 0, &mut members));
            let is_cut =
                !is_ended && line.trim_ascii_start().starts_with(b"{") && !line.trim_ascii_end().ends_with(b"}");
            let outcome =
                outcome.map_err(|problem| if is_cut { Problem::Truncated.into() } else { problem }).and_then(|()| {
                    for (key, cell) in members.iter().filter(|(_, cell)| !cell.is_absent()) {
                        let Some(&column) = columns.get(&**key) else {
                            self.has_new_keys.store(true, Ordering::Relaxed);
                            return Ok(());
                        };
                        if !std::mem::replace(&mut cells[column], *cell).is_absent() {
                            return Err(Box::new(Problem::Syntax("each key once")).in_column(key));
                        }
                    }
                    for (column, text) in &header.partitions {
                        if cells[*column].is_absent() {
                            cells[*column] = text.as_deref().map_or(Cell::Null, Cell::Text);
                        }
                    }
                    visit(&cells)
                });
            if let Err(problem) = outcome {
                fail(Bad { place: Place::Line(number), problem, record: line.into() })?;
            }
        }
        Ok(())
    }
}

pub(super) fn read(job: &mut Job<'_>, mut blocks: Blocks<'_>) -> Result<()> {
    let mut chunks = blocks.by_ref().map(|block| block.map(Chunk::new));
    let Some(first) = chunks.next().transpose()? else { return Ok(()) };
    let mut header = Header { names: first.new_keys(&Header::default())?, ..Header::default() };
    if header.names.is_empty() {
        first.for_each(&header, |_| Ok(()), |bad| Err(super::Error::at(bad.place, bad.problem)))?;
    }
    header.add_partitions(parts::partitions(job.path));
    let mut chunks = [Ok(first)].into_iter().chain(chunks);
    let (layout, taken) = table::settle(job, header, &mut chunks)?;
    if job.is_live {
        layout.require_metrics()?;
    }
    let (options, tally, stem) = (job.options, job.tally, job.name);
    let shared = Mutex::new(Arc::new(layout));
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    job.run(taken.into_iter().map(Ok).chain(chunks), |chunk, parsed| {
        chunk.has_new_keys.store(false, Ordering::Relaxed);
        let layout = lock().clone();
        let outcome = table::parse(&layout, &chunk, parsed, tally);
        if !chunk.has_new_keys.load(Ordering::Relaxed) {
            return outcome;
        }
        parsed.start_over();
        let layout = {
            let mut latest = lock();
            let names = chunk.new_keys(&latest.header)?;
            table::widen(Arc::make_mut(&mut latest), names, &chunk, options, stem)?;
            latest.clone()
        };
        table::parse(&layout, &chunk, parsed, tally)
    })?;
    blocks.report_end(tally, false);
    job.table = Some(lock().summary());
    table::check_columns(&lock(), options)
}
