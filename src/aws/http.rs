//! The HTTP client that the SDK's clients and credential providers share.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::{HttpClient, HttpConnectorSettings, SharedHttpConnector};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// For connecting and for reading.
type Timeouts = (Option<Duration>, Option<Duration>);

/// Keeps a connection pool for each pair of timeouts. All services share one. The instance metadata client asks
/// for shorter timeouts, and honouring them is what makes missing credentials fail quickly.
#[derive(Debug)]
pub struct Http {
    tls: TlsContext,
    proxy: ProxyConfig,
    pools: Mutex<HashMap<Timeouts, SharedHttpConnector>>,
}

impl Http {
    /// Trusts the certificates in `ca_bundle` in place of the system's, as the AWS CLI does.
    pub fn new(ca_bundle: Option<&Path>, proxy: ProxyConfig) -> Result<Self, String> {
        let trust = match ca_bundle {
            Some(path) => read_bundle(path).map_err(|cause| format!("{}: {cause}", path.display()))?,
            None => TrustStore::default(),
        };
        let tls = TlsContext::builder().with_trust_store(trust).build().map_err(|error| error.to_string())?;
        Ok(Self { tls, proxy, pools: Mutex::default() })
    }
}

impl HttpClient for Http {
    fn http_connector(&self, settings: &HttpConnectorSettings, components: &RuntimeComponents) -> SharedHttpConnector {
        let connect = || {
            let mut builder = Connector::builder().connector_settings(settings.clone());
            builder.set_sleep_impl(components.sleep_impl());
            let builder = builder.proxy_config(self.proxy.clone()).tls_provider(Provider::Rustls(CryptoMode::Ring));
            SharedHttpConnector::new(builder.tls_context(self.tls.clone()).build())
        };
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.entry((settings.connect_timeout(), settings.read_timeout())).or_insert_with(connect).clone()
    }
}

/// Checks every certificate first, because the SDK panics on one that it cannot parse.
fn read_bundle(path: &Path) -> Result<TrustStore, Box<dyn std::error::Error>> {
    let pem = std::fs::read(path)?;
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no PEM certificate".into());
    }
    Ok(TrustStore::empty().with_pem_certificate(pem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_ca_bundle_is_an_error_that_names_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("roots.pem");
        let refusal = || Http::new(Some(&path), ProxyConfig::disabled()).unwrap_err();
        assert!(refusal().contains("roots.pem"));
        let block = |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
        for contents in [String::new(), block("AAAA"), block("not base64!")] {
            std::fs::write(&path, contents).unwrap();
            assert!(refusal().contains("roots.pem"));
        }
    }
}
