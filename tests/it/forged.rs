//! Archives with sound checksums that no writer would make: past a limit, or with an index that lies.

use std::process::Command;

use silverpack::series::{Kind, Run, Samples, Value};
use silverpack::{Error, Fault, Labels, Result, WriteOptions, Writer};

use crate::reference::crc;
use crate::support::{in_memory, read, whole};

fn varint(value: usize) -> Vec<u8> {
    let groups = (value | 1).ilog2() / 7;
    (0..=groups).map(|group| (value >> (7 * group)) as u8 & 0x7f | if group < groups { 0x80 } else { 0 }).collect()
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len()), bytes].concat()
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    if bytes.is_empty() { vec![0] } else { [varint(bytes.len()), zstd::bulk::compress(bytes, 1).unwrap()].concat() }
}

fn span((min, max): (i64, i64)) -> Vec<u8> {
    [min.to_le_bytes(), max.to_le_bytes()].concat()
}

/// The parts of an archive of one group. By default it holds `m 0` at times 0 and 1.
struct Forgery {
    /// Version 1's labels, which are used unless it has version 2's.
    label_text: Vec<u8>,
    label_codes: Vec<u8>,
    shared_labels: Option<SharedLabels>,
    /// The directory's seven columns.
    columns: [Vec<u8>; 7],
    /// Already packed.
    payload: Vec<u8>,
    /// How often the table lists the page.
    pages: usize,
    last_series: u16,
    page_span: (i64, i64),
    page_values: (i64, i64),
    timelines: Vec<u8>,
    samples: u64,
    label_names: Vec<u8>,
    metadata: Vec<u8>,
}

/// By default they give the series `m{a="x"}`.
struct SharedLabels {
    series_table: Vec<u8>,
    sets: Vec<u8>,
    values: Vec<u8>,
    pieces: Vec<u8>,
    /// The group's series, bytes of labels, and greatest set.
    counts: [u32; 3],
}

impl Default for SharedLabels {
    fn default() -> Self {
        Self {
            series_table: vec![2, 8, 1, 0, 0],
            sets: vec![1, 1, 2, 0, 1, 0, 1, 1, 0, 0],
            values: b"m\0x\0".into(),
            pieces: vec![2, 0, 1, 1, 1],
            counts: [1, 20, 0],
        }
    }
}

impl Default for Forgery {
    fn default() -> Self {
        Self {
            label_text: b"__name__\0m\0".into(),
            label_codes: vec![1, 1, 1, 1, 0, 1, 1, 0, 2, 0, 0],
            shared_labels: None,
            columns: [vec![0], vec![0], vec![0], vec![1, 0, 0, 2], vec![0], vec![], vec![]],
            payload: vec![0],
            pages: 1,
            last_series: 0,
            page_span: (0, 1),
            page_values: (0, 0),
            // Two timestamps: 0, and 1 in a tier one bit wide.
            timelines: vec![2, 4, 0, 0, 1, 1],
            samples: 2,
            label_names: string(b"__name__"),
            metadata: Vec::new(),
        }
    }
}

impl Forgery {
    fn with(change: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut parts = Self::default();
        change(&mut parts);
        let signature = [&[1 + u8::from(parts.shared_labels.is_some())][..], b"\0\0\0SVPK"].concat();
        let mut file = signature.clone();
        let mut put = |bytes: &[u8]| {
            let offset = (file.len() as u64).to_le_bytes();
            file.extend(bytes);
            [&offset[..], &(bytes.len() as u32).to_le_bytes(), &crc(bytes).to_le_bytes()].concat()
        };
        let (directory, payload) = (put(&packed(&parts.columns.map(|it| string(&it)).concat())), put(&parts.payload));
        let page = [
            directory,
            payload[8..].into(),
            span(parts.page_span),
            span(parts.page_values),
            [0, parts.last_series].map(u16::to_le_bytes).concat(),
        ];
        let labels = put(&match &parts.shared_labels {
            Some(shared) => packed(&shared.series_table),
            None => [string(&packed(&parts.label_text)), packed(&parts.label_codes)].concat(),
        });
        let mut sections = vec![
            (1, [labels, put(&packed(&page.concat().repeat(parts.pages))), span((0, 1))].concat()),
            (2, string(b"m").repeat(2)),
            (3, parts.label_names),
            (4, [put(&packed(&parts.timelines)), vec![0; 8]].concat()),
            (6, put(&packed(&parts.metadata))),
        ];
        if let Some(SharedLabels { sets, values, pieces, counts: [series, bytes, greatest], .. }) = parts.shared_labels
        {
            sections.extend([
                (9, [series, bytes, parts.samples as u32, 0, 0, greatest].map(u32::to_le_bytes).concat()),
                (10, [put(&packed(&sets)), vec![0; 8]].concat()),
                (11, put(&packed(&values))),
                (12, pieces),
            ]);
        }
        let mut footer = [[0, 1, parts.samples].map(u64::to_le_bytes).concat(), span((0, 1)), vec![0, 0x3f]].concat();
        sections.iter().for_each(|(id, section)| footer.extend([vec![*id], string(section)].concat()));
        let extent = put(&packed(&footer));
        [&file, &extent[8..], &signature].concat()
    }

