//! SQL from synchronous code.

use std::collections::HashSet;

use silverpack_datafusion::datafusion::arrow::array::{Array, AsArray};
use silverpack_datafusion::datafusion::arrow::datatypes::Int32Type;
use silverpack_datafusion::{Script, Session, SessionOptions};

use crate::support::{Archive, batches, example, floats, rows, session};

#[test]
fn a_query_runs_again_after_its_session_is_gone() {
    let query = session(example()).query("SELECT job, max(value) FROM samples GROUP BY job ORDER BY job").unwrap();
    let run = || query.run().unwrap().collect::<Result<Vec<_>, _>>().unwrap();
    assert!(run()[0].num_rows() > 0);
    assert_eq!(run(), run());
}

#[test]
fn dictionaries_hold_no_duplicates_or_nulls() {
    let session = session(example());
    for batch in batches(&session, "SELECT job, device FROM samples WHERE value > 1e9 ORDER BY value") {
        for column in batch.columns() {
            let texts = column.as_dictionary::<Int32Type>().values().as_string::<i32>();
            assert_eq!(texts.iter().flatten().collect::<HashSet<_>>().len(), texts.len());
        }
    }
}

#[test]
fn a_sort_larger_than_the_memory_limit_spills() {
    let archive = Archive::new(&[floats("m", (0..1_000_000).map(|time| (time, -time as f64)))].into());
    let options = SessionOptions { threads: 1, memory_limit: Some(12 << 20), ..SessionOptions::default() };
    let session = Session::new(&options).unwrap();
    session.register(archive.plan()).unwrap();
    let report = rows(&session, "EXPLAIN ANALYZE SELECT timestamp, value FROM samples ORDER BY value").concat();
    assert!(report.contains("spill_count=") && !report.contains("spill_count=0"), "{report}");
}

#[test]
fn a_signal_cancels_an_aggregate_or_a_join() {
    let session = session(example());
    for endless in [
        "SELECT sum(value) FROM increase('{job=~\".+\"}', '100y', '1ms')",
        "SELECT max(a.sample_count * b.sample_count + c.stored_bytes * d.stored_bytes) FROM series a, series b, series c, series d",
    ] {
        let signal = async { tokio::time::sleep(std::time::Duration::from_millis(300)).await };
        let mut rows = session.query(endless).unwrap().run().unwrap().cancel_on(signal);
        assert!(rows.next_batch().unwrap_err().to_string().contains("cancelled"));
        assert!(rows.next().is_none());
    }
    // Dropping the session waits for its threads, so this also shows that the work has stopped.
}

#[test]
fn damage_keeps_its_file_and_offset() {
    let archive = Archive::new(&[floats("m", (0..5000).map(|time| (time, (time as f64).sin())))].into());
    let mut bytes = std::fs::read(archive.0.path()).unwrap();
    bytes[10_000] ^= 1;
    std::fs::write(archive.0.path(), bytes).unwrap();
    assert!(session(archive.plan()).query("SELECT job FROM samples").err().unwrap().is_usage());
    let query = session(archive.plan()).query("SELECT series, sum(value) FROM samples GROUP BY 1").unwrap();
    let error = query.run().unwrap().next_batch().unwrap_err();
    assert!(matches!(error.source_error(), Some(silverpack::Error::Corrupt(_))) && !error.is_usage(), "{error}");
}

#[test]
fn scripts_break_at_semicolons_outside_quotes_and_comments() {
    let script = Script::new("-- a;\nSELECT 'é;', \"b;\" /* ; */;;\r\n SELECT 2; -- end");
    assert_eq!(script, Script { statements: vec!["SELECT 'é;', \"b;\" /* ; */", "SELECT 2"], is_complete: true });
    assert_eq!(
        Script::new("SELECT 1; SELECT 'a;"),
        Script { statements: vec!["SELECT 1", "SELECT 'a;"], is_complete: false }
    );
    assert_eq!(Script::new("SELECT 1; 'a;").statements, ["SELECT 1", "'a;"]);
}
