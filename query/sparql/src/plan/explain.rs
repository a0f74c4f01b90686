//! A plan in words.

use super::{Aggregate, Aggregation, JoinKind, Operation, Plan, Relation, Slice, Slot, Variable, common};
use crate::dictionary::TermId;
use crate::event_graphs::LISTS_NAME;
use crate::expression::{Expression, Function};
use gridtide_language::format_duration;
use gridtide_language::graph::{Emission, StaticRole};
use gridtide_rdf::Term;

const MAX_INDENT: usize = 40;

impl Plan {
    /// The query's windows, operations and placement, and what is not incremental.
    pub fn explain(&self) -> String {
        let mut lines = Vec::new();
        self.explain_graphs(&mut lines);
        lines.push(topic_line("reads", &self.explain_reads()));
        lines.push(topic_line("emits", &self.explain_emission()));
        lines.push(topic_line("placement", &self.explain_placement()));
        lines.push(topic_line("incremental", &self.explain_incremental()));
        if self.stars.is_some() {
            let text = "matched whole while the query shares nothing; the patterns below then take only graphs";
            lines.push(topic_line("rows", text));
        }
        match &self.partition {
            Some(partition) => {
                self.explain_tree("coordinator", &partition.merged, &mut lines);
                self.explain_tree("each worker", &partition.local, &mut lines);
            }
            None => self.explain_tree("the worker", &self.whole, &mut lines),
        }
        lines.join("\n")
    }

    /// Adds a line for each window and each static graph.
    fn explain_graphs(&self, lines: &mut Vec<String>) {
        let query = &self.query;
        for window in &query.windows {
            let graph = match &window.graph {
                Some(name) => Term::Iri(name).to_string(),
                None => "the default graph".to_owned(),
            };
            let text = format!("[{}] on `{}`, as {graph}", window.extent, query.streams[window.source]);
            lines.push(topic_line("window", &text));
        }
        for clause in &query.statics {
            let role = match clause.role {
                StaticRole::Default => "part of the default graph",
                StaticRole::Named => "a named graph",
                StaticRole::Schema => "the schema for RDFS entailment",
                StaticRole::Ontology => "the ontology for RDFS and OWL entailment",
            };
            let text = format!("{}, as {role}", Term::Iri(&clause.iri));
            lines.push(topic_line("static", &text));
        }
    }

    fn explain_reads(&self) -> String {
        if self.reads.is_everything || self.has_schema() {
            return "every predicate".to_owned();
        }
        let show = |predicate: &TermId| self.show(Slot::Constant(*predicate));
        let mut predicates: Vec<String> = self.reads.predicates.iter().map(show).collect();
        predicates.sort();
        format!("only {}", predicates.join(" "))
    }

    fn explain_emission(&self) -> String {
        let what = match self.query.emission {
            Emission::Whole => "the whole result",
            Emission::Added => "the rows that were added",
            Emission::Removed => "the rows that were removed",
        };
        let when = match self.query.every {
            Some(every) => format!("every {}", format_duration(every)),
            None => "at each instant of a window".to_owned(),
        };
        let into = match &self.query.into {
            Some(stream) => format!(", into the stream `{stream}`"),
            None => String::new(),
        };
        format!("{what} {when}{into}")
    }

    fn explain_placement(&self) -> String {
        let Some(partition) = &self.partition else {
            return "placed on one worker, as no variable is in every pattern that reads a window".to_owned();
        };
        let first = if self.query.windowing().is_long() {
            "on one worker, which takes snapshots; if it does not fit there, "
        } else {
            ""
        };
        format!("{first}partitioned by {}", self.show(Slot::Variable(partition.key)))
    }

    fn explain_incremental(&self) -> String {
        let mut causes: Vec<&str> = self.whole.walk().flat_map(recomputed_for).collect();
        causes.sort_unstable();
        causes.dedup();
        if causes.is_empty() {
            "every step".to_owned()
        } else {
            format!("all but the steps marked *, for {}", causes.join(", "))
        }
    }

    /// Adds a line for each step of the `tree` that runs on `place`, with the step's inputs indented below it.
    fn explain_tree(&self, place: &str, tree: &Relation, lines: &mut Vec<String>) {
        lines.push(format!("on {place}:"));
        let mut pending = vec![(tree, 1)];
        while let Some((relation, mut depth)) = pending.pop() {
            if let Some(step) = self.describe(relation) {
                let indent = "  ".repeat(depth.min(MAX_INDENT));
                let mark = if recomputed_for(relation).is_empty() { "" } else { " *" };
                lines.push(format!("{indent}{step}{mark}"));
                depth += 1;
            }
            pending.extend(relation.inputs.iter().rev().map(|input| (input, depth)));
        }
    }

