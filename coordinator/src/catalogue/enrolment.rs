//! Turns queries' texts into an [`Enrolment`], the command that registers or replaces them.
//!
//! The coordinator that takes the call does this. The command holds what parsing found, so the replicas that apply it
//! parse no SPARQL for the members of query groups. Cell queries and queries that make a stream travel as plain text.

use super::graph_queries;
use super::pool::Pool;
use crate::registry::{Registry, pack_text};
use gridtide_language::{QueryError, check_name, is_preset, stream_of};
use gridtide_plans::{Constants, Example, Recogniser};
use gridtide_proto::MAX_QUERIES_PER_CALL;
use gridtide_proto::internal::{Enrolment, Entrant, KnownTemplate, TemplateSpec};
use gridtide_proto::v1::QueryDefinition;
use std::collections::HashMap;
use std::sync::Arc;
use tonic::Status;

/// Refuses a call that names too many queries.
pub(crate) fn check_count(queries: usize) -> Result<(), Status> {
    if queries > MAX_QUERIES_PER_CALL {
        return Err(Status::invalid_argument(format!(
            "a call changes at most {MAX_QUERIES_PER_CALL} queries; send several"
        )));
    }
    Ok(())
}

/// The refusal of a query whose text has an error.
pub(super) fn invalid(name: &str, error: &QueryError) -> Status {
    Status::invalid_argument(format!("query {name}, {error}"))
}

/// How an enrolment gives the templates that the registry has already.
#[derive(Clone, Copy, PartialEq)]
pub enum TemplateForm {
    /// By their keys and examples, which may be most of its size. Queries that may get groups of their own need these.
    InFull,
    /// By their ids. Should one of those templates go first, the command is refused as `Aborted`.
    ByIds,
}

/// Parses queries into an enrolment. `registry` need not be up to date: it only supplies the templates' ids, and examples
/// to pack texts by.
pub fn enrol(
    queries: &[QueryDefinition],
    is_tied: bool,
    form: TemplateForm,
    registry: &Registry,
    recogniser: &mut Recogniser,
) -> Result<Enrolment, Status> {
    check_count(queries.len())?;
    let mut enroller = Enroller {
        is_tied,
        form,
        registry,
        recogniser,
        templates: Vec::new(),
        seen_examples: HashMap::new(),
    };
    let mut entrants = Vec::with_capacity(queries.len());
    for query in queries {
        entrants.push(enroller.entrant_for(query)?);
    }
    Ok(Enrolment {
        templates: enroller.templates,
        queries: entrants,
        ..Enrolment::default()
    })
}

/// Gathers the templates of one enrolment while its queries are parsed.
struct Enroller<'a> {
    is_tied: bool,
    form: TemplateForm,
    registry: &'a Registry,
    recogniser: &'a mut Recogniser,
    templates: Vec<TemplateSpec>,
    /// The examples that have a template, by address and pool. The recogniser gives one example for all texts that look alike.
    seen_examples: HashMap<(*const Example, Pool), SeenExample>,
}

struct SeenExample {
    /// An index into the enrolment's templates.
    template_number: usize,
    /// The text by which those of the template's queries are packed.
    example_text: Arc<str>,
    /// Keeps the address from going to another example, should the recogniser forget this one.
    _example: Arc<Example>,
}

impl Enroller<'_> {
    fn entrant_for(&mut self, QueryDefinition { name, text }: &QueryDefinition) -> Result<Entrant, Status> {
        if !self.is_tied {
            check_name(name).map_err(Status::invalid_argument)?;
        }
        if is_preset(text) {
            // The rest of a cell query is checked when the command is applied, against its stream's settings.
            stream_of(text).map_err(|error| invalid(name, &error))?;
            return Ok(plain_entrant(name, text));
        }

        let recognised = self.recogniser.recognise(text);
        let (example, constants) = recognised.map_err(|error| invalid(name, &error))?;
        let makes_stream = example.plan.into.is_some();
        if makes_stream && self.is_tied {
            return Err(Status::invalid_argument(
                "a query that is tied to its subscription cannot make a stream",
            ));
        }
        if makes_stream {
            return Ok(plain_entrant(name, text));
        }

        let seen = self.see(example, Pool::of(name, self.registry));
        Ok(Entrant {
            name: name.clone(),
            template: Some(seen.template_number as u32),
            packed_text: pack_text(text, &seen.example_text).into(),
            constants: Constants::pack(&constants).0,
            ..Entrant::default()
        })
    }

    /// Adds an example's template to the enrolment, unless the example has been seen before.
    fn see(&mut self, example: Arc<Example>, pool: Pool) -> &SeenExample {
        let seen = self.seen_examples.entry((Arc::as_ptr(&example), pool));
        seen.or_insert_with(|| {
            let (template, example_text) = template_of(&example, pool, self.form, self.registry);
            self.templates.push(template);
            SeenExample {
                template_number: self.templates.len() - 1,
                example_text,
                _example: example,
            }
        })
    }
}

fn plain_entrant(name: &str, text: &str) -> Entrant {
    Entrant {
        name: name.to_owned(),
        text: text.to_owned(),
        ..Entrant::default()
    }
}

/// An example's template, and the text by which those of its queries are to be packed.
fn template_of(example: &Example, pool: Pool, form: TemplateForm, registry: &Registry) -> (TemplateSpec, Arc<str>) {
    let plan = &example.plan;
    let (group_key, template_key) = match &example.likeness {
        Some(likeness) => (likeness.query_group.as_str(), likeness.template.as_str()),
        // A query that can share with no other still shares with those that have the very same text.
        None => (plan.text().trim(), ""),
    };
    let mut query_group_key = pool.query_group_key(group_key);
    let runs_apart = pool.quota_millis.is_some() && example.may_explode;
    if runs_apart {
        // The template's key gives it a group of its own, so that no other template waits for its instants.
        query_group_key += template_key;
    }

    let known = registry.find_template(&query_group_key, template_key);
    if let Some((group_id, template)) = known
        && form == TemplateForm::ByIds
    {
        let spec = TemplateSpec {
            known: Some(KnownTemplate {
                query_group: group_id.0,
                id: template.id.0,
            }),
            ..TemplateSpec::default()
        };
        return (spec, template.example.clone());
    }

    let mut entry = graph_queries::entry_of(plan);
    if let Some(graph) = &mut entry.graph {
        graph.quota_millis = pool.quota_millis;
        graph.runs_apart = runs_apart;
    }
    // Texts that are packed by the registry's own example need not be packed again when the command is applied.
    let example_text = match known {
        Some((_, template)) => template.example.clone(),
        None => plan.text().into(),
    };
    let spec = TemplateSpec {
        query_group_key,
        key: template_key.to_owned(),
        example: example_text.to_string(),
        entry: Some(entry),
        emits_new_rows: plan.emits_new_rows(),
        known: None,
    };
    (spec, example_text)
}
