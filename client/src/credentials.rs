//! How a client knows its cluster, and the cluster it.

use crate::Error;
use std::sync::Arc;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, ClientTlsConfig};
use tonic::{Request, Status};

/// What a generated client is made from in [`crate::Client::call`].
pub type Channel = InterceptedService<tonic::transport::Channel, Credentials>;

/// How a client checks its cluster, and proves who it is. By default there are no credentials, and connections are
/// plain. With any, connections use TLS, so a token is never sent in the clear.
#[derive(Clone, Default)]
pub struct Credentials {
    pub(crate) tls: Option<ClientTlsConfig>,
    authorization: Option<AsciiMetadataValue>,
    /// See [`crate::Client::with_metadata`].
    metadata: Option<Arc<MetadataMap>>,
}

impl Credentials {
    /// Trusts the authorities in this PEM, in place of the system's.
    pub fn authority(self, pem: impl AsRef<[u8]>) -> Credentials {
        self.tls(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
    }

    /// Uses all of these TLS settings, such as a certificate of the client's own.
    pub fn tls(self, tls: ClientTlsConfig) -> Credentials {
        Credentials { tls: Some(tls), ..self }
    }

    /// Sends this bearer token with every call. Unless an authority is given, the system's are trusted.
    pub fn token(self, token: &str) -> Result<Credentials, Error> {
        let token = token.trim();
        let is_one_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let mut value: AsciiMetadataValue = match format!("Bearer {token}").parse() {
            Ok(value) if is_one_word => value,
            _ => return Err(Error::Credentials("a token is one word of ASCII".to_owned())),
        };
        value.set_sensitive(true);
        let tls = self.tls.unwrap_or_else(|| ClientTlsConfig::new().with_native_roots());
        Ok(Credentials {
            tls: Some(tls),
            authorization: Some(value),
            ..self
        })
    }

    /// Only what each call needs.
    pub(crate) fn for_calls(&self, metadata: Option<Arc<MetadataMap>>) -> Credentials {
        Credentials {
            tls: None,
            authorization: self.authorization.clone(),
            metadata,
        }
    }
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(metadata) = &self.metadata {
            request
                .metadata_mut()
                .as_mut()
                .extend(MetadataMap::clone(metadata).into_headers());
        }
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        Ok(request)
    }
}
