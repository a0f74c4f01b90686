//! Where a query belongs in the registry: in which query group, under which template and on which binding.
//!
//! A [`Placing`] says that by keys and constants, which follow from the query's text. [`Edit::place`] turns it into a
//! [`Place`] of ids, and makes the query group, template and binding if they are new.

use super::Edit;
use super::pool::Pool;
use crate::registry::{
    Binding, BindingTerms, Growth, MAX_TEMPLATES_IN_GROUP, Membership, Novelty, Registry, Template, pack_text,
    unpack_text,
};
use bytes::Bytes;
use gridtide_cells::CellQuery;
use gridtide_language::{QueryError, canonical_text, parse_query_for};
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use gridtide_proto::internal::{QueryEntry, TemplateSpec};
use gridtide_proto::v1::StreamSettings;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

/// In a query group's key, this comes before what makes it a backtest's alone. A name has no `*`.
const ISOLATED: &str = "\n*backtest ";

/// The template of some placings. For one that the registry has, the strings are the registry's own.
#[derive(Clone)]
pub(super) struct WantedTemplate {
    pub query_group_key: Arc<str>,
    pub key: Arc<str>,
    pub example: Arc<str>,
    /// The entry that the template's group has, but for its id.
    pub entry: Rc<QueryEntry>,
    pub emits_new_rows: bool,
    /// The template's ids, if the enrolment gave it by those.
    pub ids: Option<(QueryId, TemplateId)>,
}

impl From<&TemplateSpec> for WantedTemplate {
    /// `spec` must give the template in full.
    fn from(spec: &TemplateSpec) -> WantedTemplate {
        WantedTemplate {
            query_group_key: spec.query_group_key.as_str().into(),
            key: spec.key.as_str().into(),
            example: spec.example.as_str().into(),
            entry: Rc::new(spec.entry.clone().unwrap_or_default()),
            emits_new_rows: spec.emits_new_rows,
            ids: None,
        }
    }
}

impl WantedTemplate {
    /// The template as the registry has it now, with the id of its query group.
    fn find_in<'a>(&self, registry: &'a Registry) -> Option<(QueryId, &'a Template)> {
        if let Some((group_id, template_id)) = self.ids
            && let Some(group) = registry.query_group(group_id)
            && let Some(template) = group.find_template(template_id)
        {
            return Some((group_id, template));
        }
        // A replacement may drop a template and make it again, with another id.
        registry.find_template(&self.query_group_key, &self.key)
    }
}

/// Where a query belongs, whether or not the registry has that query group, template and binding yet.
pub(super) struct Placing {
    pub template: Rc<WantedTemplate>,
    /// The query's text, packed by the example in `template`.
    pub packed_text: Bytes,
    /// The constants of the query's binding. See [`gridtide_plans::Constants::pack`].
    pub constants: Bytes,
    /// See [`Edit::note_novelties`].
    pub novelty: Novelty,
}

/// A binding that the registry has, and the text of a query on it.
pub(super) struct Place {
    pub group_id: QueryId,
    pub template_id: TemplateId,
    pub binding_id: BindingId,
    /// The query's text, packed by the example of the registry's template.
    pub packed_text: Bytes,
}

/// An estimate of what some placings would add to the registry. It may be one query group short for a key whose group is
/// nearly full. It must stay so: logged commands were accepted by this estimate, and a replay has to accept them too.
pub(super) struct Cost {
    pub query_groups: usize,
    pub growth: Growth,
}

impl Placing {
    /// The entry that the query's group has, but for its id.
    pub fn entry(&self) -> &QueryEntry {
        &self.template.entry
    }

    /// Gives the query a group that no other will join, as it must have to begin in the past.
    pub fn isolate(&mut self, name: &str, barrier: BarrierId) {
        let template = Rc::make_mut(&mut self.template);
        template.query_group_key = format!("{}{ISOLATED}{barrier} {name}", template.query_group_key).into();
        template.ids = None;
    }

    /// Makes the query's first result after this barrier have all its rows, if it would otherwise have only the new ones.
    pub fn open_at(&mut self, name: &str, barrier: BarrierId) {
        if !self.template.emits_new_rows {
            return;
        }
        self.constants = Binding::with_opening(self.constants.clone(), barrier);
        // A query that has no template cannot be in one group with another binding.
        if self.template.key.is_empty() {
            self.isolate(name, barrier);
        }
    }

    pub fn full_text(&self) -> String {
        unpack_text(&self.packed_text, &self.template.example)
    }

    /// Whether two queries give the same results. A graph query names its columns in its text, so the texts must match.
    pub fn is_like(&self, other: &Placing) -> bool {
        if self.entry().graph.is_some() {
            return self.full_text().trim() == other.full_text().trim();
        }
        self.template.query_group_key == other.template.query_group_key && self.constants == other.constants
    }
}

/// The placing of a cell query. Queries that differ only in `k` and `within` are one query group, with one template.
pub(super) fn place_cells(text: &str, pool: Pool, settings: &StreamSettings) -> Result<Placing, QueryError> {
    let query = parse_query_for(text, &settings.into())?;
    let example = canonical_text(&CellQuery {
        k: 10,
        within: None,
        ..query.clone()
    });
    let packed_text = pack_text(text, &example).into();
    let constants = Binding::of_cells(&query).into();
    let entry = QueryEntry {
        canonical: example.clone(),
        streams: vec![query.stream],
        ..QueryEntry::default()
    };
    let template = WantedTemplate {
        query_group_key: pool.query_group_key(&example).into(),
        key: Arc::default(),
        example: example.into(),
        entry: Rc::new(entry),
        emits_new_rows: false,
        ids: None,
    };
    Ok(Placing {
        template: Rc::new(template),
        packed_text,
        constants,
        novelty: Novelty::Unknown,
    })
}

