//! Small HTTP servers on 127.0.0.1, which take one request a connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Answers each request's head and body with the bytes that `reply` gives. Returns the port.
pub fn serve(reply: impl Fn(&str, &[u8]) -> Vec<u8> + Send + Sync + 'static) -> u16 {
    let (listener, reply) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(reply));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let reply = reply.clone();
            std::thread::spawn(move || {
                let (mut reader, mut head) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut head)? > 2 {}
                if head.is_empty() {
                    return Ok(());
                }
                let mut body = vec![0; header(&head, "content-length").map_or(0, |len| len.parse().unwrap())];
                reader.read_exact(&mut body)?;
                (&stream).write_all(&reply(&head, &body))
            });
        }
    });
    port
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

pub fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// Passes requests on to another port, noting them, and fails some on demand.
#[derive(Default)]
pub struct Relay {
    /// Each request's first line and the size of its reply.
    log: Mutex<Vec<(String, usize)>>,
    /// How many of the next requests get status 503.
    pub refusals: AtomicUsize,
    /// How many of the next replies break off halfway.
    pub breaks: AtomicUsize,
}

impl Relay {
    pub fn start(target: u16) -> (Arc<Self>, u16) {
        let relay = Arc::new(Self::default());
        let take = |count: &AtomicUsize| count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1));
        let state = relay.clone();
        let port = serve(move |head, body| {
            if take(&state.refusals).is_ok() {
                return response("503 Service Unavailable", "", b"<Error><Code>SlowDown</Code></Error>");
            }
            let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", target)).unwrap(), Vec::new());
            stream.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.trim_end()).as_bytes()).unwrap();
            stream.write_all(body).unwrap();
            // Now and then the server leaves a request hanging. Hanging up makes the client ask again.
            stream.set_read_timeout(Some(Duration::from_secs(15))).unwrap();
            if stream.read_to_end(&mut reply).is_err() && reply.is_empty() {
                return reply;
            }
            state.log.lock().unwrap().push((head.lines().next().unwrap().to_owned(), reply.len()));
            reply.truncate(if take(&state.breaks).is_ok() { reply.len() / 2 } else { reply.len() });
            reply
        });
        (relay, port)
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> Vec<(String, usize)> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}
