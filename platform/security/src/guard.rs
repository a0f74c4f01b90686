//! Judges each call, by the same rules for gRPC and HTTP.

use crate::origins::trust_of;
use crate::site::{Site, Visit};
use crate::users::KnownUsers;
use crate::{
    AllowedOrigin, Caller, Clearance, Credentials, Need, PageTrust, Peer, Port, UserDirectory, UserToken, token_cookie,
};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use ipnet::IpNet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::metadata::MetadataMap;
use url::Url;

/// What the operator has chosen.
pub struct Policy {
    /// Without them, anyone who can connect may do anything.
    pub credentials: Option<Arc<Credentials>>,
    /// Where old REST clients may call their routes from without a token.
    pub old_clients: Vec<IpNet>,
    /// What the URLs in answers begin with. By default, the one that the request was sent to.
    pub public_url: Option<Url>,
    /// The other origins whose web pages may call the server.
    pub allowed_origins: Vec<AllowedOrigin>,
    /// For each port.
    pub max_connections: usize,
}

/// Why a caller was turned away.
#[derive(Clone, Copy)]
pub enum Reason {
    Handshake,
    Token,
    Role,
    Connections,
}

/// What an HTTP route takes in place of a token in the header `Authorization`.
#[derive(Clone, Copy, PartialEq)]
pub enum Alternative {
    None,
    /// An address among those of the old clients, which know no tokens.
    OldClient,
    /// A token in [its cookie](token_cookie).
    Cookie,
}

/// An HTTP request that has been let in.
pub struct Admitted {
    /// What the URLs in its answer begin with.
    pub base_url: String,
    /// An old client that is let in by its address counts as an admin.
    pub caller: Caller,
}

pub struct Guard {
    policy: Policy,
    is_http_on_loopback: bool,
    /// By port.
    pub(crate) places: [Arc<Semaphore>; 2],
    /// By reason.
    refusals: [AtomicU64; 4],
    pub(crate) users: KnownUsers,
}

impl Guard {
    pub fn start(policy: Policy, is_http_on_loopback: bool) -> Arc<Guard> {
        if let Some(credentials) = &policy.credentials {
            tokio::spawn(credentials.clone().follow_tokens());
        }
        let places = [(); 2].map(|()| Arc::new(Semaphore::new(policy.max_connections)));
        Arc::new(Guard {
            policy,
            is_http_on_loopback,
            places,
            refusals: Default::default(),
            users: KnownUsers::default(),
        })
    }

    /// Replaces the users that are let in. With `withdraws_tokens`, connections whose tokens have gone are closed.
    pub fn set_users(&self, directory: Arc<dyn UserDirectory>, withdraws_tokens: bool) {
        self.users.replace(directory, withdraws_tokens);
    }

    pub fn credentials(&self) -> Option<&Credentials> {
        self.policy.credentials.as_deref()
    }

    /// Whether pages of any other origin may call the server.
    pub fn allows_other_origins(&self) -> bool {
        !self.policy.allowed_origins.is_empty()
    }

    /// How far a page of another origin is trusted. None if it may not call the server.
    pub fn trust_of(&self, origin: &str) -> Option<PageTrust> {
        trust_of(origin, &self.policy.allowed_origins)
    }

    /// How many connections count towards the limit.
    pub fn connections(&self, port: Port) -> usize {
        self.policy.max_connections - self.places[port as usize].available_permits()
    }

    pub fn refusals(&self, reason: Reason) -> u64 {
        self.refusals[reason as usize].load(Ordering::Relaxed)
    }

    /// Counts a refusal, and tells whether to log it. Ever fewer are, so that strangers cannot fill the log.
    pub(crate) fn count(&self, reason: Reason) -> bool {
        (self.refusals[reason as usize].fetch_add(1, Ordering::Relaxed) + 1).is_power_of_two()
    }

    /// Lets a gRPC call in, and notes its caller on it. Only a node may bring a note of its own.
    pub async fn admit_call(&self, call: &mut Parts) -> Result<(), Status> {
        let caller = self
            .admit(peer_of(call)?, bearer(&call.headers), Need::of_call(call.uri.path()))
            .await?;
        if caller != Caller::Role(Clearance::Node) {
            let mut metadata = MetadataMap::from_headers(std::mem::take(&mut call.headers));
            caller.note_on(&mut metadata);
            call.headers = metadata.into_headers();
        }
        Ok(())
    }

