//! Plans each template once, however many queries bring it.

use crate::{Likeness, Plan};
use foldhash::{HashMap, HashSet};
use gridtide_language::QueryError;
use gridtide_language::graph::{Stencil, StencilIndex, silhouette, with_deep_stack};
use gridtide_language::sql::{Literals, SqlStencil, is_sql};
use std::collections::hash_map::Entry;
use std::sync::Arc;

/// With this many stencils, silhouettes or examples, the recogniser forgets everything.
const MAX_KNOWN: usize = 8192;
/// Past this many stencils of SQL with one silhouette, no more are made. Texts that each have a polygon would need one each.
const MAX_ALIKE_SQL: usize = 8;
/// A longer text is always parsed.
const MAX_TEXT_BYTES: usize = 4096;

/// A query that stands for all that differ from it only in their constants and their names.
pub struct Example {
    pub plan: Arc<Plan>,
    pub likeness: Option<Likeness>,
    /// What [`Plan::may_explode`] says, which takes a walk through the plan.
    pub may_explode: bool,
}

#[derive(Default)]
pub struct Recogniser {
    stencils: StencilIndex<Arc<Example>>,
    /// The silhouettes of the texts that were parsed. The first text with a silhouette gives no stencil, since most
    /// silhouettes never come again.
    silhouettes: HashSet<u64>,
    /// The stencils of SQL by their silhouette, with none for a silhouette that has been seen only once.
    known_sql: HashMap<u64, Vec<(SqlStencil, Arc<Example>)>>,
    /// The examples of SQL, by the key of their query group.
    sql_examples: HashMap<String, Arc<Example>>,
}

fn is_iri(text: &str) -> bool {
    oxiri::Iri::parse(text).is_ok()
}

fn parse(text: &str) -> Result<Example, QueryError> {
    with_deep_stack(|| {
        Plan::parse(text).map(|plan| Example {
            likeness: plan.likeness(),
            may_explode: plan.may_explode(),
            plan,
        })
    })
}

/// The constants of a text, if it has the template of `likeness`.
fn constants_if_like(likeness: &Likeness, text: &str) -> Option<Vec<String>> {
    let own = parse(text).ok()?.likeness?;
    let is_alike = own.query_group == likeness.query_group && own.template == likeness.template;
    is_alike.then_some(own.constants)
}

impl Recogniser {
    /// Returns an example of the query, and the query's own constants.
    pub fn recognise(&mut self, text: &str) -> Result<(Arc<Example>, Vec<String>), QueryError> {
        if is_sql(text) {
            return self.recognise_sql(text);
        }
        let is_short = text.len() <= MAX_TEXT_BYTES;
        if is_short && let Some((example, constants)) = self.stencils.find(text, is_iri) {
            return Ok((example.clone(), constants));
        }
        let example = Arc::new(parse(text)?);
        if is_short {
            self.learn(text, &example);
        }
        let constants = match &example.likeness {
            Some(likeness) => likeness.constants.clone(),
            None => Vec::new(),
        };
        Ok((example, constants))
    }

    fn recognise_sql(&mut self, text: &str) -> Result<(Arc<Example>, Vec<String>), QueryError> {
        let literals = if text.len() <= MAX_TEXT_BYTES {
            Literals::of(text)
        } else {
            None
        };
        if let Some(literals) = &literals {
            for (stencil, example) in self.known_sql.get(&literals.silhouette()).into_iter().flatten() {
                if let Some(constants) = stencil.read(literals) {
                    return Ok((example.clone(), constants));
                }
            }
        }
        let mut example = Arc::new(parse(text)?);
        let Some(likeness) = example.likeness.clone() else {
            return Ok((example, Vec::new()));
        };
        if self.sql_examples.len().max(self.known_sql.len()) >= MAX_KNOWN {
            *self = Recogniser::default();
        }
        if text.len() <= MAX_TEXT_BYTES {
            example = self
                .sql_examples
                .entry(likeness.query_group.clone())
                .or_insert(example)
                .clone();
        }
        if let Some(literals) = literals {
            self.learn_sql(&literals, &likeness, &example);
        }
        Ok((example, likeness.constants))
    }

