//! The commands that register queries and replace their texts.
//!
//! Both carry an [`Enrolment`], which `enrolment` makes from the texts. They work out what each query should become, as
//! a [`Wanted`], and check all of those against the catalogue and the cluster's limits. Only then do they change
//! anything, so a call with many queries succeeds or fails as a whole.

use super::enrolment::{TemplateForm, enrol, invalid};
use super::entries::MAX_ENTRIES;
use super::placing::{Placing, WantedTemplate, place_cells};
use super::pool::Pool;
use super::{Edit, Found, Outcome, find_query, find_stream, graph_queries, made_stream};
use crate::registry::{Novelty, try_unpack_text};
use gridtide_language::{QueryError, is_preset, stream_of};
use gridtide_model::{Millis, QueryId, TemplateId};
use gridtide_plans::Recogniser;
use gridtide_proto::TIED_PREFIX;
use gridtide_proto::internal::{Definitions, Enrolment, Entrant, Opening, QueryEntry};
use gridtide_proto::v1::StreamSettings;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use tonic::Status;

/// What a query of an enrolment should become.
enum Wanted {
    /// A member of a query group.
    Member(Placing),
    /// A query that makes a stream, with the entry that it will have. The entry has no id yet.
    Maker(Box<QueryEntry>),
}

impl Wanted {
    fn entry(&self) -> &QueryEntry {
        match self {
            Wanted::Member(placing) => placing.entry(),
            Wanted::Maker(entry) => entry,
        }
    }

    fn placing(&self) -> Option<&Placing> {
        match self {
            Wanted::Member(placing) => Some(placing),
            Wanted::Maker(_) => None,
        }
    }

    fn placing_mut(&mut self) -> Option<&mut Placing> {
        match self {
            Wanted::Member(placing) => Some(placing),
            Wanted::Maker(_) => None,
        }
    }

    fn is_maker(&self) -> bool {
        matches!(self, Wanted::Maker(_))
    }

    fn is_like(&self, other: &Wanted) -> bool {
        match (self, other) {
            (Wanted::Member(own), Wanted::Member(other)) => own.is_like(other),
            (Wanted::Maker(own), Wanted::Maker(other)) => own.canonical == other.canonical,
            _ => false,
        }
    }
}

/// An enrolment that has passed the checks that registering and replacing have in common.
struct Checked<'a> {
    /// By name, which is the order in which they get their ids.
    queries: BTreeMap<&'a str, Wanted>,
    /// The streams that the queries read or make.
    streams: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Register,
    Replace,
}

