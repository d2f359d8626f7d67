//! Tables as other programs write them, packed with no flags.

use crate::support::{CASES, Scratch};

fn packed(name: &str) -> Scratch {
    let here = Scratch::new();
    here.output(&format!("pack CASES/tables/{name} -o a.svp"));
    here
}

fn refuses(name: &str, parts: &[&str]) {
    Scratch::new().says(1, &format!("pack CASES/tables/{name} -o a.svp"), parts);
}

#[test]
fn folders_of_partitions_are_labels() {
    assert_eq!(packed("hive-apart").counts("a.svp"), ["temp 1", "temp{site=a=b} 2", "temp{site=north} 2"]);
    assert_eq!(packed("hive-equal").counts("a.svp"), ["temp{site=north} 2", "temp{site=south} 2"]);
}

#[test]
fn part_files_are_one_table_named_after_their_folder() {
    assert_eq!(packed("spark-parts").values("a.svp"), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(packed("spark-value").counts("a.svp"), ["{spark-value,site=a} 8"]);
    assert_eq!(packed("spark-empty-part").counts("a.svp"), ["temp{site=a} 4", "temp{site=b} 4"]);
    assert_eq!(packed("spark-temp").values("a.svp"), [1.0, 3.0]);
}

#[test]
fn tables_whose_folders_keep_deleted_rows_are_refused() {
    refuses("delta", &["Delta Lake"]);
    for (marker, name) in [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")] {
        let here = Scratch::new();
        here.write(&format!("lake/t/{marker}"), "{}");
        here.copy(format!("{CASES}/tables/pd_filtered.parquet"), "lake/t/data/a.parquet");
        here.says(1, "pack lake -o a.svp", &[name]);
    }
}

#[test]
fn a_streaming_sink_is_refused_in_any_format() {
    let here = Scratch::new();
    here.write("sink/_spark_metadata/0", "v1");
    here.write("sink/part-00000-uncommitted.csv", "time,temp\n2025-01-01,1\n");
    here.says(1, "pack sink -o a.svp", &["Spark Structured Streaming"]);
}

#[test]
fn times_are_what_the_file_says() {
    assert_eq!(packed("int96-9999.parquet").column("timestamp", "a.svp")[1], "9999-12-31T00:00:00.000Z");
    assert_eq!(packed("hobo.csv").column("timestamp", "a.svp")[0], "2024-06-24T18:30:00.000Z");
    refuses("millis.om", &["--time-unit ms"]);
    assert!(
        Scratch::new()
            .pipe(1, "pack - --input-format prometheus -o a.svp", "up 1 1714557600\n")
            .1
            .contains("--time-unit s")
    );
}

#[test]
fn two_fields_never_become_one_series() {
    refuses("clash.lp", &["`time` of `disk_io`", "`io_time` of `disk`"]);
}

#[test]
fn an_unnamed_index_is_no_metric_and_a_boolean_no_label() {
    assert_eq!(packed("pd_filtered.parquet").counts("a.svp"), ["temp{site=a} 2", "temp{site=b} 2"]);
    assert_eq!(packed("pg.csv").counts("a.svp"), ["door_open{device=d1} 4", "temp{device=d1} 3"]);
}