    fn learn_sql(&mut self, literals: &Literals, likeness: &Likeness, example: &Arc<Example>) {
        match self.known_sql.entry(literals.silhouette()) {
            Entry::Vacant(unseen) => {
                unseen.insert(Vec::new());
            }
            Entry::Occupied(alike) if alike.get().len() >= MAX_ALIKE_SQL => {}
            Entry::Occupied(alike) => {
                let stencil = with_deep_stack(|| {
                    SqlStencil::new(literals, &likeness.constants, |trial| {
                        constants_if_like(likeness, trial)
                    })
                });
                alike.into_mut().push((stencil, example.clone()));
            }
        }
    }

    fn learn(&mut self, text: &str, example: &Arc<Example>) {
        let Some(likeness) = &example.likeness else {
            return;
        };
        if self.stencils.len().max(self.silhouettes.len()) >= MAX_KNOWN {
            *self = Recogniser::default();
        }
        let is_first_of_its_kind = self.silhouettes.insert(silhouette(text));
        if is_first_of_its_kind {
            return;
        }
        let constants_of = |trial: &str| constants_if_like(likeness, trial);
        if let Some(stencil) = Stencil::new(text, &likeness.constants, constants_of) {
            self.stencils.insert(stencil, example.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn it_agrees_with_the_parser() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let mut recogniser = Recogniser::default();
        let mut short_cuts = 0;
        let values = [
            "5",
            "68",
            "007",
            "1.5",
            "a",
            "ee-1",
            "x y",
            "é",
            "a.b",
            "a_(b,c)",
            "a&&b'c;",
            "a/../b",
            "%zz",
            "",
            "^",
            "a> ?p <e:b",
            "a' , 'b",
            "AS",
        ];
        for _ in 0..6000 {
            let forms = [
                "REGISTER QUERY q§ AS SELECT * FROM STREAM <s> [RANGE 5s] { <http://e/§> e:p ?x }",
                "REGISTER ISTREAM <§> AS SELECT * FROM STREAM <s> [RANGE 5s] { e:§ e:p ?x }",
                "SELECT * FROM STREAM <s> [RANGE 5s] { e:§ e:p ?x OPTIONAL { ?x e:q e:§ } }",
                "SELECT * FROM STREAM <s> [RANGE 5s] { ?x e:p ?c FILTER REGEX(?c, '^§') }",
                "SELECT * FROM STREAM <s> [RANGE §s] { ?x e:p ?c FILTER(?c > §) } LIMIT §",
                "SELECT * FROM STREAM <s> [RANGE 5s] { ?x e:p '§'@en ; e:q \"§\"^^e:type ; e:r -§ }",
                "SELECT (COUNT(*) AS ?n) FROM STREAM <s> [RANGE 5s] { <e:§> e:p ?x . <e:§> e:q ?y }",
                "SELECT * FROM STREAM <s> [RANGE 5s] { VALUES ?o { e:§ <e:§> '§' } ?o e:p|e:q+ e:§ } OFFSET §",
                "CONSTRUCT FROM STREAM <s> [RANGE 5s] WHERE { e:§ e:p ?x ; e:q § }",
                "DESCRIBE e:§ ?x FROM STREAM <s> [RANGE 5s] { ?x e:p ?c FILTER(?c IN (§, '§') || ?c = e:§) }",
            ];
            let form = forms[rng.random_range(0..forms.len())];
            let spread = [3, values.len()][rng.random_range(0..2)];
            let filled = form
                .split('§')
                .map(str::to_owned)
                .reduce(|all, next| all + values[rng.random_range(0..spread)] + &next);
            let text = format!("PREFIX e: <http://e/> {}", filled.unwrap());
            let parsed = parse(&text);
            let found = recogniser.recognise(&text);
            let Ok(parsed) = parsed else {
                assert!(recogniser.recognise(&text).is_err(), "{text}");
                continue;
            };
            let (example, constants) = found.unwrap();
            let parsed = parsed.likeness.unwrap();
            short_cuts += usize::from(example.plan.text() != text);
            assert_eq!(
                Likeness {
                    constants,
                    ..example.likeness.clone().unwrap()
                },
                parsed,
                "{text}"
            );
        }
        assert!(short_cuts > 2000, "{short_cuts}");
    }

    #[test]
    fn iris_with_letters_of_any_script_and_with_brackets_need_no_parsing() {
        let text = |name: &str| format!("ASK FROM STREAM <s> [RANGE 5s] {{ <http://e/{name}> ?p ?o }}");
        let mut recogniser = Recogniser::default();
        for name in ["é", "ü"] {
            recogniser.recognise(&text(name)).unwrap();
        }
        let (example, constants) = recogniser.recognise(&text("Tōkyō_(l'île,_東京)")).unwrap();
        assert_eq!(example.plan.text(), text("ü"));
        assert_eq!(constants, ["<http://e/Tōkyō_(l'île,_東京)"]);
    }

    #[test]
    fn a_text_that_fits_a_stencil_is_still_refused_for_its_length() {
        let text = |name: &str| {
            let list = Vec::from_iter((0..350).map(|number| format!("e:{name}{number}"))).join(" ");
            format!("PREFIX e: <e:> ASK FROM STREAM <s> [RANGE 5s] {{ VALUES ?s {{ {list} }} ?s ?p ?o }}")
        };
        let mut recogniser = Recogniser::default();
        for name in ["a", "b"] {
            recogniser.recognise(&text(name)).unwrap();
        }
        assert_eq!(recogniser.recognise(&text("c")).unwrap().0.plan.text(), text("b"));
        assert!(recogniser.recognise(&text(&"c".repeat(190))).is_err());
    }

    #[test]
    fn it_agrees_with_the_planner_of_sql() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let forms = [
            "SELECT ISTREAM who FROM s [RANGE 1m] WHERE distance(lon, lat, -§, §) <= §",
            "SELECT sum(x + §) AS a, sum(x + §) AS b, x * § FROM s [RANGE 1m] WHERE who = § GROUP BY x LIMIT §",
            "SELECT floor(x / §) AS k, count(*) FROM s [ELEMENTS 5] WHERE x IN (§, §) GROUP BY k HAVING count(*) > § - 1",
            "SELECT who FROM s [LATEST BY who RANGE 1h] WHERE who ILIKE § OR who = § -- §",
            "SELECT round(x, §) AS r FROM s [RANGE 1h] WHERE who LIKE § AND x BETWEEN § AND §",
            "SELECT x FROM s [RANGE 1h] WHERE t > CAST(§ AS timestamp) OR x = § OR x = -§",
        ];
        let numbers = [
            "0",
            "1",
            "2",
            "2.0",
            "007",
            "73.98",
            "40.750",
            "200",
            "1e2",
            "0.0000000005",
            "5.",
        ];
        let long = format!("'{}'", "a".repeat(300));
        let texts = [
            long.as_str(),
            "'a'",
            "'A%'",
            "''",
            "'it''s'",
            "'2'",
            "'2020-01-01'",
            "'-a'",
            "NULL",
        ];
        let mut short_cuts = 0;
        for form in forms.repeat(20) {
            let mut recogniser = Recogniser::default();
            for _ in 0..40 {
                let mut text = String::new();
                for part in form.split_inclusive('§') {
                    let wants_text = ["LIKE §", "who = §", "CAST(§"].iter().any(|end| part.ends_with(end));
                    let values = if wants_text == rng.random_bool(0.95) {
                        &texts[..]
                    } else {
                        &numbers
                    };
                    text += &part.replace('§', values[rng.random_range(0..values.len())]);
                }
                let stencils = Literals::of(&text).and_then(|literals| {
                    let alike = recogniser.known_sql.get(&literals.silhouette())?;
                    alike.iter().find_map(|(stencil, _)| stencil.read(&literals))
                });
                short_cuts += usize::from(stencils.is_some());
                let likeness = |(example, constants): (Arc<Example>, _)| Likeness {
                    constants,
                    ..example.likeness.clone().unwrap()
                };
                let parsed = parse(&text).ok().and_then(|parsed| parsed.likeness);
                assert_eq!(recogniser.recognise(&text).ok().map(likeness), parsed, "{text}");
            }
        }
        assert!(short_cuts > 100, "{short_cuts}");
    }
}
