//! Plans each template once, however many queries bring it.

use crate::{Likeness, Plan};
use foldhash::HashMap;
use gridtide_language::QueryError;
use gridtide_language::graph::{Stencil, silhouette, with_deep_stack};
use gridtide_language::sql::is_sql;
use std::sync::Arc;

/// After learning from this many texts, the recogniser forgets everything.
const MAX_KNOWN: usize = 4096;
/// Past this many stencils with one silhouette, the oldest are forgotten.
const MAX_ALIKE: usize = 512;
/// A longer text is always parsed.
const MAX_TEXT_BYTES: usize = 4096;

/// A query that stands for all that differ from it only in their constants and their names.
pub struct Example {
    pub plan: Arc<Plan>,
    pub likeness: Option<Likeness>,
}

#[derive(Default)]
pub struct Recogniser {
    /// The stencils by their silhouette. A silhouette that has been seen only once has no stencil, since most never
    /// come again.
    known: HashMap<u64, Vec<(Stencil, Arc<Example>)>>,
    /// The examples of SQL, which is always parsed, by the key of their query group.
    known_sql: HashMap<String, Arc<Example>>,
    /// How many texts have been learnt from.
    count: usize,
}

fn is_iri(text: &str) -> bool {
    oxiri::Iri::parse(text).is_ok()
}

fn parse(text: &str) -> Result<Example, QueryError> {
    with_deep_stack(|| {
        Plan::parse(text).map(|plan| Example {
            likeness: plan.likeness(),
            plan,
        })
    })
}

impl Recogniser {
    /// Returns an example of the query, and the query's own constants.
    pub fn recognise(&mut self, text: &str) -> Result<(Arc<Example>, Vec<String>), QueryError> {
        if is_sql(text) {
            return Ok(self.recognise_sql(parse(text)?));
        }
        let key = (text.len() <= MAX_TEXT_BYTES).then(|| silhouette(text));
        if let Some(key) = key
            && let Some(found) = self.look_up(key, text)
        {
            return Ok(found);
        }
        let example = Arc::new(parse(text)?);
        if let Some(key) = key {
            self.learn(key, text, &example);
        }
        let constants = match &example.likeness {
            Some(likeness) => likeness.constants.clone(),
            None => Vec::new(),
        };
        Ok((example, constants))
    }

    fn recognise_sql(&mut self, parsed: Example) -> (Arc<Example>, Vec<String>) {
        let Some(Likeness {
            query_group, constants, ..
        }) = parsed.likeness.clone()
        else {
            return (Arc::new(parsed), Vec::new());
        };
        if self.known_sql.len() >= MAX_KNOWN {
            self.known_sql.clear();
        }
        if parsed.plan.text().len() > MAX_TEXT_BYTES {
            return (Arc::new(parsed), constants);
        }
        (
            self.known_sql
                .entry(query_group)
                .or_insert_with(|| Arc::new(parsed))
                .clone(),
            constants,
        )
    }

    /// The example of the first known stencil that `text` fits, and the constants that the stencil reads from `text`.
    fn look_up(&self, key: u64, text: &str) -> Option<(Arc<Example>, Vec<String>)> {
        for (stencil, example) in self.known.get(&key)? {
            if let Some(constants) = stencil.read(text, is_iri) {
                return Some((example.clone(), constants));
            }
        }
        None
    }

    fn learn(&mut self, key: u64, text: &str, example: &Arc<Example>) {
        if self.count >= MAX_KNOWN {
            *self = Recogniser::default();
        }
        self.count += 1;
        let (Some(alike), Some(likeness)) = (self.known.get_mut(&key), &example.likeness) else {
            self.known.entry(key).or_default();
            return;
        };
        let constants_of = |trial: &str| {
            let trial = parse(trial).ok()?.likeness?;
            let is_alike = trial.query_group == likeness.query_group && trial.template == likeness.template;
            is_alike.then_some(trial.constants)
        };
        if let Some(stencil) = Stencil::new(text, &likeness.constants, constants_of) {
            alike.drain(..alike.len().saturating_sub(MAX_ALIKE));
            alike.push((stencil, example.clone()));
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
}