    fn show(&self, slot: Slot) -> String {
        match slot {
            Slot::Constant(term) => Term::of(self.constants.text(term)).to_string(),
            Slot::Variable(variable) if self.names[variable].starts_with("_:") => format!("_:{variable}"),
            Slot::Variable(variable) => format!("?{}", self.names[variable]),
        }
    }

    fn list(&self, variables: &[Variable]) -> String {
        super::distinct(variables.iter().copied())
            .into_iter()
            .map(|variable| self.show(Slot::Variable(variable)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// One step in words. None for a projection, which costs nothing.
    fn describe(&self, relation: &Relation) -> Option<String> {
        let operands = relation
            .expression()
            .map(|expression| self.list(&expression.variables()))
            .unwrap_or_default();
        Some(match &relation.operation {
            Operation::Scan {
                pattern: [Slot::Constant(subject), _, name],
                ..
            } if self.constants.text(*subject) == LISTS_NAME => format!("each event, as {}", self.show(*name)),
            Operation::Scan { pattern, .. } => format!("match {}", pattern.map(|slot| self.show(slot)).join(" ")),
            Operation::Times { columns, .. } => format!("the latest time of {}", self.list(&columns[..3])),
            Operation::Closure([start, end]) => {
                format!("chains from {} to {}", self.list(&[*start]), self.list(&[*end]))
            }
            Operation::Values { rows, .. } => format!("{} fixed rows", rows.len()),
            Operation::Members { .. }
            | Operation::Unnest { .. }
            | Operation::Hold(_)
            | Operation::Match(_)
            | Operation::Gate(_)
            | Operation::AgedScan { .. }
            | Operation::Older
            | Operation::Within(_)
            | Operation::Top {
                slice: Slice::OfVariant(_),
                ..
            } => "a step for the members of a template".to_owned(),
            Operation::Star { .. } => unreachable!("a plan is explained without its stars"),
            Operation::Reported => "the changes that the workers report".to_owned(),
            Operation::Join { kind, condition: None } => self.describe_join(relation, *kind),
            Operation::Join { kind, .. } => {
                format!("{}, with a filter over {operands}", self.describe_join(relation, *kind))
            }
            Operation::Union if relation.inputs.len() == 1 => return None,
            Operation::Union => format!("union of {}", relation.inputs.len()),
            Operation::Filter(_) => format!("filter over {operands}"),
            Operation::Extend(variable, _) if relation.order == Some(*variable) => format!("order by {operands}"),
            Operation::Extend(variable, _) => format!("bind {}", self.list(&[*variable])),
            Operation::Distinct => "distinct".to_owned(),
            Operation::Group { keys, aggregates } => {
                let names: Vec<String> = aggregates.iter().map(aggregate_name).collect();
                format!("group by ({}): {}", self.list(keys), names.join(", "))
            }
            Operation::Top {
                slice: Slice::Fixed { start, length },
                ..
            } => match length {
                Some(length) => format!("{length} rows from row {}, in a range tree", start.saturating_add(1)),
                None => format!("all but the first {start} rows, in a range tree"),
            },
            Operation::Template { patterns, .. } => format!("make {} triples of each row", patterns.len()),
        })
    }

    fn describe_join(&self, relation: &Relation, kind: JoinKind) -> String {
        let kind = match kind {
            JoinKind::Inner => "",
            JoinKind::Optional => "optional, by ",
            JoinKind::Minus { .. } => "minus, by ",
            JoinKind::Exists(_) => "exists, by ",
        };
        let keys = common(&relation.inputs[0].certain, &relation.inputs[1].certain);
        if keys.is_empty() {
            format!("{kind}cross product")
        } else {
            format!("{kind}hash join on {}", self.list(&keys))
        }
    }
}

fn topic_line(topic: &str, text: &str) -> String {
    format!("{topic:<13}{text}")
}

fn aggregate_name(aggregate: &Aggregate) -> String {
    match &aggregate.aggregation {
        Aggregation::Concatenation(_) => "concatenation".to_owned(),
        Aggregation::Percentile(_) => "percentile".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// Why an operation is computed anew at each instant, if it is.
fn recomputed_for(relation: &Relation) -> Vec<&'static str> {
    let calls = |is_it: fn(&Function) -> bool| relation.expression().is_some_and(|expression| expression.calls(&is_it));
    let mut causes = Vec::new();
    let follows_clock = relation.expression().is_some_and(Expression::follows_clock);
    if follows_clock || relation.is_recomputed() && calls(|function| matches!(function, Function::Now)) {
        causes.push("NOW()");
    }
    if calls(|function| matches!(function, Function::Timestamp)) {
        causes.push("f:timestamp");
    }
    if calls(|function| matches!(function, Function::Random(..))) {
        causes.push("random values and new blank nodes");
    }
    if calls(|function| matches!(function, Function::Exists(_))) {
        causes.push("an EXISTS that is no join");
    }
    causes
}