impl Edit<'_> {
    /// The enrolment for a command that carries plain texts.
    pub(super) fn parse(&self, definitions: Definitions) -> Result<Enrolment, Status> {
        let is_tied = false;
        enrol(
            &definitions.queries,
            is_tied,
            TemplateForm::InFull,
            self.registry,
            &mut Recogniser::default(),
        )
    }

    /// Adds queries. A query that exists already, and does the same, is left alone, so that a call can be repeated.
    pub(super) fn register(&mut self, enrolment: &Enrolment) -> Outcome {
        let Checked { mut queries, streams } = self.check_enrolment(enrolment)?;
        let mut repeated = Vec::new();
        for (name, wanted) in &queries {
            if let Some(known) = self.lookup(name) {
                self.check_is_repeat(name, &known, wanted)?;
                repeated.push(*name);
            }
        }
        for name in repeated {
            queries.remove(name);
        }
        self.since = enrolment.since.map(Millis);
        for (name, wanted) in &mut queries {
            match wanted {
                Wanted::Member(placing) if self.since.is_some() => placing.isolate(name, self.index),
                Wanted::Member(placing) if enrolment.include_existing => placing.open_at(name, self.index),
                Wanted::Maker(_) if enrolment.include_existing => {
                    return Err(Status::invalid_argument(format!(
                        "query {name} makes a stream, and so cannot include the existing matches; register it from a time in the past"
                    )));
                }
                _ => {}
            }
        }
        self.check_limits(&queries, Purpose::Register, enrolment)?;

        self.note_novelties(queries.values_mut().filter_map(Wanted::placing_mut).collect());
        for (name, wanted) in queries {
            match wanted {
                Wanted::Member(placing) => self.enter_group(name, &placing),
                Wanted::Maker(entry) => self.add_own_entry(name, *entry),
            }
        }
        Ok(streams)
    }

    /// Gives existing queries other texts.
    pub(super) fn replace(&mut self, enrolment: &Enrolment) -> Outcome {
        let Checked { queries, streams } = self.check_enrolment(enrolment)?;
        for (name, wanted) in &queries {
            let known = find_query(self.state, self.registry, name)?.entry();
            check_cursors_carry_over(name, known, wanted)?;
        }
        self.check_limits(&queries, Purpose::Replace, enrolment)?;

        for (name, wanted) in queries {
            match wanted {
                Wanted::Member(placing) => self.replace_text(name, &placing),
                Wanted::Maker(entry) => self.replace_maker(name, *entry),
            }
        }
        Ok(streams)
    }

    fn replace_maker(&mut self, name: &str, new: QueryEntry) {
        let known = self.state.queries.get_mut(name).expect("it was just found");
        if known.canonical == new.canonical {
            known.text = new.text;
            return;
        }
        // A new text is the cure for a failure.
        let has_failed = known.graph.as_ref().is_some_and(|graph| !graph.failure.is_empty());
        let entry = QueryEntry {
            id: known.id,
            paused: known.paused && !has_failed,
            ..new
        };
        self.store_entry(name, entry, Opening::Filled);
    }

    fn check_enrolment<'a>(&self, enrolment: &'a Enrolment) -> Result<Checked<'a>, Status> {
        let templates = self.templates_of(enrolment)?;
        let mut queries: BTreeMap<&str, Wanted> = BTreeMap::new();
        let mut streams = BTreeSet::new();
        for entrant in &enrolment.queries {
            let name = entrant.name.as_str();
            check_text_is_readable(entrant, &templates)?;
            let wanted = self
                .wanted(entrant, &templates)
                .map_err(|error| invalid(name, &error))?;

            let entry = wanted.entry();
            self.check_owner_may_run(name, entry)?;
            for stream in entry.streams.iter().chain(made_stream(entry)) {
                // A tied query leaves nothing behind, not even a stream, so its streams must exist.
                if name.starts_with(TIED_PREFIX) {
                    find_stream(self.state, stream)?;
                }
                if !streams.contains(stream) {
                    streams.insert(stream.clone());
                }
            }

            if queries.get(name).is_some_and(|earlier| !earlier.is_like(&wanted)) {
                return Err(Status::invalid_argument(format!(
                    "the name {name} is given to two different queries"
                )));
            }
            queries.insert(name, wanted);
        }

        let makers = queries
            .iter()
            .filter(|(_, wanted)| wanted.is_maker())
            .map(|(name, maker)| (*name, maker.entry()))
            .collect();
        graph_queries::check_chains(self.state, &makers)?;
        self.check_room_for_barriers(&streams)?;
        Ok(Checked { queries, streams })
    }

    /// An enrolment's templates in full, also those that it gives [by their ids](TemplateForm::ByIds).
    fn templates_of(&self, enrolment: &Enrolment) -> Result<Vec<Rc<WantedTemplate>>, Status> {
        let gone = || Status::aborted("a template went while the queries were on their way");
        let mut entries: BTreeMap<QueryId, Rc<QueryEntry>> = BTreeMap::new();
        let mut templates = Vec::with_capacity(enrolment.templates.len());
        for spec in &enrolment.templates {
            let Some(known) = spec.known else {
                templates.push(Rc::new(spec.into()));
                continue;
            };
            let group_id = QueryId(known.query_group);
            let group = self.registry.query_group(group_id).ok_or_else(gone)?;
            let template = group.find_template(TemplateId(known.id)).ok_or_else(gone)?;
            let entry = entries
                .entry(group_id)
                .or_insert_with(|| Rc::new(self.state.queries[&group.name].clone()));
            templates.push(Rc::new(WantedTemplate {
                query_group_key: group.key.clone(),
                key: template.key.clone(),
                example: template.example.clone(),
                entry: entry.clone(),
                // Only queries that include the existing matches ask this, and they give their templates in full.
                emits_new_rows: false,
                ids: Some((group_id, template.id)),
            }));
        }
        Ok(templates)
    }

    /// Finishes the part of parsing that depends on the catalogue: its static graphs and its streams' settings.
    fn wanted(&self, entrant: &Entrant, templates: &[Rc<WantedTemplate>]) -> Result<Wanted, QueryError> {
        if let Some(template) = entrant.template.and_then(|number| templates.get(number as usize)) {
            let placing = Placing {
                template: template.clone(),
                packed_text: entrant.packed_text.clone(),
                constants: entrant.constants.clone(),
                novelty: Novelty::Unknown,
            };
            let is_missing = |iri: &String| !self.state.graphs.contains_key(iri);
            let graph = placing.entry().graph.as_ref();
            if graph.is_some_and(|graph| graph.statics.iter().any(is_missing)) {
                // Compiling fails, and says where the text names the missing graph.
                graph_queries::compile(self.state, &placing.full_text())?;
            }
            Ok(Wanted::Member(placing))
        } else if !is_preset(&entrant.text) {
            let entry = graph_queries::compile(self.state, &entrant.text)?;
            Ok(Wanted::Maker(entry.into()))
        } else {
            let stream = self.state.streams.get(&stream_of(&entrant.text)?);
            let settings = stream
                .and_then(|stream| stream.settings.clone())
                .unwrap_or_else(StreamSettings::defaults);
            let pool = Pool::of(&entrant.name, self.registry);
            place_cells(&entrant.text, pool, &settings).map(Wanted::Member)
        }
    }

    /// Refuses a name that a different query has.
    fn check_is_repeat(&self, name: &str, known: &Found, wanted: &Wanted) -> Result<(), Status> {
        if self.is_same(known, wanted) {
            return Ok(());
        }
        let description = match known {
            Found::Member(registered, group) if group.graph.is_none() => self.registry.text(registered.current()),
            _ => "another query".to_owned(),
        };
        Err(Status::already_exists(format!(
            "query {name} is already {}; replace it or choose another name",
            description.trim()
        )))
    }

    /// Whether a known query does what `wanted` would, and gives the same columns.
    fn is_same(&self, known: &Found, wanted: &Wanted) -> bool {
        match (known, wanted) {
            (Found::Own(known), Wanted::Maker(entry)) => known.canonical == entry.canonical,
            (Found::Member(registered, _), Wanted::Member(placing)) => self.is_placed_as(registered.current(), placing),
            _ => false,
        }
    }

    /// Checks the quotas of the queries' owners. All the queries together would start `new_groups` query groups.
    fn check_quotas(
        &self,
        queries: &BTreeMap<&str, Wanted>,
        purpose: Purpose,
        new_groups: usize,
    ) -> Result<(), Status> {
        let mut by_owner: BTreeMap<&str, Vec<&Placing>> = BTreeMap::new();
        for (name, wanted) in queries {
            if let Some(owner) = self.registry.owner(name) {
                by_owner.entry(&owner.name).or_default().extend(wanted.placing());
            }
        }
        for (owner, placings) in by_owner {
            if purpose == Purpose::Register {
                self.check_room_for_queries_of(owner, placings.len())?;
            }
            if new_groups > 0 {
                let cost = self.cost_of(placings.into_iter());
                self.check_room_for_groups_of(owner, cost.query_groups)?;
            }
        }
        Ok(())
    }

    /// Checks the limits on entries, queries and memory. The last two come with the enrolment, from the flags of the
    /// coordinator that took the call, so that all replicas decide alike.
    fn check_limits(
        &self,
        queries: &BTreeMap<&str, Wanted>,
        purpose: Purpose,
        enrolment: &Enrolment,
    ) -> Result<(), Status> {
        let cost = self.cost_of(queries.values().filter_map(Wanted::placing));
        let new_makers = match purpose {
            Purpose::Register => queries.values().filter(|wanted| wanted.is_maker()).count(),
            Purpose::Replace => 0,
        };
        self.check_room_for_entries(cost.query_groups + new_makers)?;
        self.check_quotas(queries, purpose, cost.query_groups)?;

        // Any reader may bring tied queries, so those get half of each limit and cannot take all the room.
        let is_tied = queries.keys().any(|name| name.starts_with(TIED_PREFIX));
        let divisor = if is_tied { 2 } else { 1 };
        let advice = if is_tied {
            "tied queries may fill only half of that"
        } else {
            "remove some first"
        };

        let max_queries = enrolment.max_queries.unwrap_or(u64::MAX);
        let adds_queries = purpose == Purpose::Register && !queries.is_empty();
        if adds_queries && (self.registry.len() + queries.len()) as u64 > max_queries / divisor {
            return Err(Status::failed_precondition(format!(
                "the cluster's --max-queries is {max_queries}; {advice}"
            )));
        }
        let (max_memory, memory) = match enrolment.max_bytes {
            Some(max_bytes) => (max_bytes, self.registry.released_memory_after(&cost.growth)),
            None => (
                enrolment.max_memory.unwrap_or(u64::MAX),
                self.registry.memory_after(&cost.growth),
            ),
        };
        if cost.growth.queries > 0 && memory > max_memory / divisor {
            return Err(Status::failed_precondition(format!(
                "the queries would take more than the cluster's --max-queries-memory of {max_memory} bytes; {advice}"
            )));
        }
        if is_tied && cost.query_groups > 0 && self.state.queries.len() >= MAX_ENTRIES / 2 {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_ENTRIES} query groups; {advice}"
            )));
        }
        Ok(())
    }
}