impl Edit<'_> {
    /// Whether a membership gives the same results as `placing` would. See [`Placing::is_like`].
    pub(super) fn is_placed_as(&self, membership: &Membership, placing: &Placing) -> bool {
        if placing.entry().graph.is_some() {
            return self.registry.text(membership).trim() == placing.full_text().trim();
        }
        // A group of cell queries has one template, whose example is the group's plan.
        let is_of_cells = self.state.queries[&self.registry.group_of(membership).name]
            .graph
            .is_none();
        if !is_of_cells || *self.registry.template_of(membership).example != *placing.template.example {
            return false;
        }
        let binding = self.registry.binding_of(membership);
        *binding.constants == *placing.constants
    }

    pub(super) fn cost_of<'a>(&self, placings: impl Iterator<Item = &'a Placing>) -> Cost {
        let mut growth = Growth::default();
        let mut seen_templates = BTreeSet::new();
        let mut new_templates = BTreeSet::new();
        for placing in placings {
            growth.queries += 1;
            growth.text_bytes += placing.packed_text.len() as u64;
            growth.constant_bytes += placing.constants.len() as u64;

            // Many placings share one template, which is looked up only once.
            let wanted = &placing.template;
            let is_first_use = seen_templates.insert(Rc::as_ptr(wanted));
            if !is_first_use || wanted.find_in(self.registry).is_some() {
                continue;
            }
            if new_templates.insert((&wanted.query_group_key, &wanted.key)) {
                growth.template_bytes +=
                    (wanted.query_group_key.len() + wanted.key.len() + wanted.example.len()) as u64;
            }
        }

        // A key's first new template needs a new query group unless one has room. Its other templates fill more groups.
        let group_keys: BTreeSet<&Arc<str>> = new_templates.iter().map(|(group_key, _)| *group_key).collect();
        let keys_without_room = group_keys
            .iter()
            .filter(|key| self.registry.query_group_with_room(key).is_none())
            .count();
        let other_templates = new_templates.len() - group_keys.len();
        Cost {
            query_groups: keys_without_room + other_templates / MAX_TEMPLATES_IN_GROUP,
            growth,
        }
    }

    /// Finds out which of the placings need new bindings, for all of them at once, which is faster than for each in turn.
    /// The command must make no bindings but theirs. Nothing is found out unless the registry has all their templates.
    pub(super) fn note_novelties(&self, placings: Vec<&mut Placing>) {
        let mut wanted = Vec::with_capacity(placings.len());
        for placing in &placings {
            let Some((group_id, template)) = placing.template.find_in(self.registry) else {
                return;
            };
            wanted.push(BindingTerms {
                group_id,
                template_id: template.id,
                constants: &placing.constants,
            });
        }
        let novelties = self.registry.novelties(&wanted);
        for (placing, novelty) in placings.into_iter().zip(novelties) {
            placing.novelty = novelty;
        }
    }

    /// Finds a query's group, template and binding, and makes those that the registry lacks. `starts_at` is where a new
    /// binding stands in the journal.
    pub(super) fn place(&mut self, placing: &Placing, starts_at: BarrierId) -> Place {
        let wanted = &placing.template;
        let mut packed_text = placing.packed_text.clone();
        let (group_id, template_id) = match wanted.find_in(self.registry) {
            Some((group_id, template)) => {
                // The enrolment may have been made before the registry had this template, and so with another example.
                if !Arc::ptr_eq(&template.example, &wanted.example) && template.example != wanted.example {
                    packed_text = pack_text(&placing.full_text(), &template.example).into();
                }
                (group_id, template.id)
            }
            None => self.create_template(wanted),
        };
        let terms = BindingTerms {
            group_id,
            template_id,
            constants: &placing.constants,
        };
        let binding_id = self.registry.binding_for(terms, placing.novelty, starts_at);
        Place {
            group_id,
            template_id,
            binding_id,
            packed_text,
        }
    }

    /// Makes a template, and a query group for it if none has room.
    fn create_template(&mut self, wanted: &WantedTemplate) -> (QueryId, TemplateId) {
        let group_id = match self.registry.query_group_with_room(&wanted.query_group_key) {
            Some(group_id) => group_id,
            None => self.create_query_group(wanted),
        };
        (
            group_id,
            self.registry.add_template(group_id, &wanted.key, &wanted.example),
        )
    }

    /// Makes a query group and returns its id. The group is paused until its first member starts it, in epoch 0.
    fn create_query_group(&mut self, wanted: &WantedTemplate) -> QueryId {
        let id = self.new_query_id();
        let name = format!("{}family/{id}", Pool::name_prefix(&wanted.query_group_key));
        let entry = QueryEntry {
            id: id.0,
            is_query_group: true,
            paused: true,
            text: String::new(),
            ..QueryEntry::clone(&wanted.entry)
        };
        // A barrier brings its stream into being.
        for stream in &entry.streams {
            self.barrier(stream);
        }
        self.registry.add_query_group(id, name.clone(), &wanted.query_group_key);
        self.state.queries.insert(name, entry);
        id
    }
}
