//! A circuit whose roots are different templates' cores. A root that fails takes with it only those that need the same
//! node, and the others keep all that they hold.

use super::{Circuit, Outputs};
use crate::Failure;
use crate::dataflow::Context;
use crate::rows::Delta;
use gridtide_instants::guarded;
use gridtide_instants::hashing::HashMap;

/// Why a root has no output.
#[derive(Clone)]
pub(crate) struct Overrun {
    pub failure: Failure,
    /// The index of the root whose quota ran out, if that is the cause. Any other cause may be shared by many roots.
    pub spent_by: Option<usize>,
}

impl Circuit {
    /// As [`Circuit::step`], with an outcome for each root. `queries` has how many queries each root is for. A node works
    /// under the quotas of the first root that needs it. After a failure, only [`Circuit::take_over`] may use this circuit.
    pub fn step_each(
        &mut self,
        context: &mut Context,
        rows_besides: usize,
        queries: &[usize],
    ) -> Vec<Result<Delta, Overrun>> {
        let mut outputs = Outputs::with_capacity(self.nodes.len());
        let mut failed: HashMap<usize, Overrun> = HashMap::default();
        // The rows of the nodes that are about to be dropped leave room for the others.
        let mut doomed_rows = 0;
        for (index, queries) in queries.iter().enumerate() {
            // The nodes that a root is the first to need come just before it.
            let first_own = outputs.by_node.len();
            context.meter.begin_quota(*queries);
            for number in first_own..=self.roots[index] {
                let mut output = Delta::new();
                if let Some(overrun) = self.nodes[number].inputs.iter().find_map(|input| failed.get(input)) {
                    failed.insert(number, overrun.clone());
                } else {
                    let rows_before = self.nodes[number].operator.rows();
                    let rows_held = rows_besides + self.rows.saturating_sub(doomed_rows);
                    match guarded(|| self.step_node(number, &mut outputs, context, rows_held)) {
                        Ok(rows) => output = rows,
                        Err(failure) => {
                            let spent_by = context.meter.is_over_quota().then_some(index);
                            failed.insert(number, Overrun { failure, spent_by });
                            let earlier = &self.nodes[first_own..number];
                            doomed_rows += rows_before + earlier.iter().map(|node| node.operator.rows()).sum::<usize>();
                            context.meter.forgive();
                            context.meter.begin_quota(*queries);
                        }
                    }
                }
                outputs.push(output, self.nodes[number].readers);
            }
        }
        context.meter.end_quota();
        let outcome = |root: &usize| match failed.get(root) {
            Some(overrun) => Err(overrun.clone()),
            None => Ok(outputs.take(*root)),
        };
        self.roots.iter().map(outcome).collect()
    }

    /// Gives this new circuit the operators of `old`, with all that they hold. `old_roots` has, for each of this circuit's
    /// roots, the index of the root of `old` that is of the same relation.
    pub fn take_over(&mut self, mut old: Circuit, old_roots: &[usize]) {
        let mut counterparts = vec![0; self.nodes.len()];
        for (root, old_index) in self.roots.iter().zip(old_roots) {
            counterparts[*root] = old.roots[*old_index];
        }
        // A node's readers come after it, so one of them has found its counterpart by its turn.
        for (number, node) in self.nodes.iter_mut().enumerate().rev() {
            let old_node = &mut old.nodes[counterparts[number]];
            for (input, old_input) in node.inputs.iter().zip(&old_node.inputs) {
                counterparts[*input] = *old_input;
            }
            std::mem::swap(&mut node.operator, &mut old_node.operator);
            self.rows += node.operator.rows();
        }
    }
}
