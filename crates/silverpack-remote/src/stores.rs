//! One client for each bucket or host, configured by the environment and then by explicit settings.

use std::collections::HashMap;
use std::io;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, HeaderMap, HeaderValue, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;
use silverpack::{Error, Result};
use url::Url;

use crate::client::Connector;
use crate::failure::describe;
use crate::location::{Location, Service};

/// A few seconds of backing off: the library's ten would keep a mistyped endpoint waiting for most of a minute.
const RETRIES: usize = 6;
/// Many large requests share the link, so each needs longer than the library's 30 seconds.
const TIMEOUT: &str = "120s";

#[derive(Default)]
pub(crate) struct Stores {
    pub(crate) settings: Vec<(String, String)>,
    built: Mutex<HashMap<Url, Arc<dyn ObjectStore>>>,
}

impl Stores {
    pub(crate) fn get(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = built.get(&location.root) {
            return Ok(store.clone());
        }
        let store = self.build(location, false).map_err(Error::io(&location.name))?;
        built.insert(location.root.clone(), store.clone());
        Ok(store)
    }

    /// As [`get`](Self::get), but on S3 an upload in parts fails rather than replace an object.
    pub(crate) fn never_overwriting(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        self.build(location, location.service == Service::S3).map_err(Error::io(&location.name))
    }

    fn build(&self, location: &Location, never_overwrites: bool) -> io::Result<Arc<dyn ObjectStore>> {
        let retry =
            RetryConfig { max_retries: RETRIES, retry_timeout: Duration::from_secs(300), ..RetryConfig::default() };
        let mut root = location.root.clone();
        // The builders have these methods in common, but no trait.
        macro_rules! build {
            ($builder:expr, $prefix:expr) => {{
                let settings = self.settings_for($prefix, root.as_str())?.into_iter();
                let builder = settings.fold($builder, |builder, (key, value)| builder.with_config(key, value));
                let builder = builder.with_http_connector(Connector { never_overwrites });
                Arc::new(builder.with_url(root).with_retry(retry).build().map_err(describe)?)
            }};
        }
        Ok(match location.service {
            Service::S3 => build!(AmazonS3Builder::from_env(), Some("AWS_")),
            Service::Google => build!(GoogleCloudStorageBuilder::from_env(), Some("GOOGLE_")),
            Service::Azure => build!(MicrosoftAzureBuilder::from_env(), Some("AZURE_")),
            Service::Http => {
                let client = ClientOptions::new().with_default_headers(take_login(&mut root)?);
                build!(HttpBuilder::new().with_client_options(client), None)
            }
        })
    }

    /// Our defaults, then the variables that start with `prefix`, then the explicit settings.
    fn settings_for<Key: FromStr>(&self, prefix: Option<&str>, root: &str) -> io::Result<Vec<(Key, String)>> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| prefix.is_some_and(|prefix| name.starts_with(prefix)))?;
            Some((name.to_ascii_lowercase(), value.into_string().ok()?)).filter(|(name, _)| name.parse::<Key>().is_ok())
        });
        let explicit = self.settings.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone()));
        let given: Vec<_> = variables.chain(explicit).collect();
        // Whoever writes http:// has chosen to go without TLS.
        let endpoints = given.iter().filter(|(name, _)| name.contains("endpoint")).map(|(_, value)| &**value);
        let allows_http = endpoints.chain([root]).any(|url| url.starts_with("http://"));
        let defaults = [("timeout".into(), TIMEOUT.into()), ("allow_http".into(), allows_http.to_string())];
        let parse = |(name, value): (String, String)| match name.parse() {
            Ok(key) => Ok((key, value)),
            Err(_) => Err(io::Error::new(io::ErrorKind::InvalidInput, format!("this store has no setting `{name}`"))),
        };
        defaults.into_iter().chain(given).map(parse).collect()
    }
}

/// Moves a URL's user and password into a header.
fn take_login(url: &mut Url) -> io::Result<HeaderMap> {
    let (login, mut headers) = (format!("{}:{}", url.username(), url.password().unwrap_or_default()), HeaderMap::new());
    if login != ":" && url.set_username("").and(url.set_password(None)).is_ok() {
        let encoded = base64::prelude::BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        let mut value = HeaderValue::try_from(format!("Basic {encoded}")).map_err(io::Error::other)?;
        value.set_sensitive(true);
        headers.insert("authorization", value);
    }
    Ok(headers)
}
