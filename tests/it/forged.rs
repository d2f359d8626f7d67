//! Archives with sound checksums that no writer would make: past a limit, or with an index that lies.

use std::process::Command;

use silverpack::series::{Kind, Run, Samples, Value};
use silverpack::{Error, Fault, Labels, Result, WriteOptions, Writer};

use crate::reference::crc;
use crate::support::{in_memory, read, whole};

const SIGNATURE: &[u8] = b"\x01\0\0\0SVPK";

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
    label_text: Vec<u8>,
    label_codes: Vec<u8>,
    /// The directory's seven columns.
    columns: [Vec<u8>; 7],
    /// Already packed.
    payload: Vec<u8>,
    /// How often the table lists the page.
    pages: usize,
    page_span: (i64, i64),
    page_values: (i64, i64),
    timelines: Vec<u8>,
    samples: u64,
    label_names: Vec<u8>,
    metadata: Vec<u8>,
}

impl Default for Forgery {
    fn default() -> Self {
        Self {
            label_text: b"__name__\0m\0".into(),
            label_codes: vec![1, 1, 1, 1, 0, 1, 1, 0, 2, 0, 0],
            columns: [vec![0], vec![0], vec![0], vec![1, 0, 0, 2], vec![0], vec![], vec![]],
            payload: vec![0],
            pages: 1,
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
        let (mut parts, mut file) = (Self::default(), SIGNATURE.to_vec());
        change(&mut parts);
        let mut put = |bytes: &[u8]| {
            let offset = (file.len() as u64).to_le_bytes();
            file.extend(bytes);
            [&offset[..], &(bytes.len() as u32).to_le_bytes(), &crc(bytes).to_le_bytes()].concat()
        };
        let (directory, payload) = (put(&packed(&parts.columns.map(|it| string(&it)).concat())), put(&parts.payload));
        let page = [directory, payload[8..].into(), span(parts.page_span), span(parts.page_values), vec![0; 4]];
        let labels = put(&[string(&packed(&parts.label_text)), packed(&parts.label_codes)].concat());
        let sections = [
            (1, [labels, put(&packed(&page.concat().repeat(parts.pages))), span((0, 1))].concat()),
            (2, string(b"m").repeat(2)),
            (3, parts.label_names),
            (4, [put(&packed(&parts.timelines)), vec![0; 8]].concat()),
            (6, put(&packed(&parts.metadata))),
        ];
        let mut footer = [[0, 1, parts.samples].map(u64::to_le_bytes).concat(), span((0, 1)), vec![0, 0x3f]].concat();
        sections.iter().for_each(|(id, section)| footer.extend([vec![*id], string(section)].concat()));
        let extent = put(&packed(&footer));
        [&file, &extent[8..], SIGNATURE].concat()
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
    let cases: [(&str, Change); 13] = [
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
fn verify_catches_an_index_that_lies() {
    let verify = |change: Change| in_memory(&[&Forgery::with(change)])?.verify(|_| ());
    for honest in [|_| (), |it| it.text(4)] as [Change; 2] {
        verify(honest).unwrap();
        assert_eq!(scan(&Forgery::with(honest)).unwrap(), 2);
    }
    let cases: [(&str, Change); 10] = [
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
