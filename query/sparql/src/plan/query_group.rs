//! What queries have in common, and the one plan of a query group.

use super::dependent::{self, Pieces};
use super::nesting::Nester;
use super::parameters::{Argument, Arguments, Kind, Parameterised, parameterise, spell_out};
use super::{Form, Operation, Plan, Reads, Relation};
use crate::circuit::Circuit;
use crate::dictionary::{Dictionary, TermId};
use crate::expression::Expression;
use crate::variant::MAX_CONSTANT_BYTES;
use gridtide_language::graph::{Emission, Extent, WindowClause, with_deep_stack};
use std::fmt::Write;
use std::sync::Arc;

/// A template's key begins with this. Stored keys that do not are from a release that took other constants for
/// parameters.
const KEY_VERSION: &str = "2 ";
/// What a constant takes in a variant besides its text.
const BYTES_PER_CONSTANT: usize = 8;

/// A query as far as sharing goes. Its variables' names, its prefixes and its spacing play no part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Likeness {
    /// Queries that agree in this have the same windows, static graphs and instants.
    pub query_group: String,
    /// Queries of one group that agree in this have the same template.
    pub template: String,
    /// Terms in their stored form, with the length of each list before it. Queries of one template that agree in these
    /// are the same query.
    pub constants: Vec<String>,
}

impl Likeness {
    /// For a template that shares its windows with no other.
    pub fn of_whole_group(query_group: String, constants: Vec<String>) -> Likeness {
        Likeness {
            query_group,
            template: KEY_VERSION.to_owned(),
            constants,
        }
    }

    /// Whether the constants that were stored with this template's key must be found anew from their queries' texts.
    pub fn is_outdated(template: &str) -> bool {
        !template.starts_with(KEY_VERSION)
    }
}

pub(crate) struct Template {
    pub pieces: Pieces,
    parameters: Vec<Kind>,
    pub emission: Emission,
    pub form: Form,
    pub is_ordered: bool,
    /// Among nested windows, the number of the template's own. Otherwise 0.
    pub window: usize,
}

/// The plan of a query group: templates over the same windows. Or that of several groups with nested windows.
pub struct QueryGroupPlan {
    /// A plan that reads everything that any of the templates reads.
    pub plan: Arc<Plan>,
    pub(crate) templates: Vec<Template>,
}

impl Plan {
    /// Why the query must be computed on its own, if it must.
    pub fn unshared_because(&self) -> Option<&'static str> {
        if self.query.into.is_some() {
            Some("it makes a stream")
        } else if self.reads.has_events {
            Some("it reads the graphs of single events")
        } else if self
            .whole
            .walk()
            .filter_map(Relation::expression)
            .any(Expression::is_unforeseeable)
        {
            Some("part of it is not incremental")
        } else if constant_bytes(&self.parameterised().arguments) > MAX_CONSTANT_BYTES {
            Some("its constants are too large")
        } else {
            None
        }
    }

    fn parameterised(&self) -> Parameterised<'_> {
        with_deep_stack(|| parameterise(&self.whole, &self.constants, self.names.len()))
    }

    /// None if the query shares nothing.
    pub fn likeness(&self) -> Option<Likeness> {
        if self.unshared_because().is_some() {
            return None;
        }
        let Parameterised { whole, arguments, .. } = self.parameterised();
        Some(Likeness {
            query_group: self.query_group_text(),
            template: self.template_text(&whole),
            constants: spell_out(&arguments),
        })
    }

    fn query_group_text(&self) -> String {
        let query = &self.query;
        let statics: Vec<_> = query.statics.iter().map(|clause| (&clause.iri, clause.role)).collect();
        let shared = (
            &query.streams,
            &query.windows,
            query.every,
            statics,
            self.base.as_deref(),
        );
        format!("{shared:?}")
    }

    fn template_text(&self, parameterised: &Relation) -> String {
        let mut text = format!("{KEY_VERSION}{:?}", (self.query.emission, self.form));
        // A constant's number holds only in one plan's dictionary, so the constants that stay are listed as text.
        let mut terms = Vec::new();
        let mut list_term = |term: TermId| {
            terms.push(self.constants.text(term));
            TermId::UNBOUND
        };
        for relation in parameterised.walk() {
            text += &with_deep_stack(|| relation.outline(&mut list_term));
        }
        write!(text, "{terms:?}").expect("a string takes any text");
        text
    }
}

fn constant_bytes(arguments: &[Argument]) -> usize {
    let terms = arguments.iter().flat_map(Argument::terms);
    terms.map(|term| term.len() + BYTES_PER_CONSTANT).sum()
}

/// The number in a query group's dictionary of a term of one of its examples.
fn renumbered(term: TermId, example: &Plan, constants: &mut Dictionary) -> TermId {
    if term.is_bound() {
        constants.intern(example.constants.text(term))
    } else {
        term
    }
}

