//! Users' tokens, and the guard's copy of who has which.
//!
//! The catalogue keeps the users, and each coordinator tells its own guard of them. Other nodes know no user.

use crate::tokens::{SECRET_BYTES, new_secret};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tonic::Status;

/// What follows is the secret and then the user's name, in Base64.
const PREFIX: &str = "gtu1_";
/// A coordinator may hear of a new token a moment after the leader has given it out, so it waits for one that it lacks.
const PATIENCE: Duration = Duration::from_secs(1);

/// What may be stored of a user's token.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UserToken {
    pub user: String,
    pub hash: Vec<u8>,
}

impl UserToken {
    /// A new token for a user: its text, and what is stored of it.
    pub fn generate(user: &str) -> (String, UserToken) {
        let contents = [&new_secret(), user.as_bytes()].concat();
        let text = format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(contents));
        let token = UserToken::of(user.to_owned(), &text);
        (text, token)
    }

    /// None if the text does not have the form of a user's token.
    pub(crate) fn parse(text: &str) -> Option<UserToken> {
        let contents = BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?;
        let user = str::from_utf8(contents.get(SECRET_BYTES..)?).ok()?;
        Some(UserToken::of(user.to_owned(), text))
    }

    fn of(user: String, text: &str) -> UserToken {
        let hash = digest(&SHA256, text.as_bytes()).as_ref().to_vec();
        UserToken { user, hash }
    }
}

/// The users at one moment.
pub trait UserDirectory: Send + Sync {
    fn has(&self, token: &UserToken) -> bool;

    /// False while the directory may lack users that were added long ago, as after a restart.
    fn is_current(&self) -> bool;
}

/// The users' tokens that one connection has been let in with.
pub(crate) type ShownTokens = Arc<Mutex<HashSet<UserToken>>>;

#[derive(Clone, Default)]
pub(crate) struct KnownUsers {
    /// None on a node that is no coordinator.
    directory: watch::Sender<Option<Arc<dyn UserDirectory>>>,
    /// Changes whenever a user's token is withdrawn.
    withdrawals: watch::Sender<()>,
}

impl KnownUsers {
    pub fn replace(&self, directory: Arc<dyn UserDirectory>, withdraws_tokens: bool) {
        self.directory.send_replace(Some(directory));
        if withdraws_tokens {
            self.withdrawals.send_replace(());
        }
    }

    /// Whether a token is a user's. If it is, it is added to `shown`.
    pub async fn admit(&self, token: UserToken, shown: &ShownTokens) -> Result<bool, Status> {
        let mut updates = self.directory.subscribe();
        let is_decided =
            |directory: &Option<Arc<dyn UserDirectory>>| directory.as_ref().is_none_or(|users| users.has(&token));
        // However the wait ends, the directory as it then is decides.
        let _ = tokio::time::timeout(PATIENCE, updates.wait_for(is_decided)).await;
        // No withdrawal can come between the look and the note, since the directory is borrowed for both.
        match &*updates.borrow() {
            Some(users) if users.has(&token) => {
                shown.lock().expect("no holder of the lock panics").insert(token);
                Ok(true)
            }
            Some(users) if !users.is_current() => Err(Status::unavailable(
                "this coordinator does not know the cluster's users yet; try again",
            )),
            _ => Ok(false),
        }
    }

    /// Completes when one of the tokens in `shown` is withdrawn.
    pub fn withdrawal_of(&self, shown: ShownTokens) -> impl Future<Output = ()> + use<> {
        let known = self.clone();
        let mut withdrawals = self.withdrawals.subscribe();
        async move { while withdrawals.changed().await.is_ok() && known.has_all(&shown) {} }
    }

    fn has_all(&self, shown: &ShownTokens) -> bool {
        let directory = self.directory.borrow();
        let shown = shown.lock().expect("no holder of the lock panics");
        shown
            .iter()
            .all(|token| directory.as_ref().is_some_and(|users| users.has(token)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_names_its_user_and_no_other_text_has_its_hash() {
        let (text, token) = UserToken::generate("zoë");
        assert!(text.is_ascii() && UserToken::parse(&text) == Some(token.clone()));
        assert_eq!(token.user, "zoë");
        assert_ne!(UserToken::generate("zoë").1.hash, token.hash);
        for other in ["", "gtu1_", "gtu1_AAAA", "gtu1_?", &text.replace("gtu1_", "gt1_")] {
            assert!(UserToken::parse(other).is_none(), "{other}");
        }
    }
}
