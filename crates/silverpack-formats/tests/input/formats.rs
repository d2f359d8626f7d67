//! JSON Lines, Arrow and Parquet as tables, and every format that a scan writes.

use std::io::Write;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, DictionaryArray, Float32Array, Int8Array, RecordBatch,
    RecordBatchIterator, StringViewArray, TimestampMicrosecondArray, UInt64Array,
};
use silverpack::ingest::sort::{Batch, Sorter};
use silverpack::series::{Bucket, Histogram, STALE_BITS, Tally, Value};
use silverpack::{Dataset, Labels, OpenOptions, ReaderBuilder, Time};
use silverpack_formats::input::{self, Options};
use silverpack_formats::output::{self, Format};

use crate::support::{lines, names, read, refuses, try_read, with};

const TABLES: [(Format, &str); 4] =
    [(Format::Csv, "a.csv"), (Format::Jsonl, "a.jsonl"), (Format::Arrow, "a.arrow"), (Format::Parquet, "a.parquet")];

/// Every value at each time, under awkward labels.
fn dataset(values: &[Value<'_>], times: &[Time], start: Option<Time>) -> Dataset {
    let (mut sorter, mut batch) = (Sorter::new(Default::default()), Batch::default());
    for text in ["a,\"b\"\n\\", " <i>é</i> ", "NA", "007", "} # {"] {
        let pairs = [("__name__", "a.b"), ("Job", text), ("job", "x"), ("value", text), ("timestamp", "y")];
        let series = batch.series(text.as_bytes(), || Labels::new(pairs)).unwrap();
        for &time in times {
            values.iter().for_each(|&value| batch.push(series, time, value).unwrap());
            start.into_iter().for_each(|start| batch.push_with_start(series, time, Value::Float(1.0), start).unwrap());
        }
    }
    sorter.add(&mut batch).unwrap();
    Dataset::from_sources(vec![sorter.seal("test").unwrap().source()], &OpenOptions::default()).unwrap()
}

fn written(scan: &ReaderBuilder, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    output::write_scan(&scan.clone().with_stale_markers(true), format, &mut bytes, |_| ()).unwrap();
    bytes
}

#[test]
fn what_a_scan_writes_is_read_back_unchanged() {
    let buckets = vec![Bucket { index: 1, count: 3 }];
    let histogram = Histogram { count: 3, sum: 0.1, positive: buckets, ..Histogram::default() };
    let floats =
        [0.1, -0.0, 5e-324, 1e19, f64::MAX, f64::NEG_INFINITY, f64::NAN, -f64::NAN, f64::from_bits(STALE_BITS)];
    let mut values = floats.map(Value::Float).to_vec();
    values.extend([
        Value::Int(i64::MIN),
        Value::Uint(u64::MAX),
        Value::Uint(1),
        Value::Bool(false),
        Value::Histogram(&histogram),
    ]);
    values.extend(["", "NA", " a\r\n\"b\" ", "1.5"].map(Value::Text));
    for times in
        [[Time::millis(-1 << 60), Time::millis(1 << 60)], [Time::nanos(-1), Time::nanos(1_735_689_600_000_000_001)]]
    {
        let dataset = dataset(&values, &times, Some(Time::millis(5)));
        let exact = ["value_int", "value_uint", "value_bool", "value_text", "histogram", "start_timestamp"];
        let by_label =
            [&["__name__", "Job", "job", "label_value", "label_timestamp", "timestamp", "value"][..], &exact].concat();
        let scan = ReaderBuilder::new(dataset.clone());
        let merging = OpenOptions { merge: true, ..OpenOptions::default() };
        for (format, name) in TABLES {
            assert_eq!(read(name, written(&scan, format)), lines(&dataset), "{name}");
            // Without `series`, repeated timestamps might come from a label that was dropped.
            let bytes = written(&scan.clone().with_columns(&by_label).unwrap(), format);
            refuses(name, &bytes, &["--merge"]);
            let input = input::read(&bytes[..], name.as_ref(), &Options::default(), &merging).unwrap();
            assert_eq!(lines(input.dataset()), lines(&dataset), "{name}");
        }
    }
    let dataset =
        dataset(&[0.1, -0.0, 1e19, f64::INFINITY].map(Value::Float), &[Time::nanos(-1), Time::millis(7)], None);
    assert_eq!(read("a.om", written(&ReaderBuilder::new(dataset.clone()), Format::OpenMetrics)), lines(&dataset));
}

#[test]
fn any_format_may_be_compressed_and_unnamed_but_not_cut_short() {
    let dataset = dataset(&[Value::Float(1.5)], &[Time::millis(1_735_689_600_000)], None);
    for (format, name) in TABLES.into_iter().chain([(Format::OpenMetrics, "a.om")]) {
        let plain = written(&ReaderBuilder::new(dataset.clone()), format);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        for bytes in [gzip.finish().unwrap(), zstd::encode_all(&plain[..], 1).unwrap(), plain] {
            assert_eq!(read("stdin", &bytes), lines(&dataset), "{name}");
            refuses(name, &bytes[..bytes.len() - 17], &[]);
        }
    }
}

#[test]
fn typed_columns_keep_their_types() {
    let columns: [(_, ArrayRef); 8] = [
        ("note", Arc::new(StringViewArray::from(vec![None::<&str>]))),
        ("day", Arc::new(Date32Array::from(vec![20_089]))),
        ("id", Arc::new(StringViewArray::from(vec!["1.5"]))),
        ("a", Arc::new(Int8Array::from(vec![-1]))),
        ("b", Arc::new(UInt64Array::from(vec![1]))),
        ("c", Arc::new(BooleanArray::from(vec![true]))),
        ("d", Arc::new(Decimal128Array::from(vec![2_153]).with_precision_and_scale(6, 2).unwrap())),
        ("Value", Arc::new(Float32Array::from(vec![0.5]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let expected = [("a", "Int(-1)"), ("b", "Uint(1)"), ("c", "Bool(true)"), ("d", "21.53"), ("frame", "0.5")]
        .map(|(name, value)| format!(r#"{name}{{id="1.5"}} 2025-01-01T00:00:00Z {value}"#));
    let reader = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    let input = input::read_arrow(reader, "frame", &Options::default(), &OpenOptions::default()).unwrap();
    assert_eq!(lines(input.dataset()), expected);
    assert!(input.layouts()[0].contains("labels `note`, `id`;"));
    let mut parquet = Vec::new();
    let batches = [Ok::<_, output::Error>(batch.clone())];
    output::write_batches(&batch.schema(), batches, Format::Parquet, &mut parquet, &Tally::default()).unwrap();
    assert_eq!(read("frame.parquet", parquet), expected);
}

#[test]
fn json_keys_are_columns_wherever_they_first_appear() {
    let row = format!(
        "{{\"ts\":1735689600,\"tags\":{{\"id\":\"7\"}},\"a\":null,\"pad\":\"{}\",\"b\":1}}\n",
        "x".repeat(1 << 16)
    );
    let text = row.repeat(40) + "{\"a\":0.1,\"site\":\"\\u00e9\",\"b\":NaN,\"ts\":1735689601}";
    let found = try_read("a.jsonl", text, &with(|it| it.ignore = vec!["pad".into()])).unwrap();
    assert_eq!(found.len(), 42);
    assert_eq!(
        found[..3],
        [
            r#"a{site="é"} 2025-01-01T00:00:01Z 0.1"#,
            r#"b{site="é"} 2025-01-01T00:00:01Z 0x7ff8000000000001"#,
            r#"b{"tags.id"="7"} 2025-01-01T00:00:00Z 1.0"#
        ]
    );
}

#[test]
fn json_that_is_not_a_table_names_the_cause() {
    refuses("a.jsonl", "[{\"ts\":1735689600,\"a\":1}]", &["line 1", "array"]);
    refuses("a.jsonl", "{\"ts\":1735689600,\"a\":1,\"b\":[1]}", &["column `b`", "--ignore"]);
    refuses("a.jsonl", "{\"ts\":1735689600,\"a\":1}\n{\"ts\":1735689601,\"a\":\"x\"}", &["line 2", "not a number"]);
    refuses("a.jsonl", "{\"ts\":1735689600,\"a\":1,\"a\":2}", &["line 1", "once"]);
    let text = "{\"ts\":1735689600,\"a\":\"1.5\",\"b\":1}\n{\"ts\":1735689601,\"a\":\"2.5\"}";
    refuses("a.jsonl", text, &["column `a`", "--values"]);
    assert_eq!(
        try_read("a.jsonl", text, &with(|it| it.values = names(&["a"]))).unwrap()[1],
        "a 2025-01-01T00:00:01Z 2.5"
    );
}

#[test]
fn a_wide_table_reads_alike_by_column_and_by_row() {
    let rows = || 0..5_000i64;
    let sites: DictionaryArray<Int8Type> = rows().map(|row| [Some("a"), None, Some("b,c")][row as usize % 3]).collect();
    // An empty label and a null one name the same series.
    for blank in ["x", ""] {
        let columns: [(_, ArrayRef); 6] = [
            ("time", Arc::new(TimestampMicrosecondArray::from_iter_values(rows().map(|row| row / 50 * 1_500 % 9_000)))),
            ("site", Arc::new(sites.clone())),
            ("room", Arc::new(StringViewArray::from_iter(rows().map(|row| (row % 2 == 0).then_some(blank))))),
            ("id", Arc::new(Int8Array::from_iter_values(rows().map(|row| (row % 7 - 3) as i8)))),
            ("heat", Arc::new(Float32Array::from_iter(rows().map(|row| (row % 5 > 0).then_some(row as f32 / 10.0))))),
            ("count", Arc::new(Int8Array::from_iter_values(rows().map(|row| row as i8)))),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        // Times in a named zone are placed one by one.
        let [by_column, by_row] = [None, Some("UTC".into())].map(|timezone| {
            let options = Options { timezone, labels: names(&["id"]), ..Options::default() };
            let reader = RecordBatchIterator::new([Ok(batch.slice(3, 4_000)), Ok(batch.clone())], batch.schema());
            lines(input::read_arrow(reader, "frame", &options, &OpenOptions::default()).unwrap().dataset())
        });
        assert!(by_column == by_row && by_row.len() == 9_000 + 7_200);
    }
}

#[test]
fn a_line_cannot_ask_for_much_memory() {
    let many = |item: &str| item.repeat(1 << 18);
    refuses("a.csv", format!("time,a\n2025-01-01,1\n2025-01-02{}\n", many(",1")), &["line 3", "131072 columns"]);
    refuses("a.csv", format!("time{}\n2025-01-01,1\n", many(",a")), &["131072 columns"]);
    refuses("a.jsonl", format!("{{{}\"ts\":1}}\n", many("\"a\":1,")), &["131072 keys"]);
    refuses("a.prom", format!("m{{{}}} 1 1\n", many("a=\"\",")), &["line 1", "131072"]);
    refuses("a.lp", format!("m {}b=1 1\n", many("a=1,")), &["line 1", "131072"]);
}

#[test]
fn a_scan_whose_header_has_changed_case_keeps_its_types() {
    let table = "SERIES,TIMESTAMP,VALUE,VALUE_INT\nm,2025-01-01,3.0,3\n";
    assert_eq!(read("a.csv", table), ["m 2025-01-01T00:00:00Z Int(3)"]);
}
