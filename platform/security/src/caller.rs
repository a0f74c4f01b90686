//! Who made a call. The guard notes that on the call, so it reaches the leader too when a coordinator passes the call on.

use crate::Clearance;
use tonic::metadata::{MetadataMap, MetadataValue};

const ROLE_METADATA: &str = "gridtide-clearance";
const USER_METADATA: &str = "gridtide-user-bin";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    Role(Clearance),
    /// A user, by name. The service that takes the call keeps the user to what is the user's own or granted.
    User(String),
}

impl Caller {
    /// The caller that is noted on a call. A call with no note is a node's, or the cluster has no tokens.
    pub fn of(metadata: &MetadataMap) -> Caller {
        if let Some(noted) = metadata.get_bin(USER_METADATA) {
            // A note that cannot be read names no user, and so is refused wherever it is looked up.
            let name = noted.to_bytes().unwrap_or_default();
            return Caller::User(String::from_utf8_lossy(&name).into_owned());
        }
        let Some(noted) = metadata.get(ROLE_METADATA) else {
            return Caller::Role(Clearance::Node);
        };
        let role = Clearance::ROLES.into_iter().find(|role| noted == role.name());
        Caller::Role(role.unwrap_or(Clearance::Anyone))
    }

    /// Notes this caller on a call, in place of any note that it has.
    pub fn note_on(&self, metadata: &mut MetadataMap) {
        metadata.remove(ROLE_METADATA);
        metadata.remove_bin(USER_METADATA);
        match self {
            Caller::Role(Clearance::Node) => {}
            Caller::Role(role) => {
                metadata.insert(ROLE_METADATA, MetadataValue::from_static(role.name()));
            }
            Caller::User(name) => {
                metadata.insert_bin(USER_METADATA, MetadataValue::from_bytes(name.as_bytes()));
            }
        }
    }

    /// A user has no role.
    pub fn role(&self) -> Clearance {
        match self {
            Caller::Role(role) => *role,
            Caller::User(_) => Clearance::Anyone,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_replaces_whatever_the_call_brought() {
        let callers = [
            Caller::User("zoë".to_owned()),
            Caller::User("ann".to_owned()),
            Caller::Role(Clearance::Read),
            Caller::Role(Clearance::Node),
        ];
        for claimed in &callers {
            for proven in &callers {
                let mut metadata = MetadataMap::new();
                claimed.note_on(&mut metadata);
                proven.note_on(&mut metadata);
                assert_eq!(Caller::of(&metadata), *proven);
            }
        }
    }
}
