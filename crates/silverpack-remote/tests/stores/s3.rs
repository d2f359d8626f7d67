use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use silverpack::storage::Storage;
use silverpack::{Dataset, Error, Result};
use silverpack_remote::Remote;

use crate::seaweed::{KEY, SECRET, Seaweed};
use crate::web::{Relay, response, serve};
use crate::{EVERYTHING, EXAMPLE, archive, expected, open, scan};

fn client(port: u16) -> Remote {
    let endpoint = format!("http://127.0.0.1:{port}");
    let settings = [("aws_endpoint_url_s3", &*endpoint), ("access_key_id", KEY), ("secret_access_key", SECRET)];
    Remote::default().with_settings(settings.map(|(name, value)| (name.into(), value.into())))
}

fn put(remote: &Remote, url: &str, bytes: &[u8], replace: bool) -> Result<u64> {
    let mut output = remote.create(url.as_ref(), replace)?;
    output.write_all(bytes).map_err(Error::Write)?;
    output.commit()
}

#[test]
fn a_listing_that_is_cut_short_without_a_way_on_is_an_error() {
    let listing = "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>data/a.svp</Key><Size>9</Size>\
                   <LastModified>2025-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>";
    let port = serve(move |head, _| match head.contains("list-type=2") {
        true => response("200 OK", "", listing.as_bytes()),
        false => response("404 Not Found", "", b""),
    });
    let message = client(port).list("s3://test/data/".as_ref()).map(|_| ()).unwrap_err().to_string();
    assert!(message.contains("listing"), "{message}");
}

/// The server, reached directly or through a relay.
struct Bucket {
    direct: Remote,
    relay: Arc<Relay>,
    relay_port: u16,
}

/// One test, because the server takes seconds to start. It makes a bucket at the first write.
#[test]
#[ignore = "needs SeaweedFS"]
fn against_a_real_server() {
    let is_up = |port| TcpStream::connect(("127.0.0.1", port)).is_ok();
    let server = Seaweed::start(|port| is_up(port) && put(&client(port), "s3://test/ready", b"yes", true).is_ok());
    let (relay, relay_port) = Relay::start(server.port);
    let bucket = Bucket { direct: client(server.port), relay, relay_port };
    let bytes = archive(60, 0);
    put(&bucket.direct, "s3://test/a.svp", &bytes, false).unwrap();

    one_metric_takes_few_requests_and_bytes(&bucket, &bytes);
    failed_requests_are_made_again_and_then_reported(&bucket, &bytes);
    an_object_replaced_during_a_read_is_an_error(&bucket);
    a_listing_runs_over_pages(&bucket);
    a_bucket_of_blocks_reads_as_its_folder_does(&bucket);
    outputs_appear_whole_or_not_at_all(&bucket);
    mistakes_are_named(&bucket);
}

fn one_metric_takes_few_requests_and_bytes(bucket: &Bucket, bytes: &[u8]) {
    let dataset = open(client(bucket.relay_port), "s3://test/a.svp").unwrap();
    assert!(scan(&dataset, "m030").unwrap() == expected(bytes, "m030"));
    let log = bucket.relay.take_log();
    assert!(log.len() <= 3 && log.iter().map(|(_, size)| size).sum::<usize>() < bytes.len() / 3, "{log:?}");
    assert!(scan(&dataset, EVERYTHING).unwrap() == expected(bytes, EVERYTHING));
    assert!(bucket.relay.take_log().len() <= 3);
}

fn failed_requests_are_made_again_and_then_reported(bucket: &Bucket, bytes: &[u8]) {
    let dataset = open(client(bucket.relay_port), "s3://test/a.svp").unwrap();
    bucket.relay.refusals.store(2, Ordering::Relaxed);
    bucket.relay.breaks.store(1, Ordering::Relaxed);
    assert!(scan(&dataset, "m010").unwrap() == expected(bytes, "m010"));
    assert_eq!(bucket.relay.refusals.load(Ordering::Relaxed) + bucket.relay.breaks.load(Ordering::Relaxed), 0);

    bucket.relay.refusals.store(usize::MAX, Ordering::Relaxed);
    let message = scan(&dataset, "m040").unwrap_err().to_string();
    assert_eq!(message, "s3://test/a.svp: the server answered 503 Service Unavailable (SlowDown)");
    bucket.relay.refusals.store(0, Ordering::Relaxed);
    assert!(scan(&dataset, "m040").unwrap() == expected(bytes, "m040"));
}

