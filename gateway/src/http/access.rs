//! The levels of access that routes require.

use gridtide_security::{Alternative, Clearance, Need};

/// Who may call a route.
#[derive(Clone, Copy)]
pub(super) struct Who {
    pub need: Need,
    pub alternative: Alternative,
}

const fn new(need: Need) -> Who {
    Who {
        need,
        alternative: Alternative::None,
    }
}

/// The C-SPARQL server or RabbitHub has this route too, so its clients may be let in by their address.
const fn old(need: Need) -> Who {
    Who {
        need,
        alternative: Alternative::OldClient,
    }
}

pub(super) const ANYONE: Who = new(Need::role(Clearance::Anyone));
pub(super) const READ: Who = new(Need::role(Clearance::Read));
pub(super) const ADMIN: Who = new(Need::role(Clearance::Admin));
pub(super) const OLD_PUBLISH: Who = old(Need::role(Clearance::Publish));
pub(super) const OLD_ADMIN: Who = old(Need::role(Clearance::Admin));

// The handlers of these routes must reach the cluster only as their callers, by `Call::client` or `Call::caller`.
pub(super) const READ_OR_USER: Who = new(Need::role_or_user(Clearance::Read));
pub(super) const ADMIN_OR_USER: Who = new(Need::role_or_user(Clearance::Admin));
pub(super) const OLD_READ_OR_USER: Who = old(Need::role_or_user(Clearance::Read));
pub(super) const OLD_ADMIN_OR_USER: Who = old(Need::role_or_user(Clearance::Admin));
/// For server-sent events, since a browser's `EventSource` sends no header of its own.
pub(super) const READ_OR_USER_BY_COOKIE: Who = Who {
    alternative: Alternative::Cookie,
    ..READ_OR_USER
};
