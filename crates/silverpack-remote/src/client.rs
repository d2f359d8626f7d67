//! The HTTP client under every store, with what the library's own leaves out.

use std::io;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, HeaderValue};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Connector {
    /// Whether S3 is to refuse an upload in parts if the object has appeared meanwhile.
    pub(crate) never_overwrites: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options| ReqwestConnector::default().connect(options);
        let allows_http = options.get_config_value(&ClientConfigKey::AllowHttp).is_some_and(|value| value == "true");
        // A machine without CA certificates can still speak plain HTTP. It then trusts no server over TLS.
        let without_certificates = options.clone().with_no_system_certificates(true);
        let inner =
            connect(options).or_else(|error| if allows_http { connect(&without_certificates) } else { Err(error) })?;
        Ok(HttpClient::new(Client { inner, never_overwrites: self.never_overwrites }))
    }
}

#[derive(Debug)]
struct Client {
    inner: HttpClient,
    never_overwrites: bool,
}

#[async_trait]
impl HttpService for Client {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let has_parameter =
            |name| request.uri().query().unwrap_or_default().split('&').any(|pair| pair.starts_with(name));
        let (is_listing, is_of_upload) = (has_parameter("list-type="), has_parameter("uploadId="));
        if self.never_overwrites && is_of_upload && request.method() == "POST" {
            request.headers_mut().insert("if-none-match", HeaderValue::from_static("*"));
        }
        let response = self.inner.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        if is_dead_end(&String::from_utf8_lossy(&body)) {
            let why =
                "the server cut its listing short, and gave no token to go on with; it must support ListObjectsV2";
            return Err(HttpError::new(HttpErrorKind::Decode, io::Error::other(why)));
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// The library takes any page without a token for the last. Names in a listing have `<` escaped, so they cannot mislead.
fn is_dead_end(listing: &str) -> bool {
    let text_of = |tag| listing.split_once(tag).and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default().trim();
    text_of("<IsTruncated>").eq_ignore_ascii_case("true") && text_of("<NextContinuationToken>").is_empty()
}
