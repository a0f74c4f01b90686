//! The registry in a snapshot: parts of a few thousand records, each compressed, so that the uncompressed whole is
//! never in memory.
//!
//! A record comes after those that it names: query groups, then bindings, then queries, and last the stamps and
//! the users. The indexes are not stored; loading builds them again.

use super::{Binding, Membership, QueryGroup, RegisteredQuery, Registry, Template, try_unpack_text};
use bytes::Bytes;
use gridtide_model::{BarrierId, BindingId, Position, QueryId, StreamId, TemplateId};
use gridtide_proto::internal::{
    RegistryPart, StoredBinding, StoredMembership, StoredQuery, StoredQueryGroup, StoredStamps, StoredTemplate,
    UserEntry,
};
use prost::Message;
use std::sync::Arc;

const PART_RECORDS: usize = 4096;

impl Registry {
    pub fn save(&self) -> Vec<Bytes> {
        let query_groups = self.query_groups().map(|(id, group)| stored_query_group(id, group));
        let bindings = self.bindings.iter();
        let bindings = bindings.map(|(&(group_id, binding_id), binding)| stored_binding(group_id, binding_id, binding));
        let queries = self.registered_queries.iter();
        let queries = queries.map(|(name, registered)| stored_query(name, registered));
        let stamps = self.stamped.iter().map(|(&stream, &stamped)| StoredStamps {
            stream: stream.0,
            stamped: stamped.0,
            stamps: self.stamps_of(stream).copied().collect(),
        });

        let mut parts = Vec::new();
        append_parts(&mut parts, query_groups, |part| &mut part.query_groups);
        append_parts(&mut parts, bindings, |part| &mut part.bindings);
        append_parts(&mut parts, queries, |part| &mut part.registered_queries);
        append_parts(&mut parts, stamps, |part| &mut part.stamps);
        let users = self.users.values().map(|entry| UserEntry::clone(entry));
        append_parts(&mut parts, users, |part| &mut part.users);
        parts
    }

    /// Reads what [`Registry::save`] wrote. A restart waits for this, so the queries and the rest each get a thread and
    /// a registry of their own, and the two are then joined.
    pub fn load(parts: &[Bytes]) -> Result<Registry, String> {
        let (rest, queries) = std::thread::scope(|scope| {
            let rest = scope.spawn(|| load_parts(parts, Registry::load_all_but_queries));
            let queries = load_parts(parts, Registry::load_queries);
            (rest.join().expect("loading does not panic"), queries)
        });
        let rest = rest?;
        let queries = queries?;
        let mut registry = Registry {
            registered_queries: queries.registered_queries,
            members_of_binding: queries.members_of_binding,
            members_of_group: queries.members_of_group,
            revisions: queries.revisions,
            cuts: queries.cuts,
            bytes: queries.bytes + rest.bytes,
            failed: queries.failed,
            tied: queries.tied,
            ..rest
        };
        registry.check_memberships()?;
        // The users were loaded apart from their queries, which are counted now.
        for entry in std::mem::take(&mut registry.users).values() {
            registry.store_user(UserEntry::clone(entry));
        }
        Ok(registry)
    }

    /// Checks what readers take for granted: that each membership has a binding, and a text that unpacks.
    fn check_memberships(&self) -> Result<(), String> {
        for (name, registered) in &self.registered_queries {
            for membership in &registered.memberships {
                if self.binding(membership.query_group, membership.binding).is_none() {
                    return Err("a query is on no binding".to_owned());
                }
                let template = self.template_of(membership);
                if try_unpack_text(&membership.text, &template.example).is_none() {
                    return Err(format!("the text of query {name} is unreadable"));
                }
            }
        }
        Ok(())
    }

    fn load_all_but_queries(&mut self, part: RegistryPart) -> Result<(), String> {
        for group in part.query_groups {
            self.load_query_group(group);
        }
        for stored in &part.stamps {
            let retained_after = Position::START;
            self.add_stamps(
                StreamId(stored.stream),
                &stored.stamps,
                BarrierId(stored.stamped),
                retained_after,
            );
        }
        for binding in part.bindings {
            self.load_binding(binding)?;
        }
        for user in part.users {
            self.store_user(user);
        }
        Ok(())
    }

