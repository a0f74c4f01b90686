//! What a snapshot has of the registry besides its runs: parts of a few thousand query groups, stamps or users, each
//! compressed.
//!
//! The snapshots of earlier releases have no runs. Their parts have the bindings and the queries too, each after what it
//! names, and loading makes records of those.

use super::bindings::Departures;
use super::recent_changes::RecentChanges;
use super::records::Records;
use super::{Binding, QueryGroup, RegisteredQuery, Registry, Template, try_unpack_text};
use bytes::Bytes;
use gridtide_kv::DiskMap;
use gridtide_model::{BarrierId, BindingId, Position, QueryId, StreamId, TemplateId};
use gridtide_proto::internal::{
    RegistryPart, StoredBinding, StoredQuery, StoredQueryGroup, StoredStamps, StoredTemplate, UserEntry,
};
use prost::Message;

const PART_RECORDS: usize = 4096;
/// About what a user or a stamp takes in a snapshot.
const SMALL_RECORD_BYTES: usize = 64;

impl Registry {
    /// About how large [`Registry::save`] is before compression.
    pub(crate) fn saved_bytes(&self) -> usize {
        self.template_bytes + (self.users.len() + self.stamps.len()) * SMALL_RECORD_BYTES
    }

    pub(crate) fn save(&self) -> Vec<Bytes> {
        let counts = RegistryPart {
            counts: Some(self.counts),
            ..RegistryPart::default()
        };
        let mut parts = vec![compress(&counts)];
        append_parts(&mut parts, self.query_groups(), |part, (id, group)| {
            part.query_groups.push(stored_query_group(id, group));
        });
        append_parts(&mut parts, self.stamped.iter(), |part, (&stream, &stamped)| {
            part.stamps.push(StoredStamps {
                stream: stream.0,
                stamped: stamped.0,
                stamps: self.stamps_of(stream).copied().collect(),
            });
        });
        append_parts(&mut parts, self.users.iter(), |part, (name, entry)| {
            part.users.push(UserEntry::clone(entry));
            part.queries_by_user.push(self.query_count_of(name) as u64);
        });
        parts
    }

    /// Reads what [`Registry::save`] wrote, when its records were those of `records`.
    pub(crate) fn load(parts: &[Bytes], records: DiskMap) -> Result<Registry, String> {
        let mut registry = Registry {
            records: Records(records),
            ..Registry::default()
        };
        for compressed in parts {
            let bytes = lz4_flex::decompress_size_prepended(compressed).map_err(|error| error.to_string())?;
            let part = RegistryPart::decode(Bytes::from(bytes)).map_err(|error| error.to_string())?;
            registry.load_part(part)?;
        }
        Ok(registry)
    }

