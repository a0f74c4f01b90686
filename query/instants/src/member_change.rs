//! A change to one member of a query group, and the form in which many travel together.

use crate::Constants;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// One member, as it is now.
#[derive(Clone, Debug, Default)]
pub struct MemberChange {
    pub member: u32,
    /// An index into the query group's examples. None if the member is gone.
    pub template: Option<u32>,
    pub constants: Constants,
    /// The member has no part in the instants from this barrier on.
    pub leaves_at: Option<u64>,
    /// Makes the member an *opener*: its first instant from this barrier on gives all its rows, as if it had had none.
    pub opens_at: Option<u64>,
}

/// What a packed change has before its constants.
#[derive(Serialize, Deserialize)]
struct Head {
    member: u32,
    template: Option<u32>,
    leaves_at: Option<u64>,
    opens_at: Option<u64>,
    constants_length: usize,
}

impl MemberChange {
    /// Appends the change to those that are packed already. Nodes send each other this form.
    pub fn pack(&self, packed: &mut Vec<u8>) {
        let head = Head {
            member: self.member,
            template: self.template,
            leaves_at: self.leaves_at,
            opens_at: self.opens_at,
            constants_length: self.constants.0.len(),
        };
        *packed = postcard::to_extend(&head, std::mem::take(packed)).expect("a vector takes any number");
        packed.extend_from_slice(&self.constants.0);
    }

    /// The changes that [`MemberChange::pack`] has joined. None if the bytes are damaged.
    pub fn unpack_all(packed: &Bytes) -> Option<Vec<MemberChange>> {
        let mut changes = Vec::new();
        let mut rest = &packed[..];
        while !rest.is_empty() {
            let (head, after_head): (Head, _) = postcard::take_from_bytes(rest).ok()?;
            let (constants, after) = after_head.split_at_checked(head.constants_length)?;
            changes.push(MemberChange {
                member: head.member,
                template: head.template,
                constants: Constants(packed.slice_ref(constants)),
                leaves_at: head.leaves_at,
                opens_at: head.opens_at,
            });
            rest = after;
        }
        Some(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_come_back_as_they_were_packed_unless_they_are_cut_short() {
        let whole = MemberChange {
            member: u32::MAX,
            template: Some(0),
            constants: Constants::pack(&["a", "bc"]),
            leaves_at: Some(u64::MAX),
            opens_at: Some(0),
        };
        let changes = [MemberChange::default(), whole];
        let mut packed = Vec::new();
        for change in &changes {
            change.pack(&mut packed);
        }
        let packed = Bytes::from(packed);
        let unpacked = MemberChange::unpack_all(&packed).unwrap();
        assert_eq!(format!("{unpacked:?}"), format!("{changes:?}"));
        assert!(MemberChange::unpack_all(&packed.slice(..packed.len() - 1)).is_none());
    }
}