    /// Lets an HTTP request in.
    pub async fn admit_request(
        &self,
        request: &Parts,
        need: Need,
        alternative: Alternative,
    ) -> Result<Admitted, Status> {
        let peer = peer_of(request)?;
        let token = bearer(&request.headers);
        let is_old_client = alternative == Alternative::OldClient
            && token.is_none()
            && self
                .policy
                .old_clients
                .iter()
                .any(|range| range.contains(&peer.address));
        let is_certified = |host: &str| {
            self.credentials()
                .is_some_and(|credentials| credentials.is_known_as(host))
        };
        let site = Site {
            is_encrypted: peer.is_encrypted,
            public_url: self.policy.public_url.as_ref(),
            allowed_origins: &self.policy.allowed_origins,
            // Where being near is what lets a caller in, a browser that is near must not be fooled.
            checks_host: self.is_http_on_loopback || is_old_client,
            is_certified: &is_certified,
        };
        let visit = site.check(request, need.role == Clearance::Anyone);
        let Visit { base_url, trust } = visit.map_err(Status::permission_denied)?;

        let caller = match (trust, alternative) {
            (PageTrust::Full, Alternative::OldClient) if is_old_client => {
                self.check_room(peer, need.role)?;
                Caller::Role(Clearance::Admin)
            }
            (PageTrust::Full, Alternative::Cookie) if token.is_none() => {
                let in_cookie = token_cookie::token_in(&request.headers);
                self.admit(peer, in_cookie.as_deref(), need).await?
            }
            _ => self.admit(peer, token, need).await?,
        };
        Ok(Admitted { base_url, caller })
    }

    async fn admit(&self, peer: &Peer, token: Option<&str>, need: Need) -> Result<Caller, Status> {
        let caller = match self.credentials() {
            Some(_) if peer.is_node => Caller::Role(Clearance::Node),
            None => Caller::Role(Clearance::Node),
            Some(_) if need.role == Clearance::Anyone => Caller::Role(Clearance::Anyone),
            Some(credentials) => self.identify(credentials, peer, token).await?,
        };
        let is_allowed = match caller {
            Caller::Role(held) => held >= need.role,
            Caller::User(_) => need.admits_users,
        };
        if !is_allowed {
            self.count(Reason::Role);
            let needed = need.role.name();
            return Err(Status::permission_denied(match caller {
                _ if need.role == Clearance::Node => "only the cluster's nodes may call this".to_owned(),
                Caller::Role(held) => format!("this token has the role {}, and this needs {needed}", held.name()),
                Caller::User(name) => format!("this is the token of user {name}, and this needs the role {needed}"),
            }));
        }
        self.check_room(peer, need.role)?;
        Ok(caller)
    }

    async fn identify(&self, credentials: &Credentials, peer: &Peer, token: Option<&str>) -> Result<Caller, Status> {
        let refuse = |problem: &str| {
            if self.count(Reason::Token) {
                tracing::warn!("refused a call from {}: {problem}", peer.address);
            }
            Err(Status::unauthenticated(problem))
        };
        if !peer.is_encrypted {
            return refuse(
                "this cluster needs TLS and a token: use https, or give --ca and --token-file. A node needs --credentials",
            );
        }
        let Some(text) = token else {
            return refuse("this cluster needs a token: send `Authorization: Bearer TOKEN`, or give --token-file");
        };
        if let Some(token) = UserToken::parse(text) {
            let name = token.user.clone();
            if self.users.admit(token, &peer.user_tokens).await? {
                return Ok(Caller::User(name));
            }
        } else if let Some(role) = credentials.tokens.borrow().role_of(text) {
            return Ok(Caller::Role(role));
        }
        refuse("this token is not one of the cluster's")
    }

    fn check_room(&self, peer: &Peer, needed: Clearance) -> Result<(), Status> {
        peer.is_known.fetch_or(needed > Clearance::Anyone, Ordering::Relaxed);
        if needed == Clearance::Node {
            peer.is_surplus.store(false, Ordering::Relaxed);
        }
        if needed == Clearance::Anyone || !peer.is_surplus.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.count(Reason::Connections);
        Err(Status::resource_exhausted(format!(
            "this node has its {} connections; try again, or raise its --max-connections",
            self.policy.max_connections
        )))
    }
}

fn peer_of(request: &Parts) -> Result<&Peer, Status> {
    request
        .extensions
        .get()
        .ok_or_else(|| Status::internal("the call came over no known connection"))
}

/// The token in a request's header `Authorization`.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
