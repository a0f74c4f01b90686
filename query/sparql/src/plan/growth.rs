//! Tells the queries whose work may grow much faster than their input.
//!
//! A relation is *anchored* if a constant subject or object, or a list of values, picks its rows. It then has few rows as a
//! rule, however large the windows are.

use super::{Operation, Plan, Relation, Slot, common};
use gridtide_language::graph::with_deep_stack;

fn is_anchored(relation: &Relation) -> bool {
    let inputs = &relation.inputs;
    match &relation.operation {
        Operation::Scan { pattern, .. } => matches!(pattern, [Slot::Constant(_), _, _] | [_, _, Slot::Constant(_)]),
        Operation::Times { .. } => false,
        Operation::Group { keys, .. } if keys.is_empty() => true,
        Operation::Top { .. } => true,
        Operation::Join { .. } | Operation::Closure(_) => inputs.iter().any(is_anchored),
        _ => inputs.iter().all(is_anchored),
    }
}

/// Whether a relation pairs rows with no constant to narrow them, or pairs every row of a window with something.
fn multiplies(relation: &Relation) -> bool {
    match (&relation.operation, &relation.inputs[..]) {
        (Operation::Closure(_), _) => !is_anchored(relation),
        (Operation::Join { .. }, [left, right]) if common(&left.variables, &right.variables).is_empty() => {
            !is_anchored(left) || !is_anchored(right)
        }
        (Operation::Join { .. }, _) => !is_anchored(relation),
        _ => false,
    }
}

impl Plan {
    /// Whether the query's work may grow much faster than its input.
    pub fn may_explode(&self) -> bool {
        !self.is_incremental() || self.has_schema() || with_deep_stack(|| self.whole.walk().any(multiplies))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_explode(pattern: &str) -> bool {
        let text = format!("PREFIX : <urn:> SELECT * FROM STREAM <s> [RANGE 1m] {{ {pattern} }}");
        Plan::parse(&text).unwrap().may_explode()
    }

    #[test]
    fn only_pairing_without_a_constant_may_explode() {
        for tame in [
            "?s ?p ?o",
            ":a :p ?x . ?other :p ?x",
            ":a :p ?x OPTIONAL { :a :q ?y }",
            "VALUES ?s { :a :b } ?s :p ?x",
            ":a :p+ ?x",
            ":a :p ?x { SELECT ?x (COUNT(*) AS ?n) { ?s :p ?x } GROUP BY ?x }",
        ] {
            assert!(!may_explode(tame), "{tame}");
        }
        for wild in [
            "?a :p ?b . ?c :p ?d",
            "?a :p ?x . ?b :p ?x",
            ":a :p ?x . ?s :q ?o",
            "?a :p+ ?b",
        ] {
            assert!(may_explode(wild), "{wild}");
        }
    }
}