    /// Makes it a file of version 2.
    fn shared(&mut self) -> &mut SharedLabels {
        self.label_names = [string(b"__name__"), string(b"a")].concat();
        self.shared_labels.get_or_insert_default()
    }

    /// Makes the page hold `count` constant chunks of the one series.
    fn repeat_chunk(&mut self, count: usize) {
        for column in [0, 1, 4] {
            self.columns[column] = vec![0; count];
        }
        self.columns[2] = [vec![0], vec![1; count - 1]].concat();
    }

    /// Makes the chunk the text `ab` twice, and claim this expansion.
    fn text(&mut self, expansion: usize) {
        self.payload = vec![0, 1, 2, b'a', b'b', 0, 0];
        (self.columns[0], self.columns[6]) = (vec![1 | 4 << 3], [vec![6], varint(expansion)].concat());
    }
}

fn scan(file: &[u8]) -> Result<usize> {
    let dataset = in_memory(&[file])?;
    dataset.metadata()?;
    Ok(read(&whole(dataset))?[0].1.len())
}

fn fault<T>(outcome: Result<T>) -> Fault {
    match outcome.map(drop) {
        Err(Error::Corrupt(corrupt)) => corrupt.fault,
        other => panic!("expected damage, got {other:?}"),
    }
}

type Change = fn(&mut Forgery);

