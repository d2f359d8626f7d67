//! Edited scans, flags that cannot apply, and text that must stay text.

use std::fs;

use crate::support::Scratch;

const LOGINS: &str =
    "logins,user_email=a@example.com value=1i 1700000000000\nlogins,user_email=b@example.com value=2i 1700000000000\n";

fn logins() -> Scratch {
    let here = Scratch::new();
    here.pipe(0, "pack - -o a.svp", LOGINS);
    here
}

/// Packs a table that must be refused, and returns the message.
fn refusal(here: &Scratch, table: &str) -> String {
    here.pipe(1, "pack - -o b.svp", table).1
}

#[test]
fn columns_that_contradict_each_other_are_refused() {
    let here = logins();
    let scan = |columns| here.output(&format!("scan a.svp --columns {columns}"));
    let edited = scan("series,timestamp,value,value_int").replace(",2.0,", ",7.0,");
    assert!(["`value`", "`value_int`"].iter().all(|name| refusal(&here, &edited).contains(name)));

    let renamed = scan("series,timestamp,value,user_email,__name__").replace(",logins\n", ",x\n");
    for table in [scan("series,timestamp,value,__name__"), renamed] {
        let message = refusal(&here, &table);
        assert!(message.contains("`series`") && message.contains("drop"), "{message}");
    }
    assert!(refusal(&here, &scan("timestamp,value,__name__")).contains("--merge"));
    here.pipe(0, "pack - -o b.svp", &scan("series,timestamp,value,value_int,user_email,__name__"));
    assert_eq!(here.output("scan b.svp"), here.output("scan a.svp"));
}

#[test]
fn compact_dates_and_years_are_dates() {
    let here = Scratch::new();
    here.pipe(0, "pack - -o a.svp", "time,m\n2013-05-31,1\n2013-06-01,2\n2013-12-31,3\n2014-01-01,4\n");
    assert_eq!(here.values("a.svp --from 20130601 --to 2014"), [2.0, 3.0]);
}

#[test]
fn a_flag_that_cannot_apply_is_an_error() {
    let here = logins();
    here.write("t.lp", LOGINS);
    for (source, flag) in [
        ("a.svp", "--resolution 5m"),
        ("a.svp", "--source-label cluster=prod"),
        ("a.svp", "--replica-label typo"),
        ("a.svp", "--labels user_email"),
        ("t.lp", "--delimiter ;"),
        ("BLOCKS", "--time-unit ms"),
    ] {
        here.says(2, &format!("pack {source} {flag} -o b.svp"), &[flag.split(' ').next().unwrap()]);
    }
    here.says(2, "scan a.svp --block-duration 1d", &["--block-duration"]);
    here.says(2, "append f t.lp --seal-age 1m", &["--seal-age"]);
    assert_eq!(here.list("."), ["a.svp", "t.lp"]);
}

#[test]
fn a_formula_stays_text_in_csv_and_reads_back_as_it_was() {
    let here = Scratch::new();
    let notes = ["=1+1", "@SUM(A1)", "'=quoted", "-5", "+cmd", "it's"];
    let lines = notes.map(|note| format!("{{\"time\":\"2025-03-01\",\"note\":\"{note}\",\"m\":-1.5}}\n")).concat();
    here.pipe(0, "pack - -o a.svp", &lines);
    assert_eq!(here.column("note", "a.svp"), ["''=quoted", "'+cmd", "-5", "'=1+1", "'@SUM(A1)", "it's"]);
    assert_eq!(here.column("note", "a.svp --raw-text"), ["'=quoted", "+cmd", "-5", "=1+1", "@SUM(A1)", "it's"]);
    here.pipe(0, "pack - -o b.svp", &here.output("scan a.svp --columns __name__,note,timestamp,value"));
    assert_eq!(here.output("scan b.svp --format jsonl"), here.output("scan a.svp --format jsonl"));

    here.write("t.csv", "time,m\n2025-03-01,1\n2025-03-02,2\n=1+1,3\n");
    here.output("pack t.csv --time time --rejects rejects.csv -o c.svp");
    assert!(fs::read_to_string(here.path("rejects.csv")).unwrap().contains("'=1+1"));
}

#[test]
fn no_message_carries_an_escape_to_the_terminal() {
    let here = Scratch::new();
    here.pipe(0, "pack - -o a.svp", r#"{"time":"2025-03-01","a\u001b[2J":"x","b":"\u001b[2J","m":1}"#);
    let mut lines = vec![(2, "scan a.svp --columns typo")];
    if cfg!(feature = "sql") {
        lines.extend([
            (1, "sql a.svp -c select cast(b as int) from samples"),
            (2, "sql a.svp -c select typo from samples"),
        ]);
    }
    for (code, line) in lines {
        let message = here.pipe(code, line, "").1;
        assert!(message.contains("[2J") && !message.contains('\x1b'), "{message}");
    }
}