impl Template {
    /// None if the constants are not those of a query of this template.
    pub fn arguments_of<'a>(&'a self, constants: &'a [&'a str]) -> Option<Arguments<'a>> {
        Arguments::read(&self.parameters, constants)
    }

    /// The template of `plan`, as the one with this `number` in its query group. `constants` is the group's dictionary.
    fn of_example(plan: &Plan, number: usize, constants: &mut Dictionary) -> Template {
        let example = plan.parameterised();
        let parameters = example.arguments.iter().map(Argument::kind).collect();
        let pieces = with_deep_stack(|| {
            let mut pieces = dependent::plan(example, &plan.constants, number);
            for piece in [&mut pieces.core, &mut pieces.tail] {
                piece.renumber(&mut |term| renumbered(term, plan, constants));
            }
            for anchor in pieces.anchoring.iter_mut().flat_map(|own| &mut own.anchors) {
                anchor.site.predicate = anchor.site.predicate.map(|term| renumbered(term, plan, constants));
            }
            pieces
        });
        Template {
            pieces,
            parameters,
            emission: plan.query.emission,
            form: plan.form,
            is_ordered: plan.whole.order.is_some(),
            window: 0,
        }
    }
}

fn extents(plan: &Plan) -> Vec<Extent> {
    plan.query.windows.iter().map(|window| window.extent).collect()
}

/// Has templates whose windows differ in length share their rows. Returns the windows, from the shortest.
fn nest(templates: &mut [Template], examples: &[Arc<Plan>], constants: &mut Dictionary) -> Vec<WindowClause> {
    let mut windows: Vec<WindowClause> = examples.iter().map(|plan| plan.query.windows[0].clone()).collect();
    windows.sort_by_key(|window| match window.extent {
        Extent::Stepped { range, .. } => range,
        _ => panic!("only stepped windows are nested"),
    });
    windows.dedup_by_key(|window| window.extent);
    let mut ages: Vec<TermId> = (0..windows.len())
        .map(|age| constants.intern(&format!("#integer {age}")))
        .collect();
    ages.sort_unstable_by_key(|age| age.0);

    // A named window is the first named graph, whatever its name.
    let graph = usize::from(windows[0].graph.is_some());
    let mut nester = Nester::new(graph, ages);
    with_deep_stack(|| {
        for (template, plan) in templates.iter_mut().zip(examples) {
            let is_own = |window: &WindowClause| window.extent == plan.query.windows[0].extent;
            template.window = windows.iter().position(is_own).expect("each window is listed");
            nester.survey(&template.pieces.core, template.window);
        }
        for template in templates {
            let core = std::mem::replace(&mut template.pieces.core, Relation::unit());
            template.pieces.core = nester.rewrite(core, template.window);
        }
    });
    windows
}

impl QueryGroupPlan {
    /// Takes one query of each template. They must agree in [`Likeness::query_group`], or else in
    /// [`Nestable::kind`](super::Nestable::kind), and there must be one at least.
    pub fn new(examples: &[Arc<Plan>]) -> Arc<QueryGroupPlan> {
        let first = &examples[0];
        let mut constants = first.constants.clone();
        let mut templates = Vec::with_capacity(examples.len());
        let mut unscanned = Reads::default();
        for (number, plan) in examples.iter().enumerate() {
            templates.push(Template::of_example(plan, number, &mut constants));
            unscanned.is_everything |= plan.unscanned.is_everything;
            unscanned.has_times |= plan.unscanned.has_times;
            // The dictionary must come out the same on every node.
            let mut predicates = Vec::from_iter(plan.unscanned.predicates.iter().copied());
            predicates.sort_unstable_by_key(|predicate| predicate.0);
            for predicate in predicates {
                unscanned.note(Some(renumbered(predicate, plan, &mut constants)));
            }
        }
        let cores = with_deep_stack(|| templates.iter().map(|template| template.pieces.core.clone()).collect());
        let whole = Relation {
            inputs: cores,
            operation: Operation::Union,
            ..Relation::unit()
        };
        let mut query = with_deep_stack(|| first.query.clone());
        let is_nested = examples.iter().any(|plan| extents(plan) != extents(first));
        if is_nested {
            query.windows = nest(&mut templates, examples, &mut constants);
        }
        constants.pin();
        let plan = Plan {
            query,
            is_nested,
            stars: None,
            local_stars: None,
            form: Form::Select,
            variables: Vec::new(),
            constants,
            names: Vec::new(),
            graph_names: first.graph_names.clone(),
            base: first.base.clone(),
            reads: unscanned.clone().with_scans_of(&whole),
            unscanned,
            whole,
            partition: None,
        };
        Arc::new(QueryGroupPlan {
            plan: Arc::new(plan),
            templates,
        })
    }

    /// How many steps the templates have between them, and how many are left once equal steps are shared.
    pub fn steps(&self) -> (usize, usize) {
        let cores = || self.templates.iter().map(|template| &template.pieces.core);
        let total = cores().map(|core| Circuit::shared([core]).len()).sum();
        (total, Circuit::shared(cores()).len())
    }
}