    fn load_part(&mut self, part: RegistryPart) -> Result<(), String> {
        if let Some(counts) = part.counts {
            self.counts = counts;
        }
        for group in part.query_groups {
            self.load_query_group(group);
        }
        for binding in part.bindings {
            self.migrate_binding(binding)?;
        }
        for query in part.registered_queries {
            self.migrate_query(query)?;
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
        for (number, user) in part.users.into_iter().enumerate() {
            let queries = part.queries_by_user.get(number);
            self.store_user_with(user, queries.map(|count| *count as usize));
        }
        Ok(())
    }

    fn load_query_group(&mut self, stored: StoredQueryGroup) {
        let group_id = QueryId(stored.id);
        self.add_query_group(group_id, stored.name, &stored.key);
        let templates: Vec<Template> = stored.templates.into_iter().map(loaded_template).collect();
        self.template_bytes += templates.iter().map(Template::bytes).sum::<usize>();

        let group = self.query_group_mut(group_id);
        group.bindings = templates.iter().map(|template| template.bindings).sum();
        group.templates = templates;
        group.last_template = TemplateId(stored.last_template);
        group.last_binding = BindingId(stored.last_binding);
        group.greatest_binding = BindingId(stored.greatest_binding.max(stored.last_binding));
        group.open = stored.open as usize;
        group.changed_at = BarrierId(stored.changed_at);
        group.journal_changed_at = BarrierId(stored.journal_changed_at.max(stored.changed_at));
        group.recent_changes = RecentChanges::after(group.journal_changed_at);
        group.departures = Departures {
            count: stored.departures as usize,
            cleared_at: BarrierId(stored.journal_cleared_at),
        };
    }

    fn migrate_binding(&mut self, stored: StoredBinding) -> Result<(), String> {
        let group_id = QueryId(stored.query_group);
        let binding_id = BindingId(stored.id);
        let binding = Binding::from_stored(stored);
        let group = self.query_group(group_id);
        if group.and_then(|group| group.find_template(binding.template)).is_none() {
            return Err("a binding is of no template".to_owned());
        }
        self.query_group_mut(group_id).open += binding.open as usize;
        self.insert_binding(group_id, binding_id, &binding);
        Ok(())
    }

    /// Checks what readers take for granted: that each membership has a binding, and a text that unpacks.
    fn migrate_query(&mut self, mut stored: StoredQuery) -> Result<(), String> {
        let name = std::mem::take(&mut stored.name);
        let mut registered = RegisteredQuery::from_stored(stored);
        if registered.memberships.is_empty() {
            return Err("a query has no membership".to_owned());
        }
        for membership in &mut registered.memberships {
            let binding = self.binding(membership.query_group, membership.binding);
            membership.template = binding.ok_or("a query is on no binding")?.template;
            if try_unpack_text(&membership.text, &self.template_of(membership).example).is_none() {
                return Err(format!("the text of query {name} is unreadable"));
            }
        }
        self.write_query(&name, None, Some(&registered));
        Ok(())
    }
}

fn compress(part: &RegistryPart) -> Bytes {
    lz4_flex::compress_prepend_size(&part.encode_to_vec()).into()
}

/// Appends as many parts as `items` need. `add` puts one item into a part.
fn append_parts<T>(parts: &mut Vec<Bytes>, items: impl Iterator<Item = T>, add: impl Fn(&mut RegistryPart, T)) {
    let mut items = items.peekable();
    while items.peek().is_some() {
        let mut part = RegistryPart::default();
        for item in items.by_ref().take(PART_RECORDS) {
            add(&mut part, item);
        }
        parts.push(compress(&part));
    }
}

fn stored_query_group(id: QueryId, group: &QueryGroup) -> StoredQueryGroup {
    StoredQueryGroup {
        id: id.0,
        name: group.name.clone(),
        key: group.key.to_string(),
        templates: group.templates.iter().map(stored_template).collect(),
        last_template: group.last_template.0,
        last_binding: group.last_binding.0,
        greatest_binding: group.greatest_binding.0,
        changed_at: group.changed_at.0,
        open: group.open as u64,
        journal_changed_at: group.journal_changed_at.0,
        departures: group.departures.count as u64,
        journal_cleared_at: group.departures.cleared_at.0,
    }
}

fn stored_template(template: &Template) -> StoredTemplate {
    StoredTemplate {
        id: template.id.0,
        key: template.key.to_string(),
        example: template.example.to_string(),
        bindings: template.bindings as u64,
    }
}

fn loaded_template(stored: StoredTemplate) -> Template {
    Template {
        id: TemplateId(stored.id),
        key: stored.key.into(),
        example: stored.example.into(),
        bindings: stored.bindings as usize,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::pack_text;
    use gridtide_proto::internal::StoredMembership;

    const EXAMPLE: &str = "areas(k=10)";

    /// A registry with one query, as an earlier release stored it.
    fn released_part() -> RegistryPart {
        let template = StoredTemplate {
            id: 1,
            example: EXAMPLE.to_owned(),
            ..StoredTemplate::default()
        };
        let membership = StoredMembership {
            query_group: 7,
            binding: 3,
            text: pack_text("areas(k=5)", EXAMPLE).into(),
            ..StoredMembership::default()
        };
        RegistryPart {
            query_groups: vec![StoredQueryGroup {
                id: 7,
                templates: vec![template],
                ..StoredQueryGroup::default()
            }],
            bindings: vec![StoredBinding {
                query_group: 7,
                id: 3,
                template: 1,
                open: 1,
                ..StoredBinding::default()
            }],
            registered_queries: vec![StoredQuery {
                name: "q".to_owned(),
                id: 8,
                memberships: vec![membership],
            }],
            ..RegistryPart::default()
        }
    }

    fn load(part: &RegistryPart) -> Result<Registry, String> {
        Registry::load(&[compress(part)], Records::default().0)
    }

    #[test]
    fn the_queries_of_an_earlier_release_become_records() {
        let migrated = load(&released_part()).unwrap();
        let reloaded = Registry::load(&migrated.save(), migrated.disk_map().clone()).unwrap();
        for registry in [migrated, reloaded] {
            assert_eq!(registry.text(registry.indexed_query("q").current()), "areas(k=5)");
            let group = registry.query_group(QueryId(7)).unwrap();
            assert_eq!((registry.len(), group.open, group.bindings), (1, 1, 1));
            let member = registry.members(QueryId(7), "").next().unwrap();
            assert_eq!(member.running_binding, Some(BindingId(3)));
        }
    }

    #[test]
    fn a_garbled_text_is_refused() {
        let mut part = released_part();
        part.registered_queries[0].memberships[0].text = vec![9, 0, 0, 0, 255].into();
        assert_eq!(load(&part).err().unwrap(), "the text of query q is unreadable");
    }

    #[test]
    fn a_query_without_its_binding_is_refused() {
        let mut part = released_part();
        part.bindings.clear();
        assert_eq!(load(&part).err().unwrap(), "a query is on no binding");
    }
}