    fn load_query_group(&mut self, stored: StoredQueryGroup) {
        let group_id = QueryId(stored.id);
        self.add_query_group(group_id, stored.name, &stored.key);
        for template in stored.templates {
            // A template is given the id after the last, which must come out as the one that it had.
            self.query_group_mut(group_id).last_template = TemplateId(template.id - 1);
            self.add_template(group_id, &template.key, &template.example);
        }
        let group = self.query_group_mut(group_id);
        group.last_template = TemplateId(stored.last_template);
        group.last_binding = BindingId(stored.last_binding);
        group.changed_at = BarrierId(stored.changed_at);
    }

    fn load_binding(&mut self, stored: StoredBinding) -> Result<(), String> {
        let group_id = QueryId(stored.query_group);
        let template_id = TemplateId(stored.template);
        let has_template = |group: &QueryGroup| group.templates.iter().any(|template| template.id == template_id);
        if !self.query_group(group_id).is_some_and(has_template) {
            return Err("a binding is of no template".to_owned());
        }
        self.query_group_mut(group_id).open += stored.open as usize;
        let binding = Binding {
            template: template_id,
            constants: stored.constants[..].into(),
            open: stored.open,
            changed_at: BarrierId(stored.changed_at),
            failed_after: stored.failed_after.map(|cursor| Arc::new(cursor.into())),
        };
        self.insert_binding(group_id, BindingId(stored.id), binding);
        Ok(())
    }

    fn load_queries(&mut self, part: RegistryPart) -> Result<(), String> {
        for stored in part.registered_queries {
            if stored.memberships.is_empty() {
                return Err("a query has no membership".to_owned());
            }
            let registered = RegisteredQuery {
                id: QueryId(stored.id),
                memberships: stored.memberships.into_iter().map(loaded_membership).collect(),
            };
            self.insert_query(stored.name.into(), registered);
        }
        Ok(())
    }
}

/// Appends records of one kind to `parts`. `field` picks the list of a part that holds this kind.
fn append_parts<T>(
    parts: &mut Vec<Bytes>,
    mut records: impl Iterator<Item = T>,
    field: fn(&mut RegistryPart) -> &mut Vec<T>,
) {
    loop {
        let batch: Vec<T> = records.by_ref().take(PART_RECORDS).collect();
        if batch.is_empty() {
            return;
        }
        let mut part = RegistryPart::default();
        *field(&mut part) = batch;
        parts.push(lz4_flex::compress_prepend_size(&part.encode_to_vec()).into());
    }
}

/// A registry with what `load` takes from each of the parts.
fn load_parts(
    parts: &[Bytes],
    load: fn(&mut Registry, RegistryPart) -> Result<(), String>,
) -> Result<Registry, String> {
    let mut registry = Registry::default();
    for compressed in parts {
        let bytes = lz4_flex::decompress_size_prepended(compressed).map_err(|error| error.to_string())?;
        let part = RegistryPart::decode(Bytes::from(bytes)).map_err(|error| error.to_string())?;
        load(&mut registry, part)?;
    }
    Ok(registry)
}

fn stored_query_group(id: QueryId, group: &QueryGroup) -> StoredQueryGroup {
    StoredQueryGroup {
        id: id.0,
        name: group.name.clone(),
        key: group.key.to_string(),
        templates: group.templates.iter().map(stored_template).collect(),
        last_template: group.last_template.0,
        last_binding: group.last_binding.0,
        changed_at: group.changed_at.0,
    }
}

fn stored_template(template: &Template) -> StoredTemplate {
    StoredTemplate {
        id: template.id.0,
        key: template.key.to_string(),
        example: template.example.to_string(),
    }
}

fn stored_binding(group_id: QueryId, binding_id: BindingId, binding: &Binding) -> StoredBinding {
    StoredBinding {
        query_group: group_id.0,
        id: binding_id.0,
        template: binding.template.0,
        constants: Bytes::copy_from_slice(&binding.constants),
        open: binding.open,
        changed_at: binding.changed_at.0,
        failed_after: binding.failed_after.as_deref().map(|cursor| (*cursor).into()),
    }
}

