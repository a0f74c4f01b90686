//! Where a query belongs in the registry: in which query group, under which template and on which binding.
//!
//! A [`Placing`] says that by keys and constants, which follow from the query's text. [`Edit::place`] turns it into a
//! [`Place`] of ids, and makes the query group, template and binding if they are new.

use super::Edit;
use super::pool::Pool;
use crate::registry::{Binding, Growth, MAX_TEMPLATES_IN_GROUP, Membership, pack_text, unpack_text};
use bytes::Bytes;
use gridtide_cells::CellQuery;
use gridtide_language::{QueryError, canonical_text, parse_query_for};
use gridtide_model::{BarrierId, BindingId, QueryId, TemplateId};
use gridtide_proto::internal::{QueryEntry, TemplateSpec};
use gridtide_proto::v1::StreamSettings;
use std::collections::BTreeSet;
use std::rc::Rc;

/// In a query group's key, this comes before what makes it a backtest's alone. A name has no `*`.
const ISOLATED: &str = "\n*backtest ";

/// Where a query belongs, whether or not the registry has that query group, template and binding yet.
pub(super) struct Placing {
    pub template: Rc<TemplateSpec>,
    /// The query's text, packed by the example in `template`.
    pub packed_text: Bytes,
    /// The constants of the query's binding. See [`gridtide_plans::Constants::pack`].
    pub constants: Bytes,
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
        self.template
            .entry
            .as_ref()
            .expect("an enrolment is checked before it is applied")
    }

    /// Gives the query a group that no other will join, as it must have to begin in the past.
    pub fn isolate(&mut self, name: &str, barrier: BarrierId) {
        let key = &mut Rc::make_mut(&mut self.template).query_group_key;
        *key = format!("{key}{ISOLATED}{barrier} {name}");
    }

    /// Makes the query's first result after this barrier have all its rows, if it would otherwise have only the new ones.
    pub fn open_at(&mut self, name: &str, barrier: BarrierId) {
        if !self.template.emits_new_rows {
            return;
        }
        let mut constants = self.constants.to_vec();
        Binding::add_opening(&mut constants, barrier);
        self.constants = constants.into();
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
    let template = TemplateSpec {
        query_group_key: pool.query_group_key(&example),
        key: String::new(),
        example,
        entry: Some(entry),
        ..TemplateSpec::default()
    };
    Ok(Placing {
        template: Rc::new(template),
        packed_text,
        constants,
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
        let mut seen_specs = BTreeSet::new();
        let mut new_templates = BTreeSet::new();
        for placing in placings {
            growth.queries += 1;
            growth.text_bytes += placing.packed_text.len() as u64;
            growth.constant_bytes += placing.constants.len() as u64;

            // Many placings share one spec, which is looked up only once.
            let spec = &placing.template;
            let is_first_use = seen_specs.insert(Rc::as_ptr(spec));
            if !is_first_use || self.registry.find_template(&spec.query_group_key, &spec.key).is_some() {
                continue;
            }
            if new_templates.insert((&spec.query_group_key, &spec.key)) {
                growth.template_bytes += (spec.query_group_key.len() + spec.key.len() + spec.example.len()) as u64;
            }
        }

        // A key's first new template needs a new query group unless one has room. Its other templates fill more groups.
        let group_keys: BTreeSet<&String> = new_templates.iter().map(|(group_key, _)| *group_key).collect();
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

    /// Finds a query's group, template and binding, and makes those that the registry lacks. `starts_at` is where a new
    /// binding stands in the journal.
    pub(super) fn place(&mut self, placing: &Placing, starts_at: BarrierId) -> Place {
        let spec = &placing.template;
        let mut packed_text = placing.packed_text.clone();
        let (group_id, template_id) = match self.registry.find_template(&spec.query_group_key, &spec.key) {
            Some((group_id, template)) => {
                // The enrolment may have been made before the registry had this template, and so with another example.
                if *template.example != *spec.example {
                    packed_text = pack_text(&placing.full_text(), &template.example).into();
                }
                (group_id, template.id)
            }
            None => self.create_template(spec),
        };
        let binding_id = self
            .registry
            .binding_for(group_id, template_id, &placing.constants, starts_at);
        Place {
            group_id,
            template_id,
            binding_id,
            packed_text,
        }
    }

    /// Makes a template, and a query group for it if none has room.
    fn create_template(&mut self, spec: &TemplateSpec) -> (QueryId, TemplateId) {
        let group_id = match self.registry.query_group_with_room(&spec.query_group_key) {
            Some(group_id) => group_id,
            None => self.create_query_group(spec),
        };
        (group_id, self.registry.add_template(group_id, &spec.key, &spec.example))
    }

    /// Makes a query group and returns its id. The group is paused until its first member starts it, in epoch 0.
    fn create_query_group(&mut self, spec: &TemplateSpec) -> QueryId {
        let id = self.new_query_id();
        let name = format!("{}family/{id}", Pool::name_prefix(&spec.query_group_key));
        let entry = QueryEntry {
            id: id.0,
            is_query_group: true,
            paused: true,
            text: String::new(),
            ..spec.entry.clone().unwrap_or_default()
        };
        // A barrier brings its stream into being.
        for stream in &entry.streams {
            self.barrier(stream);
        }
        self.registry.add_query_group(id, name.clone(), &spec.query_group_key);
        self.state.queries.insert(name, entry);
        id
    }
}
