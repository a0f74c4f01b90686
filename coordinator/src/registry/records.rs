//! The registry's records on disk, and how queries and bindings are written as their values.
//!
//! A run has a checksum for each block, so a value that is read is one that was written here.

use super::keys::{Key, Parts, stem_length};
use super::{Binding, GroupMember, Membership, Name, RegisteredQuery};
use bytes::Bytes;
use gridtide_kv::DiskMap;
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use gridtide_proto::internal::{StoredBinding, StoredGroupMember, StoredMembership, StoredQuery};
use prost::Message;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Records(pub DiskMap);

impl Default for Records {
    fn default() -> Records {
        Records(DiskMap::new(stem_length))
    }
}

impl Records {
    /// What `read` makes of each record whose key is `known` and then more, given those further parts. Only the keys that
    /// begin with `prefix` count, from `first` on.
    pub(super) fn scan<'a, T, F>(
        &'a self,
        known: &Key,
        prefix: &Key,
        first: &Key,
        mut read: F,
    ) -> impl Iterator<Item = T> + use<'a, T, F>
    where
        F: FnMut(Parts, Bytes) -> T,
    {
        let known_length = known.len();
        self.0.scan(prefix, first, move |key, value| {
            read(Parts(&key[known_length..]), value)
        })
    }

    /// The names that follow `known` in keys and begin with `prefix`, from the name `first` on, each with its record's value.
    pub(super) fn names<'a>(
        &'a self,
        known: Key,
        prefix: &str,
        first: &str,
    ) -> impl Iterator<Item = (Name, Bytes)> + use<'a> {
        let prefix = known.clone().name(prefix);
        let first = known.clone().name(first);
        self.scan(&known, &prefix, &first, |parts, value| (parts.name(), value))
    }
}

fn decode<M: Message + Default>(value: Bytes) -> M {
    M::decode(value).expect("a record is as it was written")
}

impl Binding {
    pub(super) fn to_record(&self) -> Vec<u8> {
        let stored = StoredBinding {
            template: self.template.0,
            constants: self.constants.clone(),
            open: self.open,
            failed_after: self.failed_after.as_deref().map(|cursor| (*cursor).into()),
            ..StoredBinding::default()
        };
        stored.encode_to_vec()
    }

    pub(super) fn from_record(value: Bytes, changed_at: BarrierId) -> Binding {
        Binding {
            changed_at,
            ..Binding::from_stored(decode(value))
        }
    }

    pub(super) fn from_stored(stored: StoredBinding) -> Binding {
        Binding {
            template: TemplateId(stored.template),
            constants: stored.constants,
            open: stored.open,
            changed_at: BarrierId(stored.changed_at),
            failed_after: stored.failed_after.map(|cursor| Arc::new(cursor.into())),
        }
    }
}

impl RegisteredQuery {
    pub(super) fn to_record(&self) -> Vec<u8> {
        let stored = StoredQuery {
            name: String::new(),
            id: self.id.0,
            memberships: self.memberships.iter().map(stored_membership).collect(),
        };
        stored.encode_to_vec()
    }

    pub(super) fn from_record(value: Bytes) -> RegisteredQuery {
        RegisteredQuery::from_stored(decode(value))
    }

    pub(super) fn from_stored(stored: StoredQuery) -> RegisteredQuery {
        RegisteredQuery {
            id: QueryId(stored.id),
            memberships: stored.memberships.into_iter().map(loaded_membership).collect(),
        }
    }
}

/// An open membership is stored with no ends, where in memory it has the largest numbers.
fn stored_membership(membership: &Membership) -> StoredMembership {
    let has_ended = !membership.is_open();
    StoredMembership {
        query_group: membership.query_group.0,
        template: membership.template.0,
        binding: membership.binding.0,
        text: membership.text.clone(),
        from: membership.from.0,
        end: has_ended.then_some(membership.until.0),
        first_epoch: membership.epochs.start,
        end_epoch: has_ended.then_some(membership.epochs.end),
        own_epoch: membership.own_epoch,
        cut: membership.cut.as_deref().cloned(),
    }
}

fn loaded_membership(stored: StoredMembership) -> Membership {
    Membership {
        query_group: QueryId(stored.query_group),
        template: TemplateId(stored.template),
        binding: BindingId(stored.binding),
        text: stored.text,
        from: BarrierId(stored.from),
        until: stored.end.map_or(BarrierId::END, BarrierId),
        epochs: stored.first_epoch..stored.end_epoch.unwrap_or(Membership::NO_END_EPOCH),
        own_epoch: stored.own_epoch,
        cut: stored.cut.map(Box::new),
    }
}

impl GroupMember {
    /// The record of a query in a group in which `first` is its first membership.
    pub(super) fn record_of(registered: &RegisteredQuery, first: &Membership) -> Vec<u8> {
        let current = registered.current();
        let is_current = current.query_group == first.query_group;
        let stored = StoredGroupMember {
            first_barrier: first.from.0,
            first_epoch: first.epochs.start,
            is_current,
            running_binding: (is_current && current.is_open()).then_some(current.binding.0),
        };
        stored.encode_to_vec()
    }

    pub(super) fn from_record(name: Name, value: Bytes) -> GroupMember {
        let stored: StoredGroupMember = decode(value);
        GroupMember {
            name,
            first_barrier: BarrierId(stored.first_barrier),
            first_epoch: stored.first_epoch,
            is_current: stored.is_current,
            running_binding: stored.running_binding.map(BindingId),
        }
    }
}
