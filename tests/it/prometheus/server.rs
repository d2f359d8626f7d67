//! The real server and `promtool`, on this machine's loopback address.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use silverpack::ingest::export::export;
use silverpack::series::{Bucket, Histogram, Samples, Value};
use silverpack::{Dataset, Labels, Plan, Time, WriteOptions};
use tempfile::tempdir;

use super::fixtures::*;
use crate::support::EXAMPLE;

struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    /// Serves `data`, and scrapes itself if asked to.
    fn start(data: &Path, scrapes: bool) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let job = format!("{{job_name: self, scrape_interval: 200ms, static_configs: [targets: ['{address}']]}}");
        let config = data.with_extension("yml");
        std::fs::write(&config, format!("scrape_configs: [{}]", if scrapes { &job } else { "" })).unwrap();
        let process = Command::new("prometheus")
            .args([format!("--config.file={}", config.display()), format!("--storage.tsdb.path={}", data.display())])
            .args([&*format!("--web.listen-address={address}"), "--storage.tsdb.retention.time=100y"])
            .args(["--enable-feature=native-histograms", "--web.enable-admin-api"])
            .stderr(Stdio::null())
            .spawn()
            .expect("prometheus is installed");
        let server = Self { process, address };
        wait_until(|| server.request("GET", "/-/ready").is_some());
        server
    }

    fn request(&self, method: &str, path: &str) -> Option<String> {
        let (mut stream, mut response) = (TcpStream::connect(self.address).ok()?, String::new());
        write!(stream, "{method} {path} HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut response).ok()?;
        let (head, body) = response.split_once("\r\n\r\n")?;
        head.starts_with("HTTP/1.0 2").then(|| body.to_owned())
    }

    fn query(&self, query: &str, millis: i64) -> Vec<Json> {
        let query: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let body = self.request("GET", &format!("/api/v1/query?query={query}&time={}", millis as f64 / 1000.0));
        serde_json::from_str::<Json>(&body.unwrap()).unwrap()["data"]["result"].as_array().unwrap().clone()
    }

    /// Every float sample that is not a stale marker, in the day up to `millis`.
    fn floats(&self, millis: i64) -> Rows {
        let series = |series: &Json| {
            let pairs =
                series["metric"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
            let row = |pair: &Json| {
                ((pair[0].as_f64().unwrap() * 1000.0).round() as i64, 0, number(pair[1].as_str().unwrap()))
            };
            (Labels::new(pairs).unwrap().to_string(), series["values"].as_array().unwrap().iter().map(row).collect())
        };
        self.query(r#"{__name__=~".+"}[1d]"#, millis).iter().map(series).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "the server took too long");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// Prometheus prints every NaN alike.
fn number(text: &str) -> String {
    if text.starts_with("NaN") { "NaN".into() } else { text.parse::<f64>().unwrap().to_string() }
}

fn as_printed(plan: &Plan) -> Rows {
    let mut rows = rows(plan).unwrap();
    rows.values_mut().flatten().for_each(|row| row.2 = number(&row.2));
    rows
}

fn dump(data: &Path) -> Rows {
    // Version 2.42 fails on a directory without this folder.
    std::fs::create_dir_all(data.join("wal")).unwrap();
    let output = Command::new("promtool").args(["tsdb", "dump"]).arg(data).output().expect("promtool is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut by_text = BTreeMap::<_, Vec<_>>::new();
    for line in std::str::from_utf8(&output.stdout).unwrap().lines() {
        let [time, value, labels] = line.rsplitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        by_text.entry(labels).or_default().push((time.parse().unwrap(), 0, number(value)));
    }
    by_text.into_iter().map(|(labels, rows)| (labels.parse::<Labels>().unwrap().to_string(), rows)).collect()
}

#[test]
#[ignore = "needs prometheus"]
fn a_running_servers_directory_reads_as_it_answers() {
    let folder = tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Server::start(&data, true);
    let scrapes =
        || rows_at(&data).unwrap().into_iter().find(|(series, _)| series.starts_with("up{")).unwrap_or_default().1;
    wait_until(|| scrapes().len() > 8);
    server.request("POST", "/api/v1/admin/tsdb/delete_series?match[]=go_goroutines").unwrap();
    server.request("POST", "/api/v1/admin/tsdb/snapshot").unwrap();
    // A scrape reaches the log just before it can be queried.
    let until = scrapes().iter().rev().nth(2).unwrap().0;
    let mut plan = Plan::new(Dataset::open([&data]).unwrap());
    plan.time_range.end = Time::millis(until + 1);
    let found = as_printed(&plan);
    assert!(found.len() > 100 && found == server.floats(until));
}

#[test]
#[ignore = "needs prometheus"]
fn the_server_and_promtool_read_exported_blocks() {
    let folder = tempdir().unwrap();
    let (data, mut plan) = (folder.path().join("data"), Plan::new(Dataset::open([EXAMPLE]).unwrap()));
    export(&plan, &data, false, |_| ()).unwrap();
    assert!(Server::start(&data, false).floats(plan.dataset.span().max) == as_printed(&plan));
    plan.keeps_stale = true;
    assert!(dump(&data) == as_printed(&plan));
}

#[test]
#[ignore = "needs prometheus"]
fn the_server_reads_exported_histograms_and_stale_markers() {
    const START: i64 = 1_700_000_000_000;
    let series = [false, true].map(|is_float| {
        let word = |count: i64| if is_float { (count as f64).to_bits() } else { count as u64 };
        let mut samples = Samples::default();
        for step in 1..=300 {
            let positive = vec![Bucket { index: 1, count: word(step) }, Bucket { index: 4, count: word(step / 100) }];
            let (count, sum) = (word(step + step / 100 + 2), step as f64 * 1.5);
            let negative = vec![Bucket { index: 0, count: word(2) }];
            let histogram = Histogram { is_float, count, sum, positive, negative, ..Histogram::default() };
            samples.push(START + step * 60_000, Value::Histogram(&histogram), 0);
        }
        samples.push(START + 301 * 60_000, Value::Histogram(&Histogram::stale_marker(is_float)), 0);
        samples
    });
    let folder = tempdir().unwrap();
    let named = [(r#"h{counts="a"}"#, &series[0]), (r#"h{counts="b"}"#, &series[1])];
    let plan = write_archive(&folder.path().join("in.svp"), WriteOptions::default(), &named);
    export(&plan, &folder.path().join("data"), false, |_| ()).unwrap();
    let server = Server::start(&folder.path().join("data"), false);
    for step in [1, 99, 100, 121, 300] {
        let found = server.query("h", START + step * 60_000);
        assert_eq!(found.len(), 2);
        let ours = &series[0].extras.histograms[step as usize - 1];
        let expected: Vec<_> = ours.buckets().map(|bucket| [bucket.lower, bucket.upper, bucket.count as f64]).collect();
        for theirs in found.iter().map(|series| &series["histogram"][1]) {
            let parse = |text: &Json| text.as_str().unwrap().parse::<f64>().unwrap();
            let buckets =
                theirs["buckets"].as_array().unwrap().iter().map(|bucket| [1, 2, 3].map(|at| parse(&bucket[at])));
            assert_eq!(buckets.collect::<Vec<_>>(), expected);
            assert_eq!([parse(&theirs["count"]), parse(&theirs["sum"])], [ours.count as f64, ours.sum]);
        }
    }
    assert!(server.query("h", START + 301 * 60_000).is_empty());
}