fn an_object_replaced_during_a_read_is_an_error(bucket: &Bucket) {
    for source in ["s3://test/changing/a.svp", "s3://test/changing"] {
        put(&bucket.direct, "s3://test/changing/a.svp", &archive(20, 1), true).unwrap();
        let dataset = open(client(bucket.relay_port), source).unwrap();
        scan(&dataset, "m000").unwrap();
        put(&bucket.direct, "s3://test/changing/a.svp", &archive(2, 2), true).unwrap();
        let message = scan(&dataset, EVERYTHING).unwrap_err().to_string();
        assert_eq!(message, "s3://test/changing/a.svp: it was changed or replaced while being read; open it again");
    }
}

fn a_listing_runs_over_pages(bucket: &Bucket) {
    for number in 0..1100 {
        put(&bucket.direct, &format!("s3://test/many/{number}.txt"), b"", true).unwrap();
    }
    let bytes = archive(1, 3);
    put(&bucket.direct, "s3://test/many/z y+x%20#=é/last.svp", &bytes, false).unwrap();
    bucket.relay.take_log();
    // Unless it is asked for less, this server's pages are longer than Amazon's.
    let entries = client(bucket.relay_port).list("s3://test/many".as_ref()).unwrap().unwrap();
    assert_eq!(entries.len(), 1101);
    let log = bucket.relay.take_log();
    assert!(log.iter().any(|(request, _)| request.contains("continuation-token")), "{log:?}");
    let dataset = open(client(bucket.relay_port), "s3://test/many/").unwrap();
    assert!(scan(&dataset, EVERYTHING).unwrap() == expected(&bytes, EVERYTHING));
}

fn upload_folder(remote: &Remote, folder: &Path, url: &str) {
    for entry in remote.list(folder).unwrap().unwrap() {
        let url = format!("{url}/{}", entry.name());
        match entry.is_folder {
            true => upload_folder(remote, &entry.path, &url),
            false => drop(put(remote, &url, &std::fs::read(&entry.path).unwrap(), false).unwrap()),
        }
    }
}

fn a_bucket_of_blocks_reads_as_its_folder_does(bucket: &Bucket) {
    upload_folder(&bucket.direct, EXAMPLE.as_ref(), "s3://thanos");
    let (local, remote) = (Dataset::open([EXAMPLE]).unwrap(), open(client(bucket.relay_port), "s3://thanos").unwrap());
    bucket.relay.take_log();
    for selector in ["node_load1", EVERYTHING] {
        assert!(scan(&remote, selector).unwrap() == scan(&local, selector).unwrap());
    }
    let log = bucket.relay.take_log();
    assert!(log.len() <= 10, "{log:?}");
    remote.verify(|_| ()).unwrap();
}

fn outputs_appear_whole_or_not_at_all(bucket: &Bucket) {
    let (remote, url) = (client(bucket.relay_port), "s3://test/large.bin");
    let large = b"0123456789abcdefg".repeat(2 << 20);
    let mut abandoned = remote.create(url.as_ref(), false).unwrap();
    abandoned.write_all(&large).unwrap();
    drop(abandoned);
    assert!(bucket.relay.take_log().iter().any(|(request, _)| request.starts_with("DELETE")));
    assert!(remote.open(url.as_ref()).is_err());

    let outrun = remote.create(url.as_ref(), false).unwrap();
    assert_eq!(put(&bucket.direct, url, &large, false).unwrap(), large.len() as u64);
    assert!(matches!(outrun.commit(), Err(Error::Exists { .. })));
    assert!(matches!(put(&remote, url, b"new", false), Err(Error::Exists { .. })));
    assert!(bucket.direct.open(url.as_ref()).unwrap().read(0, large.len() as u64).unwrap() == large);
}

fn mistakes_are_named(bucket: &Bucket) {
    let message = |remote, url| open(remote, url).unwrap_err().to_string();
    let with = |name: &str| client(bucket.relay_port).with_settings([(name.into(), "wrong".into())]);
    for url in ["s3://test/none.svp", "s3://test/none", "s3://test/none/"] {
        assert_eq!(message(client(bucket.relay_port), url), format!("{url}: no such object or prefix"));
    }
    put(&bucket.direct, "s3://test/empty.svp", b"", false).unwrap();
    assert!(message(client(bucket.relay_port), "s3://test/empty.svp").contains("not a .svp archive"));
    assert!(message(with("secret_access_key"), "s3://test/a.svp").ends_with("check the credentials"));
    assert!(message(with("secret_access_key"), "s3://test/").ends_with("check the credentials"));
    assert!(message(with("regoin"), "s3://test/a.svp").ends_with("no setting `regoin`"));
}
