//! A URL, taken apart into the store that serves it, a key there, and a name that is safe to show.

use std::io;
use std::path::{Path, PathBuf};

use object_store::path::Path as Key;
use silverpack::storage::shown;
use silverpack::{EXTENSION, Error, Result};
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Google,
    Azure,
    Http,
}

#[derive(Clone)]
pub(crate) struct Location {
    pub(crate) service: Service,
    /// The URL without its path. For HTTP it keeps any user, password and query.
    pub(crate) root: Url,
    pub(crate) key: Key,
    /// The URL without those secrets.
    pub(crate) name: PathBuf,
}

impl Location {
    /// Keys in a bucket are taken literally, as the clouds' own tools take them. HTTP paths are percent-decoded.
    pub(crate) fn parse(path: &Path) -> Result<Self> {
        let text = path.to_string_lossy();
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let refuse = |why: &str| Error::io(&shown(path))(io::Error::new(io::ErrorKind::InvalidInput, why));
        let service = match &*scheme.to_ascii_lowercase() {
            "s3" | "s3a" => Service::S3,
            "gs" => Service::Google,
            "az" | "azure" | "abfs" | "abfss" => Service::Azure,
            "http" | "https" => Service::Http,
            _ => return Err(refuse("unknown kind of URL; use s3://, gs://, az://, https:// or a plain path")),
        };
        let mut root = Url::parse(&text).map_err(|error| refuse(&format!("not a URL: {error}")))?;
        let (key, name) = if service == Service::Http {
            let name = format!("{}{}", root.origin().ascii_serialization(), root.path());
            (Key::from_url_path(root.path()), name)
        } else {
            // Hadoop's form for Azure is `container@account`.
            let has_user = !root.username().is_empty() && service != Service::Azure;
            let is_signed = root.query().is_some_and(|query| query.contains('='));
            if has_user || is_signed || root.password().is_some() || root.port().is_some() {
                return Err(refuse("give credentials and endpoints in the environment, or a signed URL as https://"));
            }
            root.set_query(None);
            (Key::parse(rest.split_once('/').unwrap_or_default().1), text.to_string())
        };
        root.set_path("");
        root.set_fragment(None);
        let key = key.map_err(|_| refuse("a key cannot have an empty part, `.`, `..` or a control character"))?;
        Ok(Self { service, root, key, name: name.into() })
    }

    /// Whether its name is that of an archive.
    pub(crate) fn is_archive(&self) -> bool {
        self.key.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION))
    }

    /// Whether it carries credentials, which the names in a listing could not repeat.
    pub(crate) fn has_secrets(&self) -> bool {
        let has_user = !self.root.username().is_empty() || self.root.password().is_some();
        self.service == Service::Http && (has_user || self.root.query().is_some())
    }

    /// Whether it can only be a prefix.
    pub(crate) fn is_prefix(&self) -> bool {
        self.key.as_ref().is_empty() || self.name.as_os_str().as_encoded_bytes().ends_with(b"/")
    }

    /// Another key in the same store.
    pub(crate) fn with_key(&self, key: Key) -> Self {
        let name = if self.service == Service::Http {
            let mut url = self.root.clone();
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.extend(key.parts());
            }
            url.into()
        } else {
            format!("{}/{key}", self.root)
        };
        Self { service: self.service, root: self.root.clone(), key, name: name.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_literal_in_buckets_and_decoded_over_http() {
        for (url, root, key) in [
            ("s3://bucket", "s3://bucket", ""),
            ("s3://bucket/a b/100%25#1?.svp", "s3://bucket", "a b/100%25#1?.svp"),
            ("gs://bucket/day=1/", "gs://bucket", "day=1"),
            ("abfss://box@account.dfs.core.windows.net/a", "abfss://box@account.dfs.core.windows.net", "a"),
            ("https://host:8443/a%20b.svp", "https://host:8443/", "a b.svp"),
        ] {
            let location = Location::parse(url.as_ref()).unwrap();
            assert_eq!((location.root.as_str(), location.key.as_ref()), (root, key));
            assert_eq!(location.with_key(location.key.clone()).name, Path::new(url));
        }
    }

    #[test]
    fn no_name_or_refusal_shows_a_secret() {
        for url in [
            "https://user:SECRET@host/a.svp",
            "https://host/a.svp?sig=SECRET",
            "https://user:SEC/RET@host/a.svp",
            "s3://id:SECRET@bucket/a.svp",
            "s3://id:SECRET/SECRET@bucket/a.svp",
            "s3://id:12/SECRET@bucket/a.svp",
            "az://box/a.svp?sig=SECRET",
            "ftp://user:SECRET@host/a.svp",
        ] {
            let shown = Location::parse(url.as_ref()).map(|location| location.name.display().to_string());
            let shown = shown.unwrap_or_else(|error| error.to_string());
            assert!(shown.contains("/a.svp") && !shown.contains("SEC"), "{shown}");
        }
    }
}