fn stored_query(name: &str, registered: &RegisteredQuery) -> StoredQuery {
    StoredQuery {
        name: name.to_owned(),
        id: registered.id.0,
        memberships: registered.memberships.iter().map(stored_membership).collect(),
    }
}

/// An open membership is stored with no ends, where in memory it has the largest numbers.
fn stored_membership(membership: &Membership) -> StoredMembership {
    let has_ended = !membership.is_open();
    StoredMembership {
        query_group: membership.query_group.0,
        binding: membership.binding.0,
        text: Bytes::copy_from_slice(&membership.text),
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
        binding: BindingId(stored.binding),
        text: stored.text[..].into(),
        from: BarrierId(stored.from),
        until: stored.end.map_or(BarrierId::END, BarrierId),
        epochs: stored.first_epoch..stored.end_epoch.unwrap_or(Membership::NO_END_EPOCH),
        own_epoch: stored.own_epoch,
        cut: stored.cut.map(Box::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::{CatalogueMachine, enrol};
    use gridtide_consensus::StateMachine;
    use gridtide_proto::internal::{Command, Names, command::Kind};
    use gridtide_proto::v1::QueryDefinition;

    /// A cell query, or a graph query with one of two windows.
    fn query(number: usize) -> QueryDefinition {
        let text = match number % 3 {
            0 => format!("areas(k={})", 1 + number % 7),
            range => format!(
                "SELECT * FROM STREAM <s> [RANGE {range}s] {{ <e:{}> <e:p> ?x }}",
                number % 20
            ),
        };
        QueryDefinition {
            name: format!("q{number}"),
            text,
        }
    }

    /// A registry that was given 200 queries, of which some were then paused, resumed or removed.
    fn used_registry() -> Registry {
        let mut machine = CatalogueMachine::default();
        let queries = (0..200).map(query).collect();
        let enrolment = enrol(queries, false, &machine.registry, &mut Default::default()).unwrap();
        let every = |step: usize| Names {
            names: (1..200).step_by(step).map(|number| format!("q{number}")).collect(),
        };
        let commands = [
            Kind::Enrol(enrolment),
            Kind::Pause(every(5)),
            Kind::Resume(every(10)),
            Kind::Remove(every(9)),
        ];
        for (index, kind) in (1..).zip(commands) {
            let command = Command { kind: Some(kind) };
            machine.apply(index, command.encode_to_vec().into()).unwrap();
        }
        assert!(machine.outcomes.iter().all(|(_, outcome)| outcome.is_ok()));
        assert_eq!(machine.registry.len(), 177);
        machine.registry
    }

    fn contents(registry: &Registry) -> [String; 11] {
        [
            format!("{:?}", registry.registered_queries),
            format!("{:?}", registry.bindings),
            format!("{:?}", registry.groups_by_key),
            format!("{:?}", registry.bindings_by_hash),
            format!("{:?}", registry.members_of_binding),
            format!("{:?}", registry.members_of_group),
            format!("{:?}", registry.revisions),
            format!("{:?}", registry.cuts),
            format!("{} bytes", registry.bytes),
            format!("{} failed", registry.failed),
            format!("{} tied", registry.tied),
        ]
    }

    #[test]
    fn it_loads_with_the_indexes_that_it_had() {
        let registry = used_registry();
        let loaded = Registry::load(&registry.save()).unwrap();
        assert_eq!(contents(&loaded), contents(&registry));
    }

    #[test]
    fn a_garbled_text_is_refused() {
        let mut registry = used_registry();
        let mut registered = registry.registered_query("q0").unwrap().clone();
        registered.memberships[0].text = [9, 0, 0, 0, 255].into();
        registry.set("q0", Some(registered), BarrierId(9));

        let error = Registry::load(&registry.save()).err().unwrap();
        assert_eq!(error, "the text of query q0 is unreadable");
    }

    #[test]
    fn a_query_without_its_binding_is_refused() {
        let mut registry = used_registry();
        registry.bindings.clear();

        let error = Registry::load(&registry.save()).err().unwrap();
        assert_eq!(error, "a query is on no binding");
    }
}
