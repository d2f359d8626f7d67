//! CSV as people save it, and the rules for tables.

use std::fmt::Write;

use silverpack_formats::input::{DecimalMark, Options};

use crate::support::{names, read, refuses, try_read, with};

const CLEAN: &str = "time,site,temp\n2025-01-31 12:00:00,Köln,21.5\n2025-02-01 12:00:00,Köln,1234.5\n";

#[test]
fn untidy_files_give_the_samples_of_a_clean_one() {
    let expected =
        [r#"temp{site="Köln"} 2025-01-31T12:00:00Z 21.5"#, r#"temp{site="Köln"} 2025-02-01T12:00:00Z 1234.5"#];
    for text in [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace("21.5", "21,5").replace("1234.5", "1.234,5"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace(",Köln", ", \"Köln\" ").replace("time", "\"TIME\""),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Readings, first floor\n\n{CLEAN}"),
        format!("Station,7,\nDate,2025-03-01,\nTime,UTC,\n,,\n{CLEAN}"),
        format!("Readings\n{}", CLEAN.replace("time", "when")),
        "temp,site,time\n1234.5,Köln,2025-02-01 12:00:00\ntemp,site,time\n21.5,Köln,2025-01-31 12:00:00\n".into(),
        "Date;Time;site;temp\n31.01.2025;12:00;Köln;21,5\n01.02.2025;12:00;Köln;1234,5\n".into(),
    ] {
        assert_eq!(try_read("a.csv", &text, &Options::default()), Ok(expected.map(String::from).into()), "{text:?}");
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read("a.csv", utf16), expected);
    let latin: Vec<_> = CLEAN.chars().map(|c| c as u8).collect();
    refuses("a.csv", &latin, &["line 2", "--encoding"]);
    assert_eq!(try_read("a.csv", latin, &with(|it| it.encoding = Some("windows-1252".into()))).unwrap(), expected);
}

#[test]
fn an_ambiguous_file_names_the_flag_that_settles_it() {
    let text = "date;id;reading\n01/02/2025;007;21,5\n";
    refuses("a.csv", text, &["line 2", "01/02/2025", "--time-format"]);
    for format in ["dmy", "%d/%m/%Y"] {
        let found = try_read("a.csv", text, &with(|it| it.time_format = Some(format.into())));
        assert_eq!(found.unwrap(), [r#"reading{id="007"} 2025-02-01T00:00:00Z 21.5"#]);
    }
    for number in ["1,234", "1.234"] {
        refuses("a.csv", format!("date;a\n2025-01-01;{number}\n"), &["line 2", "column `a`", "--decimal"]);
    }
    let comma = try_read("a.csv", "date;a\n2025-01-01;1,234\n", &with(|it| it.decimal = Some(DecimalMark::Comma)));
    assert_eq!(comma.unwrap(), ["a 2025-01-01T00:00:00Z 1.234"]);
    refuses("a.csv", "start,end,a\n2025-01-01,2025-01-02,1\n", &["--time", "`start`"]);
    refuses("a.csv", "time,a,a\n2025-01-01,1,2\n", &["two columns are named `a`"]);
    refuses("a.csv", "2025-01-01,1\n2025-01-02,2\n", &["no header"]);
    refuses("a.csv", "time,state\n2025-01-01,on\n", &["--values"]);
    refuses("a.csv", "", &["empty"]);
}

#[test]
fn an_id_column_is_not_taken_for_a_metric() {
    let text = "time,id,temp\n2025-01-01,1,20.5\n2025-01-02,1,20.5\n2025-01-01,2,21.5\n2025-01-02,2,22.5\n";
    refuses("a.csv", text, &["--labels 'id'"]);
    let found = try_read("a.csv", text, &with(|it| it.labels = names(&["id"]))).unwrap();
    assert_eq!((found.len(), &*found[3]), (4, r#"temp{id="2"} 2025-01-02T00:00:00Z 22.5"#));
    assert_eq!(try_read("a.csv", text, &with(|it| it.values = names(&["id"]))).unwrap().len(), 8);
}

#[test]
fn cells_keep_their_meaning() {
    assert_eq!(
        read("a.csv", "device,date,x,y,z\ndev,2026-01-01,1,,3\ndev,2026-01-02,NA,NA,NA\n"),
        [r#"x{device="dev"} 2026-01-01T00:00:00Z 1.0"#, r#"z{device="dev"} 2026-01-01T00:00:00Z 3.0"#]
    );
    let values = |text: &str| -> Vec<_> {
        let rows: String = text.split(' ').map(|value| format!("2025-01-01,{value}\n")).collect();
        read("cpu.CSV.gz", format!("Time,Value\n{rows}"))
            .iter()
            .map(|line| line.replace("cpu 2025-01-01T00:00:00Z ", ""))
            .collect()
    };
    assert_eq!(
        values("3 1 3 -0.0 1e300 -Inf stale"),
        ["3.0", "1.0", "3.0", "-0.0", "1e300", "-inf", "0x7ff0000000000002"]
    );
    assert_eq!(
        values("1 9007199254740993 18446744073709551615"),
        ["Int(1)", "Int(9007199254740993)", "Uint(18446744073709551615)"]
    );
    assert_eq!(values("TRUE false"), ["Bool(true)", "Bool(false)"]);
    assert_eq!(values("on off"), [r#"Text("on")"#, r#"Text("off")"#]);
    assert_eq!(
        read("a.csv", "time,Job,job,part,x\n2025-01-01,NA,\"a,\"\"b\"\"\n\",5\" pipe,1\n2025-01-01,EU,b,,2\n"),
        [
            r#"x{Job="EU",job="b"} 2025-01-01T00:00:00Z 2.0"#,
            r#"x{Job="NA",job="a,\"b\"\n",part="5\" pipe"} 2025-01-01T00:00:00Z 1.0"#
        ]
    );
}

#[test]
fn bad_rows_are_errors_with_their_line() {
    let start = "time,note,a\n2025-01-01,\"two\nlines\",1.5\n";
    for (row, cause) in [
        ("2025-01-02,x,oops\n", "column `a`: `oops` is not a number"),
        ("2025-01-02,x,1e999\n", "not a number"),
        ("2025-01-02,x,45%\n", "not a number"),
        ("2025-01-02,x,1,2\n", "4 fields"),
        ("2025-01-02,\"x\"y,1\n", "closing quote"),
        ("Total,,1.5\n", "cannot read `Total` as a time"),
        (",x,1\n", "no time"),
        ("2025-01-02,x", "middle of a record"),
        ("2025-01-02,x,\"1", "middle of a record"),
    ] {
        refuses("a.csv", format!("{start}{row}"), &["line 4", cause]);
    }
    refuses("a.csv", "time,a,b\n2025-01-01,1,$5.50\n2025-01-02,1,$6.50\n", &["line 2", "column `b`"]);
}

#[test]
fn rejected_rows_are_listed_and_give_no_samples() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rejects.csv");
    let options = with(|it| it.rejects = Some(path.clone()));
    let found = try_read("a.csv", "time,a,b\n2025-01-01,1,2\n2025-01-02,3,\"x\"\n", &options).unwrap();
    assert_eq!(found, ["a 2025-01-01T00:00:00Z 1.0", "b 2025-01-01T00:00:00Z 2.0"]);
    assert_eq!(
        std::fs::read_to_string(&path).unwrap(),
        "file,line,reason,record\n\"a.csv\",\"3\",\"column `b`: `x` is not a number\",\"2025-01-02,3,\"\"x\"\"\"\n"
    );
    assert!(try_read("a.csv", CLEAN, &options).unwrap_err().contains("--force"));
}

#[test]
fn headers_of_several_rows_give_names_or_labels() {
    let read = |text, rows| try_read("shop.csv", text, &with(|it| it.header_rows = Some(rows))).unwrap();
    assert_eq!(
        read("service,a,b\nmetric,latency,latency\nunix,,\n1693922400.0,1,\n", 3),
        [r#"latency{service="a"} 2023-09-05T14:00:00Z 1.0"#]
    );
    assert_eq!(read("time,temp\nUTC,C\n2025-01-01,1\n", 2), [r#"{"temp C"} 2025-01-01T00:00:00Z 1.0"#]);
}

/// Several blocks, with line feeds inside quotes wherever one might be cut.
#[test]
fn what_comes_late_in_a_long_file_still_counts() {
    let mut text = String::from("date,note,a\n");
    let rows = 12_000;
    (0..rows).for_each(|row| writeln!(text, "01/02/2025,\"{}\",{row}", "\"\",\n".repeat(40 + row % 2)).unwrap());
    refuses("a.csv", &text, &["--time-format"]);
    text += "01/13/2025,x,0\n";
    let found = read("a.csv", &text);
    let values = found.iter().filter_map(|line| line.split_once("} 2025-01-02T00:00:00Z ")?.1.parse::<f64>().ok());
    let expected = (0..rows).step_by(2).chain((1..rows).step_by(2));
    assert!(values.eq(expected.map(|row| row as f64)) && found.len() == rows + 1);
    let line = text.lines().count() + 1;
    refuses("a.csv", format!("{text}01/14/2025,x,007\n"), &[&format!("line {line}:"), "leading zero"]);
}
