//! A remote's URL, with the credentials taken out of it.

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::Error;

/// Has no `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub struct Address {
    /// Safe to show.
    pub url: String,
    pub(super) user: Option<String>,
    pub(super) token: Option<String>,
}

impl Address {
    /// No error quotes `text`, which may hold a token.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if !text.contains("://") {
            return match text.rsplit_once('@') {
                Some((user, _)) if user.contains(':') => Err(unusable("it has a password and no scheme")),
                Some((_, rest)) if !rest.contains(':') && !text.starts_with(['/', '.']) => {
                    Err(unusable("it has an `@` and no scheme"))
                }
                _ if text.is_empty() => Err(unusable("it is empty")),
                _ => Ok(Self::plain(text)),
            };
        }
        let url = Url::parse(text).map_err(|cause| unusable(&cause.to_string()))?;
        match url.scheme() {
            "file" => Ok(Self::plain(text)),
            // A `/`, `?` or `#` in a token pushes the rest of it out of the URL's credentials.
            _ if url.query().is_some() || url.fragment().is_some() || url.path().contains('@') => {
                Err(unusable("it has a `?`, a `#` or a stray `@`"))
            }
            "ssh" if url.password().is_some() => Err(unusable("SSH takes a key, not a password")),
            "ssh" => Ok(Self::plain(text)),
            "https" => Ok(Self::without_credentials(url)),
            "http" if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) => {
                Ok(Self::without_credentials(url))
            }
            _ => Err(unusable("only HTTPS and SSH keep others from changing what is fetched")),
        }
    }

    fn plain(text: &str) -> Self {
        Self { url: text.to_owned(), user: None, token: None }
    }

    fn without_credentials(mut url: Url) -> Self {
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        // GitHub takes a token in place of the user name.
        let token = url.password().map(decoded).or_else(|| user.clone());
        // These fail only for a URL without a host, which HTTP does not allow.
        let _ = (url.set_username(""), url.set_password(None));
        Self { url: url.into(), user, token }
    }
}

fn unusable(why: &str) -> Error {
    Error {
        message: format!("the repository's URL cannot be used: {why}"),
        hint: "write https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH, and put a token in \
               POOLWRIGHT_GIT_TOKEN"
            .to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_in_front_of_a_bare_host_is_refused_unquoted() {
        let error = Address::parse("s3cret@example.com/org/a.git").err().unwrap();
        assert!(!error.message.contains("s3cret"));
    }

    #[test]
    fn a_token_is_taken_out_of_the_url() {
        for text in ["https://me:s3%2Fcret@example.com/a.git", "HTTPS://s3%2Fcret@example.com/a.git"] {
            let address = Address::parse(text).unwrap();
            assert_eq!((&*address.url, address.token.as_deref()), ("https://example.com/a.git", Some("s3/cret")));
        }
    }

    #[test]
    fn an_unsafe_or_garbled_url_is_refused_without_being_quoted() {
        for text in [
            "http://s3cret@example.com/a",
            "git://example.com/s3cret",
            "https://me:s3cret/x@example.com/a",
            "https://s3cret/x@example.com/a",
            "https://example.com/a?token=s3cret",
            "ssh://me:s3cret@example.com/a",
            "me:s3cret@example.com/a",
        ] {
            assert!(!Address::parse(text).err().expect(text).message.contains("s3cret"), "{text}");
        }
    }
}
