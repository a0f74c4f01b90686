//! Connections to Kafka's and MQTT's brokers: to allowed addresses only, and with TLS if it is asked for.

use crate::destinations::Destinations;
use gridtide_kafka::{Dial, Socket};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::Status;

/// For each of a host's addresses, and again for the handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PEM_BYTES: usize = 64 << 10;

static SYSTEM_AUTHORITIES: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!("some of the system's certificates are unreadable: {error}");
    }
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(found.certs);
    Arc::new(authorities)
});

/// The authorities in a text of PEM, which must have at least one.
pub(crate) fn parse_authorities(pem: &str) -> Result<RootCertStore, Status> {
    let invalid = |problem: String| Status::invalid_argument(format!("the broker's authority: {problem}"));
    if pem.len() > MAX_PEM_BYTES {
        return Err(invalid(format!("it has at most {MAX_PEM_BYTES} bytes")));
    }
    // The text is shown to every caller who may see the connector.
    if pem.contains("PRIVATE KEY") {
        return Err(invalid("it holds a private key; give only certificates".to_owned()));
    }
    let mut authorities = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        let certificate = certificate.map_err(|error| invalid(error.to_string()))?;
        authorities
            .add(certificate)
            .map_err(|error| invalid(error.to_string()))?;
    }
    if authorities.is_empty() {
        return Err(invalid("it holds no certificate in PEM".to_owned()));
    }
    Ok(authorities)
}

pub(crate) struct Dialer {
    destinations: Destinations,
    tls: Option<TlsConnector>,
}

impl Dialer {
    /// With TLS it trusts the authorities in `ca_pem`, or if that is empty the system's.
    pub fn new(destinations: &Destinations, has_tls: bool, ca_pem: &str) -> Result<Dialer, Status> {
        let mut dialer = Dialer {
            destinations: destinations.clone(),
            tls: None,
        };
        if has_tls {
            let authorities = if ca_pem.is_empty() {
                SYSTEM_AUTHORITIES.clone()
            } else {
                Arc::new(parse_authorities(ca_pem)?)
            };
            let provider = CryptoProvider::get_default().expect("the gateway installs one as it starts");
            let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
            let config = config
                .expect("the provider has them")
                .with_root_certificates(authorities);
            dialer.tls = Some(Arc::new(config.with_no_client_auth()).into());
        }
        Ok(dialer)
    }

    /// Connects to the first of a host's allowed addresses that answers.
    async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Status> {
        let mut problem = "it has no address".to_owned();
        for mut address in self.destinations.resolve(host).await? {
            address.set_port(port);
            let connecting = async {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Ok(stream)
            };
            match in_time(connecting).await {
                Ok(stream) => return Ok(stream),
                Err(failure) => problem = failure,
            }
        }
        Err(Status::unavailable(format!(
            "the broker at {host}:{port} is out of reach: {problem}"
        )))
    }
}

#[tonic::async_trait]
impl Dial for Dialer {
    async fn dial(&self, host: &str, port: u16) -> Result<Box<dyn Socket>, Status> {
        let stream = self.connect(host, port).await?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(stream));
        };
        let failed =
            |problem: String| Status::unavailable(format!("TLS with the broker at {host}:{port} fails: {problem}"));
        let name = ServerName::try_from(host.to_owned()).map_err(|error| failed(error.to_string()))?;
        Ok(Box::new(in_time(tls.connect(name, stream)).await.map_err(failed)?))
    }
}

async fn in_time<T>(step: impl Future<Output = std::io::Result<T>>) -> Result<T, String> {
    match tokio::time::timeout(CONNECT_TIMEOUT, step).await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err("it does not answer".to_owned()),
    }
}
