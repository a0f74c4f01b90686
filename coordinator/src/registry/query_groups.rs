//! Query groups and their templates.
//!
//! Parsing gives a query two keys. Queries with the same group key share their windows, and those that also have the
//! same template key differ only in their constants. See [`gridtide_plans::Likeness`].

use super::Registry;
use super::bindings::Departures;
use super::recent_changes::RecentChanges;
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use std::sync::Arc;

/// A query group with more templates would take long to start, and could not spread over workers.
pub(crate) const MAX_TEMPLATES_IN_GROUP: usize = 64;

#[derive(Clone)]
pub struct Template {
    pub id: TemplateId,
    /// What the template's queries have in common. See [`gridtide_plans::Likeness`].
    pub key: Arc<str>,
    /// The text of the template's first query. The other texts are stored as they differ from it.
    pub example: Arc<str>,
    /// How many bindings the template has.
    pub bindings: usize,
}

impl Template {
    /// What the template adds to the registry's `template_bytes`.
    pub(super) fn bytes(&self) -> usize {
        self.key.len() + self.example.len()
    }
}

#[derive(Clone, Default)]
pub struct QueryGroup {
    /// The name of the group's entry in the catalogue.
    pub name: String,
    pub(crate) key: Arc<str>,
    pub templates: Vec<Template>,
    /// The ids that were last given out in this group.
    pub(super) last_template: TemplateId,
    pub(super) last_binding: BindingId,
    /// No binding of the group has a greater id. It differs from `last_binding` once the ids have wrapped around.
    pub(super) greatest_binding: BindingId,
    /// How many bindings the group has, under all its templates.
    pub bindings: usize,
    /// How many of the group's queries run.
    pub open: usize,
    /// The index of the last command that opened or closed a membership. The group's streams have a barrier for it.
    pub changed_at: BarrierId,
    /// The index of the last command that opened or closed a membership, or dropped a binding.
    pub journal_changed_at: BarrierId,
    pub(super) departures: Departures,
    pub recent_changes: RecentChanges,
}

impl QueryGroup {
    pub fn find_template(&self, id: TemplateId) -> Option<&Template> {
        self.templates.iter().find(|template| template.id == id)
    }

    pub fn template(&self, id: TemplateId) -> &Template {
        self.find_template(id)
            .expect("a binding's template lasts as long as the binding")
    }

    pub(super) fn count_new_binding(&mut self, binding_id: BindingId, template_id: TemplateId) {
        self.bindings += 1;
        self.greatest_binding = self.greatest_binding.max(binding_id);
        for template in &mut self.templates {
            if template.id == template_id {
                template.bindings += 1;
            }
        }
    }

    pub(super) fn count_dropped_binding(&mut self, template_id: TemplateId) {
        self.bindings -= 1;
        for template in &mut self.templates {
            if template.id == template_id {
                template.bindings -= 1;
            }
        }
    }

    /// Drops the templates that have no bindings, and returns how many bytes that frees.
    pub(super) fn drop_unused_templates(&mut self) -> usize {
        let mut freed_bytes = 0;
        for template in self.templates.extract_if(.., |template| template.bindings == 0) {
            freed_bytes += template.bytes();
        }
        freed_bytes
    }
}

impl Registry {
    /// All query groups, in order of id.
    pub fn query_groups(&self) -> impl Iterator<Item = (QueryId, &QueryGroup)> {
        self.query_groups.iter().map(|(id, group)| (*id, group.as_ref()))
    }

    pub fn query_group(&self, group_id: QueryId) -> Option<&QueryGroup> {
        self.query_groups.get(&group_id).map(AsRef::as_ref)
    }

    pub(super) fn query_group_mut(&mut self, group_id: QueryId) -> &mut QueryGroup {
        let group = self.query_groups.get_mut(&group_id);
        Arc::make_mut(group.expect("the query group is registered"))
    }

    fn groups_with_key(&self, key: &str) -> impl Iterator<Item = (QueryId, &QueryGroup)> + use<'_> {
        let ids = self.groups_by_key.get(key).into_iter().flatten();
        ids.map(|group_id| (*group_id, &*self.query_groups[group_id]))
    }

    /// The template with these keys, and the id of its query group.
    pub fn find_template(&self, group_key: &str, template_key: &str) -> Option<(QueryId, &Template)> {
        self.groups_with_key(group_key).find_map(|(group_id, group)| {
            let template = group.templates.iter().find(|template| *template.key == *template_key)?;
            Some((group_id, template))
        })
    }

    /// A query group with this key that can take another template.
    pub(crate) fn query_group_with_room(&self, key: &str) -> Option<QueryId> {
        self.groups_with_key(key)
            .find(|(_, group)| group.templates.len() < MAX_TEMPLATES_IN_GROUP)
            .map(|(group_id, _)| group_id)
    }

    pub(crate) fn add_query_group(&mut self, group_id: QueryId, name: String, key: &str) {
        let group = QueryGroup {
            name,
            key: key.into(),
            ..QueryGroup::default()
        };
        self.template_bytes += key.len();
        self.groups_by_key.entry(group.key.clone()).or_default().push(group_id);
        self.query_groups.insert(group_id, Arc::new(group));
    }

    /// Adds a template with no bindings to a query group, and returns its id.
    pub(crate) fn add_template(&mut self, group_id: QueryId, key: &str, example: &str) -> TemplateId {
        self.template_bytes += key.len() + example.len();
        let group = self.query_group_mut(group_id);
        group.last_template.0 += 1;
        group.templates.push(Template {
            id: group.last_template,
            key: key.into(),
            example: example.into(),
            bindings: 0,
        });
        group.last_template
    }

    /// Forgets a query group if it has no bindings, and tells whether it did so.
    pub(crate) fn drop_query_group_if_empty(&mut self, group_id: QueryId) -> bool {
        let Some(group) = self.query_groups.get(&group_id).filter(|group| group.bindings == 0) else {
            return false;
        };
        let template_bytes: usize = group.templates.iter().map(Template::bytes).sum();
        self.template_bytes -= group.key.len() + template_bytes;
        let with_key = &mut self.groups_by_key[&group.key];
        with_key.retain(|other| *other != group_id);
        if with_key.is_empty() {
            self.groups_by_key.remove(&group.key);
        }
        self.query_groups.remove(&group_id);
        true
    }
}
