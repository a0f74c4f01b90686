//! LIMIT and OFFSET.

use super::Operator;
use super::ranking::Ranking;
use crate::dataflow::Context;
use crate::dictionary::Marks;
use crate::expression::{Expression, Scope};
use crate::plan::{Relation, Slice, Variable};
use crate::rows::{Delta, Picker, Row};
use crate::{Failure, variant};
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept};
use gridtide_rdf::Term;

pub(super) struct Top {
    /// Picks the columns that rows are sorted by.
    columns: Picker,
    /// In a template, picks the variant. Each has a ranking of its own.
    variant: Picker,
    /// Picks the output from the sorted columns with the variant after them.
    output: Picker,
    /// An expression in it is over the variant.
    slice: Slice,
    rankings: HashMap<Row, Ranking>,
    /// What the rankings hold together.
    rows: usize,
}

impl Top {
    pub fn new(relation: &Relation, columns: &[Variable], slice: &Slice) -> Top {
        let input = &relation.inputs[0].variables;
        let variant = relation.expression().map(Expression::variables).unwrap_or_default();
        Top {
            columns: Picker::new(columns, input),
            variant: Picker::new(&variant, input),
            output: Picker::new(&relation.variables, &[columns, &variant].concat()),
            slice: match slice {
                Slice::OfVariant(bounds) => Slice::OfVariant(bounds.over(&variant)),
                Slice::Fixed { .. } => slice.clone(),
            },
            rankings: HashMap::default(),
            rows: 0,
        }
    }

    fn new_ranking(&self, variant: &Row, context: &Context) -> Result<Ranking, Failure> {
        let [start, length] = match &self.slice {
            Slice::Fixed { start, length } => [*start, length.unwrap_or(usize::MAX)],
            Slice::OfVariant(bounds) => {
                let bounds = Scope::new(context, variant, 0).stored(bounds)?;
                let count = |position| {
                    Term::of(variant::value(bounds.as_ref()?, position))
                        .value()
                        .parse()
                        .ok()
                };
                let unreadable = || Failure("its OFFSET or LIMIT is no number".to_owned());
                [count(0).ok_or_else(unreadable)?, count(1).ok_or_else(unreadable)?]
            }
        };
        Ok(Ranking::new(start, length))
    }

    /// The changes to each variant's ranking.
    fn by_variant(&self, mut changes: Delta) -> HashMap<Row, Delta> {
        let mut by_variant: HashMap<Row, Delta> = HashMap::default();
        if let Slice::OfVariant(_) = self.slice {
            for (row, count) in changes {
                let own = by_variant.entry(self.variant.pick(&row)).or_default();
                own.push((self.columns.pick(&row), count));
            }
        } else if !changes.is_empty() {
            for (row, _) in &mut changes {
                *row = self.columns.pick(row);
            }
            by_variant.insert(Row::new(), changes);
        }
        by_variant
    }
}

impl Operator for Top {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut output = Delta::new();
        for (variant, changes) in self.by_variant(std::mem::take(&mut inputs[0])) {
            let known = self.rankings.remove(&variant);
            self.rows -= known.as_ref().map_or(0, Ranking::rows);
            let mut ranking = match known {
                Some(ranking) => ranking,
                None => self.new_ranking(&variant, context)?,
            };
            for (row, count) in ranking.update(changes, context)? {
                output.push((self.output.pick_from_both(&row, &variant), count));
            }
            if !ranking.is_empty() {
                self.rows += ranking.rows();
                self.rankings.insert(variant, ranking);
            }
        }
        Ok(output)
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.rows)?;
        for variant in archive.exchange(Vec::from_iter(self.rankings.keys().cloned()))? {
            self.rankings.entry(variant).or_default().archive(archive)?;
        }
        Ok(())
    }

    fn mark(&self, marks: &mut Marks) {
        for (variant, ranking) in &self.rankings {
            marks.mark(variant);
            ranking.mark(marks);
        }
    }
}
