//! A SeaweedFS server on 127.0.0.1, which stops when dropped. `SILVERPACK_WEED` names the program.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const KEY: &str = "dummy-key";
pub const SECRET: &str = "dummy-secret";

pub struct Seaweed {
    process: Child,
    pub port: u16,
    _folder: TempDir,
}

impl Seaweed {
    /// Starts a server, and waits until `is_ready` says that its S3 port works.
    pub fn start(is_ready: impl Fn(u16) -> bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let identities = format!(
            r#"{{"identities": [{{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
                "credentials": [{{"accessKey": "{KEY}", "secretKey": "{SECRET}"}}]}}]}}"#
        );
        std::fs::write(folder.path().join("s3.json"), identities).unwrap();
        let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let names =
            ["s3", "master", "volume", "filer"].map(|name| [format!("-{name}.port"), format!("-{name}.port.grpc")]);
        let process = Command::new(std::env::var_os("SILVERPACK_WEED").unwrap_or("weed".into()))
            .current_dir(folder.path())
            .args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"])
            .args(["-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=100"])
            .args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock", "-volume.minFreeSpace=0"])
            .args(["-master.raftHashicorp", "-master.electionTimeout=1s"])
            .args(names.iter().flatten().zip(ports).map(|(name, port)| format!("{name}={port}")))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("SeaweedFS's `weed` is on the PATH, or named by SILVERPACK_WEED");
        let (server, started) = (Self { process, port: ports[0], _folder: folder }, Instant::now());
        while !is_ready(server.port) {
            assert!(started.elapsed() < Duration::from_secs(120), "SeaweedFS did not start");
            std::thread::sleep(Duration::from_millis(200));
        }
        server
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