#[test]
fn small_files_that_ask_for_too_much_are_refused() {
    const MANY: usize = 50 << 20;
    let cases: [(&str, Change); 20] = [
        ("series in a group", |it| {
            it.shared().series_table = string(&[vec![8], varint(1 << 30)].concat()).into_iter().chain([0]).collect()
        }),
        ("sets of labels in a block", |it| it.shared().sets = varint(1 << 30)),
        ("labels in a group", |it| it.shared().sets = [&it.shared().sets[..7], &string(&vec![0; MANY])].concat()),
        ("label values in a block", |it| it.shared().pieces = [vec![2, 0, 1, 1], varint(1 << 30)].concat()),
        ("block of label values", |it| it.shared().values = vec![b'm'; MANY]),
        ("a series' labels", |it| it.shared().values = [&b"m\0"[..], &vec![b'x'; 1 << 20], b"\0"].concat()),
        ("a group's labels", |it| it.shared().counts[1] = u32::MAX),
        ("one part", |it| (it.text(4), it.payload = [varint(1 << 40), vec![0; 9]].concat()).1),
        ("label names", |it| it.label_names = vec![0; MANY]),
        ("label names", |it| it.label_codes = [vec![1], varint(1 << 30)].concat()),
        ("metric families", |it| it.metadata = vec![0; MANY]),
        ("series in a group", |it| it.label_codes = varint(1 << 30)),
        ("labels in a group", |it| {
            it.label_text = b"a\0".repeat(MANY / 2);
            it.label_codes = [vec![1], varint(2000), [varint(1 << 14), vec![0]].concat().repeat(2000)].concat();
        }),
        ("labels in a group", |it| it.label_codes = [&it.label_codes[..8], &string(&vec![0; MANY])].concat()),
        ("a series' labels", |it| it.label_text = [&b"__name__\0"[..], &vec![b'm'; 1 << 20], b"\0"].concat()),
        ("pages in a group", |it| it.pages = (1 << 20) + 1),
        ("chunks or timelines in a page", |it| it.repeat_chunk((1 << 16) + 1)),
        ("chunks or timelines in a page", |it| it.timelines = vec![0; MANY]),
        ("one series' pages", |it| (it.repeat_chunk(1 << 16), it.pages = 100_000).1),
        ("texts and histograms", |it| it.text(1 << 30)),
    ];
    for (limit, change) in cases {
        let file = Forgery::with(change);
        let found = fault(scan(&file));
        assert!(file.len() < 100_000 && matches!(found, Fault::Limit { what, .. } if what.contains(limit)), "{found}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn refusing_them_takes_under_a_gibibyte() {
    let mut capped = Command::new("sh");
    capped.args(["-c", r#"ulimit -d 1048576 && exec "$0" small_files_that_ask_for_too_much"#]);
    let output = capped.arg(std::env::current_exe().unwrap()).env("RAYON_NUM_THREADS", "2").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
}

#[test]
fn a_long_value_in_many_series_cannot_hide_behind_a_small_count() {
    let file = Forgery::with(|it| {
        const SERIES: usize = 1 << 14;
        it.repeat_chunk(SERIES);
        it.columns[1] = [vec![0], vec![1; SERIES - 1]].concat();
        it.last_series = SERIES as u16 - 1;
        let shared = it.shared();
        shared.series_table = [string(&[vec![8], varint(SERIES)].concat()), vec![0; 1 + SERIES]].concat();
        shared.values = [&b"m\0"[..], &vec![b'x'; 900_000], b"\0"].concat();
        shared.counts[0] = SERIES as u32;
    });
    fault(scan(&file));
    let batches = silverpack::ReaderBuilder::new(in_memory(&[&file]).unwrap()).build();
    fault(batches.map(|batch| Ok(batch?.num_rows())).sum::<Result<usize>>());
}

#[test]
fn verify_catches_an_index_that_lies() {
    let verify = |change: Change| in_memory(&[&Forgery::with(change)])?.verify(|_| ());
    for honest in [|_| (), |it| it.text(4), |it| _ = it.shared()] as [Change; 3] {
        verify(honest).unwrap();
        assert_eq!(scan(&Forgery::with(honest)).unwrap(), 2);
    }
    let cases: [(&str, Change); 14] = [
        ("counts of a group", |it| it.shared().counts[0] = 2),
        ("only stale markers", |it| it.shared().series_table[1] = 12),
        ("order of labels", |it| it.shared().sets[2] = 0),
        ("label text", |it| it.shared().values = b"m\0\0".into()),
        ("what its page says", |it| it.page_span = (0, 0)),
        ("what its page says", |it| it.page_values = (1, 9)),
        ("what its page says", |it| it.columns[0] = vec![0x80]),
        ("what its page says", |it| it.columns[1] = vec![1]),
        ("what its page says", |it| it.timelines = vec![2, 4, 4, 2, 1, 1]),
        ("order of a series' chunks", |it| it.repeat_chunk(2)),
        ("order of series", |it| it.label_text = b"__name__\0z\0".into()),
        ("label names", |it| it.label_names = string(b"job")),
        ("total", |it| it.samples = 3),
        ("decoded size", |it| it.text(3)),
    ];
    for (lie, change) in cases {
        let found = fault(verify(change));
        assert!(matches!(found, Fault::Invalid(what) if what.contains(lie)), "{lie}: {found}");
    }
}

#[test]
fn the_writer_stops_at_a_series_with_more_chunks_than_a_reader_takes() {
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    let labels: Labels = "m".parse().unwrap();
    // Each change of type starts a chunk, and each of these has a slice of its own.
    let write = |time: i64| {
        writer.write(labels.as_ref(), Run::of_words([Kind::Int, Kind::Bool][time as usize % 2], &[time], &[0]))
    };
    let outcome = (0..(1 << 21) + 1).try_for_each(write).and_then(|()| writer.finish());
    assert!(matches!(outcome, Err(Error::Limit { series, .. }) if series == "m"));
}

#[test]
fn large_texts_come_in_batches_of_bounded_size() {
    let (mut samples, text) = (Samples::default(), "x".repeat(1 << 20));
    (0..40).for_each(|time| samples.push(time, Value::Text(&text), 0));
    let series = (0..4).map(|id| (format!("m{id}").parse().unwrap(), samples.clone())).collect();
    let file = crate::generate::write(&series, WriteOptions::default());
    let tasks = whole(in_memory(&[&file]).unwrap()).tasks().unwrap();
    let sizes: Vec<_> = tasks.map(|task| task.unwrap().stored_samples()).collect();
    assert!(sizes.iter().sum::<usize>() == 160 && sizes.iter().all(|&size| size <= 40), "{sizes:?}");
}