/// Checks that a packed text unpacks by its template's example. Whatever reads the text later relies on that.
fn check_text_is_readable(entrant: &Entrant, templates: &[Rc<WantedTemplate>]) -> Result<(), Status> {
    let Some(number) = entrant.template else {
        return Ok(());
    };
    let text = templates
        .get(number as usize)
        .and_then(|template| try_unpack_text(&entrant.packed_text, &template.example));
    if text.is_none() {
        return Err(Status::internal(format!(
            "the text of query {} is unreadable",
            entrant.name
        )));
    }
    Ok(())
}

/// Refuses a replacement under which the query's cursors would mean something else.
fn check_cursors_carry_over(name: &str, known: &QueryEntry, wanted: &Wanted) -> Result<(), Status> {
    let new = wanted.entry();
    let had_own_entry = !known.is_query_group;
    let is_same_kind = known.graph.is_some() == new.graph.is_some() && had_own_entry == wanted.is_maker();
    let has_same_streams = known.streams == new.streams && made_stream(known) == made_stream(new);
    if is_same_kind && has_same_streams {
        return Ok(());
    }
    let kind = if known.graph.is_some() { "graph" } else { "cell" };
    let streams = known.streams.join(", ");
    let made = made_stream(known)
        .map(|stream| format!(" and makes {stream}"))
        .unwrap_or_default();
    Err(Status::failed_precondition(format!(
        "query {name} is a {kind} query that reads {streams}{made}, and its cursors go with that; remove it and add it again"
    )))
}
