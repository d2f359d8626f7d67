use std::sync::{Arc, Mutex};

use silverpack_remote::Remote;

use crate::web::{header, response, serve};
use crate::{EVERYTHING, archive, expected, open, scan};

/// Serves one file to those with the right login or signature. Like many web servers, it ignores `If-Match`.
fn serve_file(file: Arc<Mutex<(u32, Vec<u8>)>>) -> u16 {
    serve(move |head, _| {
        // "user:pa/ss"
        if !head.contains("?sig=a%2Fb ") && header(head, "authorization") != Some("Basic dXNlcjpwYS9zcw==") {
            return response("403 Forbidden", "", format!("<Code>Denied</Code> you sent {head}").as_bytes());
        }
        if !head.starts_with("GET /my%20data/a.svp") {
            return response("404 Not Found", "", head.as_bytes());
        }
        let (version, bytes) = &*file.lock().unwrap();
        let range = match header(head, "range").unwrap()["bytes=".len()..].split_once('-').unwrap() {
            ("", tail) => bytes.len().saturating_sub(tail.parse().unwrap())..bytes.len(),
            (first, last) => first.parse().unwrap()..last.parse::<usize>().unwrap() + 1,
        };
        let place = format!("content-range: bytes {}-{}/{}", range.start, range.end - 1, bytes.len());
        response("206 Partial Content", &format!("etag: \"{version}\"\r\n{place}\r\n"), &bytes[range])
    })
}

#[test]
fn logins_and_signed_queries_are_sent_but_never_shown() {
    let bytes = archive(4, 0);
    let port = serve_file(Arc::new(Mutex::new((0, bytes.clone()))));
    let name = format!("http://127.0.0.1:{port}/my%20data/a.svp");
    for url in [format!("{name}?sig=a%2Fb"), name.replace("//", "//user:pa%2Fss@")] {
        let dataset = open(Remote::default(), &url).unwrap();
        assert_eq!(dataset.sources().next().unwrap().info().path.to_str(), Some(&*name));
        assert!(scan(&dataset, EVERYTHING).unwrap() == expected(&bytes, EVERYTHING));
        let missing = open(Remote::default(), &url.replace("a.svp", "b.svp")).unwrap_err();
        assert_eq!(missing.to_string(), format!("{}: no such object or prefix", name.replace("a.svp", "b.svp")));
    }
    for url in [format!("{name}?sig=SECRET"), name.replace("//", "//user:SECRET@")] {
        let message = open(Remote::default(), &url).unwrap_err().to_string();
        assert_eq!(message, format!("{name}: the server answered 403 Forbidden (Denied); check the credentials"));
    }
}

#[test]
fn a_replaced_file_is_noticed_where_the_server_ignores_conditions() {
    let file = Arc::new(Mutex::new((0, archive(4, 0))));
    let url = format!("http://127.0.0.1:{}/my%20data/a.svp?sig=a%2Fb", serve_file(file.clone()));
    let dataset = open(Remote::default(), &url).unwrap();
    file.lock().unwrap().0 += 1;
    assert!(scan(&dataset, EVERYTHING).unwrap_err().to_string().contains("replaced while being read"));
}

#[test]
fn a_server_without_ranges_is_named_as_the_cause() {
    let port = serve(|head, _| {
        let whole = response("200 OK", "", &[0; 100]);
        whole[..whole.len() - if head.starts_with("HEAD") { 100 } else { 0 }].to_vec()
    });
    let message = open(Remote::default(), &format!("http://127.0.0.1:{port}/a.svp")).unwrap_err().to_string();
    assert!(message.contains("Range request not supported"), "{message}");
}

#[test]
fn a_server_that_refuses_ranges_from_the_end_is_asked_for_the_size() {
    for status in ["501 Not Implemented", "416 Range Not Satisfiable", "400 Bad Request"] {
        let (bytes, served) = (archive(4, 0), archive(4, 0));
        let port = serve(move |head, _| match header(head, "range").map(|it| it[6..].split_once('-').unwrap()) {
            None => response("200 OK", "", &served)
                .split_inclusive(|&byte| byte == b'\n')
                .take(4)
                .flatten()
                .copied()
                .collect(),
            Some(("", _)) => response(status, "", b""),
            Some((first, last)) => {
                let place = format!("content-range: bytes {first}-{last}/{}\r\n", served.len());
                response("206 Partial Content", &place, &served[first.parse().unwrap()..=last.parse().unwrap()])
            }
        });
        let dataset = open(Remote::default(), &format!("http://127.0.0.1:{port}/a.svp")).unwrap();
        assert!(scan(&dataset, EVERYTHING).unwrap() == expected(&bytes, EVERYTHING));
    }
}
