//! OpenMetrics, Prometheus text and line protocol, from files and as live streams.

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;

use silverpack::series::{MetricMetadata, MetricType, Tally};
use silverpack::{OpenOptions, Time};
use silverpack_formats::input::{self, Format, Options};

use crate::support::{read, refuses, try_read, with};

#[test]
fn openmetrics_counts_seconds_and_prometheus_milliseconds() {
    for name in ["a.om", "a.prom", "stdin"] {
        assert_eq!(read(name, "m 1 1735689600\n# EOF\n"), ["m 2025-01-01T00:00:00Z 1.0"]);
    }
    assert_eq!(read("a.prom", "m 1 1735689600000\n"), ["m 2025-01-01T00:00:00Z 1.0"]);
    refuses("a.prom", "m 1 1735689600\n", &["line 1", "--time-unit s"]);
    refuses("stdin", "m 1 1735689600\n", &["line 1", "--time-unit s"]);
    refuses("a.prom", "m 1 1735689600000\n".repeat(80_000) + "# EOF\n", &["line 80001", "--input-format"]);
}

#[test]
fn names_and_labels_come_through_any_spelling() {
    assert_eq!(
        read(
            "a.prom",
            "# a comment\n\n  m { b = \"} \\\"x\\\\\\n\", a=\"\", }\t+Inf  1000 \r\n{\"a.b\",\"c d\"=\"é\"} 9007199254740993 -1\n"
        ),
        [
            r#"{"a.b","c d"="é"} 1969-12-31T23:59:59.999Z Int(9007199254740993)"#,
            r#"m{b="} \"x\\\n"} 1970-01-01T00:00:01Z inf"#
        ]
    );
    assert_eq!(
        read("a.om", "m{a=\" # {}\"} 1 1.5 # {b=\"c\"} 2 3\n# EOF"),
        [r#"m{a=" # {}"} 1970-01-01T00:00:01.5Z 1.0"#]
    );
}

#[test]
fn help_type_and_unit_are_kept() {
    let text = "# TYPE a_seconds gauge\n# UNIT a_seconds seconds\n# HELP a_seconds One\\ntwo\na_seconds 1 1\n# EOF\n";
    let input = input::read(text.as_bytes(), Path::new("a.om"), &Options::default(), &OpenOptions::default()).unwrap();
    let expected = MetricMetadata { metric_type: MetricType::Gauge, unit: "seconds".into(), help: "One\ntwo".into() };
    assert_eq!(input.dataset().metadata().unwrap()["a_seconds"], expected);
}

#[test]
fn samples_without_a_time_need_one() {
    for (name, text) in [("a.prom", "m 1\n"), ("a.om", "m 1\n# EOF\n"), ("a.lp", "m value=1\n")] {
        refuses(name, text, &["line 1", "--at"]);
        assert_eq!(
            try_read(name, text, &with(|it| it.at = Some(Time::millis(0)))).unwrap(),
            ["m 1970-01-01T00:00:00Z 1.0"]
        );
    }
}

#[test]
fn text_that_is_cut_short_is_refused() {
    refuses("a.om", "m 1 1\n", &["line 1", "# EOF"]);
    refuses("a.om", "m 1 1\n# EOF\nm 1 2\n", &["line 3"]);
    refuses("a.prom", "m 1 1735689600000\nm 1 17356", &["line 2", "cut short"]);
    refuses("a.prom", "m 1 1735689600000\nm{a=\"b", &["line 2"]);
    refuses("a.lp", "m a=1 1735689600\nm a=1 17356", &["line 2"]);
    refuses("a.jsonl", "{\"ts\":1735689600,\"a\":1}\n{\"ts\":17", &["line 2", "cut short"]);
}

#[test]
fn line_protocol_keeps_its_types() {
    let text = "# comment\nmy\\ room,a\\=b=c\\,d f=1.5,i=-2i,u=3u,b=T,s=\"x, \\\"y\\\"\",value=4 1735689600000000001\n";
    let line = |field, value| format!(r#"{{"my room{field}","a=b"="c,d"}} 2025-01-01T00:00:00.000000001Z {value}"#);
    let fields = [
        ("", "4.0"),
        ("_b", "Bool(true)"),
        ("_f", "1.5"),
        ("_i", "Int(-2)"),
        ("_s", r#"Text("x, \"y\"")"#),
        ("_u", "Uint(3)"),
    ];
    assert_eq!(read("stdin", text), fields.map(|(field, value)| line(field, value)));
    for bad in ["m", "m,t f=1", "m f=", "m f=1x", "m f=\"x", "m f=1 x", "m,t=1,t=2 f=1 1735689600"] {
        refuses("a.lp", format!("m f=1 1735689600\n{bad} 1735689600\n"), &["line 2"]);
    }
}

/// Gives one piece a read, and notes how many samples had been delivered by then.
struct Trickle<'a>(std::vec::IntoIter<&'a str>, &'a [u8], &'a RefCell<Vec<usize>>);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.1.is_empty() {
            self.1 = self.0.next().unwrap_or_default().as_bytes();
            self.2.borrow_mut().push(0);
        }
        self.1.read(buffer)
    }
}

#[test]
fn a_stream_delivers_each_record_before_it_waits_for_the_next() {
    for (format, pieces) in [
        (Format::Prometheus, vec!["m 1 1\nm", " 2", " 2\n", "m 3 3\nm x\n"]),
        (Format::Influx, vec!["m a=1 1735689600\n", "m a", "=1 1735689601\n", "m a=1 1735689602\nm\n"]),
        (Format::Csv, vec!["ts,a\n1735689600,1\n", "1735689601,", "2\n", "1735689602,3\nx\n"]),
        (
            Format::JsonLines,
            vec![
                "{\"ts\":1735689600,\"a\":1}\n",
                "{",
                "\"ts\":1735689600,\"b\":1}\n",
                "{\"ts\":1735689601,\"a\":1}\nx\n",
            ],
        ),
    ] {
        let delivered = RefCell::default();
        let reader = Trickle(pieces.into_iter(), &[], &delivered);
        let outcome = input::stream(reader, &with(|it| it.format = Some(format)), &Tally::default(), |batch, _| {
            *delivered.borrow_mut().last_mut().unwrap() += batch.len();
            Ok(())
        });
        assert!(outcome.unwrap_err().to_string().starts_with("stdin: line "));
        assert_eq!(delivered.into_inner(), [1, 0, 1, 1], "{format:?}");
    }
}
