//! What Prometheus, Thanos, Mimir and Cortex leave behind.

use crate::support::Scratch;

#[test]
fn a_replica_label_may_look_like_bookkeeping() {
    let (here, source) = (Scratch::new(), "CASES/prometheus/underscore-replicas --replica-label __replica__");
    assert_eq!(here.counts(source), ["own_total{cluster=x} 240", "req_total{cluster=x,job=a} 240"]);
    assert!(here.values(&format!("{source} --match req_total")).array_windows().all(|[a, b]| b - a == 15.0));
}

#[test]
fn tenants_are_not_replicas() {
    Scratch::new().says(1, "scan CASES/prometheus/two-tenants --replica-label prometheus_replica", &["disagree"]);
}

#[test]
fn one_partition_does_not_replace_its_parent() {
    assert_eq!(
        Scratch::new().counts("CASES/prometheus/cortex-partition"),
        [0, 1, 2, 3].map(|i| format!("up{{i={i}}} 10"))
    );
}

#[test]
fn a_downsampled_counter_keeps_its_rise_before_a_reset() {
    let counter =
        Scratch::new().values(r#"CASES/prometheus/downsampled-reset --resolution 5m --match {aggregate="counter"}"#);
    assert_eq!(counter.array_windows().map(|[a, b]| if b < a { *b } else { b - a }).sum::<f64>(), 1005.0);
}

#[test]
fn a_raw_chunk_in_a_downsampled_block_is_read() {
    let source = r#"CASES/prometheus/downsampled-plain-chunk --resolution 5m --match odd{aggregate="count"}"#;
    assert_eq!(Scratch::new().values(source).len(), 11);
}

#[test]
fn chunks_of_the_head_outlive_a_repaired_log() {
    assert_eq!(Scratch::new().counts("CASES/prometheus/repaired-wal"), ["m 468"]);
}

#[test]
fn an_agents_placeholders_are_no_samples() {
    assert_eq!(
        Scratch::new().values("CASES/prometheus/agent-checkpoint"),
        [5001.0, 5002.0, 5003.0, 5004.0, 5005.0, 5006.0]
    );
}

#[test]
fn an_unknown_record_is_named() {
    Scratch::new().says(1, "scan CASES/prometheus/unknown-record", &["record type 14"]);
}

#[test]
#[cfg(feature = "remote")]
fn plain_http_needs_no_certificates() {
    use std::io::{Read, Write};

    let (here, listener) = (Scratch::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let line = format!("info http://{}/a.svp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    here.write("none/none.pem", "");
    let mut command = here.command(&line);
    command.env("SSL_CERT_FILE", here.path("none/none.pem")).env("SSL_CERT_DIR", here.path("none"));
    assert!(crate::support::finish(command.spawn().unwrap(), 1).1.contains("403 Forbidden"));
}
