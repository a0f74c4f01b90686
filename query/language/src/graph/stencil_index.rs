//! Finds the stencil that a text fits, in about the time that it takes to read the text once.
//!
//! A stencil is fixed text with holes in it. The index is a radix tree over those pieces, so stencils that begin alike
//! share a path, and a text is compared with their common beginning only once.

use super::stencil::{Filling, Piece, Stencil};

/// An index into [`StencilIndex::nodes`].
type NodeId = usize;
const ROOT: NodeId = 0;

/// A way on from a node, for the texts that go on with these bytes.
struct FixedEdge {
    /// Never empty.
    bytes: Vec<u8>,
    to: NodeId,
}

/// A way on from a node, for the texts that go on with a value of this kind.
struct HoleEdge {
    filling: Filling,
    to: NodeId,
}

#[derive(Default)]
struct Node {
    /// No two of these begin with the same byte.
    fixed_edges: Vec<FixedEdge>,
    hole_edges: Vec<HoleEdge>,
    /// The stencil that ends at this node, as an index into [`StencilIndex::stencils`].
    stencil: Option<usize>,
}

/// Stencils, each with a value.
pub struct StencilIndex<T> {
    nodes: Vec<Node>,
    stencils: Vec<(Stencil, T)>,
}

impl<T> Default for StencilIndex<T> {
    fn default() -> StencilIndex<T> {
        StencilIndex {
            nodes: vec![Node::default()],
            stencils: Vec::new(),
        }
    }
}

impl<T> StencilIndex<T> {
    pub fn len(&self) -> usize {
        self.stencils.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stencils.is_empty()
    }

    /// Adds a stencil, unless the index has one with the same fixed text and the same holes.
    pub fn insert(&mut self, stencil: Stencil, value: T) {
        let mut node = ROOT;
        for piece in stencil.pieces() {
            node = match piece {
                Piece::Fixed(text) => self.path_for_fixed(node, text.as_bytes()),
                Piece::Hole(filling) => self.path_for_hole(node, filling),
            };
        }
        if self.nodes[node].stencil.is_none() {
            self.nodes[node].stencil = Some(self.stencils.len());
            self.stencils.push((stencil, value));
        }
    }

    /// The value of a stencil that `text` fits, and the constants that the stencil reads. See [`Stencil::read`].
    pub fn find(&self, text: &str, is_iri: impl Fn(&str) -> bool) -> Option<(&T, Vec<String>)> {
        // Each node that the text has led to and that is yet to be looked at, with the offset in the text there.
        let mut reached = vec![(ROOT, 0)];
        while let Some((node, offset)) = reached.pop() {
            let node = &self.nodes[node];
            let rest = &text.as_bytes()[offset..];
            if rest.is_empty()
                && let Some(number) = node.stencil
            {
                let (stencil, value) = &self.stencils[number];
                if let Some(constants) = stencil.read(text, &is_iri) {
                    return Some((value, constants));
                }
            }
            for edge in &node.hole_edges {
                if let Some(value) = text.get(offset..).and_then(|rest| edge.filling.take(rest)) {
                    reached.push((edge.to, offset + value.len()));
                }
            }
            if let Some(edge) = node.fixed_edges.iter().find(|edge| edge.bytes.first() == rest.first())
                && rest.starts_with(&edge.bytes)
            {
                reached.push((edge.to, offset + edge.bytes.len()));
            }
        }
        None
    }

    fn add_node(&mut self) -> NodeId {
        self.nodes.push(Node::default());
        self.nodes.len() - 1
    }

    /// The node to which a hole leads from `from`. It is made if it is new.
    fn path_for_hole(&mut self, from: NodeId, filling: Filling) -> NodeId {
        if let Some(edge) = self.nodes[from].hole_edges.iter().find(|edge| edge.filling == filling) {
            return edge.to;
        }
        let to = self.add_node();
        self.nodes[from].hole_edges.push(HoleEdge { filling, to });
        to
    }

    /// The node to which fixed text leads from `node`. What the tree lacks of that path is made.
    fn path_for_fixed(&mut self, mut node: NodeId, mut bytes: &[u8]) -> NodeId {
        while let Some(first) = bytes.first() {
            let edges = &self.nodes[node].fixed_edges;
            let Some(number) = edges.iter().position(|edge| edge.bytes[0] == *first) else {
                let to = self.add_node();
                let bytes = bytes.to_vec();
                self.nodes[node].fixed_edges.push(FixedEdge { bytes, to });
                return to;
            };
            let known = &edges[number].bytes;
            let common = known.iter().zip(bytes).take_while(|(known, new)| known == new).count();
            if common < known.len() {
                self.split_edge(node, number, common);
            }
            node = self.nodes[node].fixed_edges[number].to;
            bytes = &bytes[common..];
        }
        node
    }

    /// Puts a new node into one of a node's fixed edges, after its first `length` bytes.
    fn split_edge(&mut self, from: NodeId, number: usize, length: usize) {
        let middle = self.add_node();
        let edge = &mut self.nodes[from].fixed_edges[number];
        let second_half = FixedEdge {
            bytes: edge.bytes.split_off(length),
            to: edge.to,
        };
        edge.to = middle;
        self.nodes[middle].fixed_edges.push(second_half);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::tokens::{Kind, tokenise};
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    fn random_text(rng: &mut Pcg64) -> String {
        let tokens = ["<a>", "<ab>", "<é>", "<è>", "'a'", "'é b'", "?x", "?xy", "12"];
        let count = rng.random_range(0..5);
        Vec::from_iter((0..count).map(|_| tokens[rng.random_range(0..tokens.len())])).join(" ")
    }

    /// A stencil whose holes are the IRIs and the strings of `text`, from the token with this number on.
    fn stencil_of(text: &str, first_hole: usize) -> Option<Stencil> {
        let constants_of = |text: &str| {
            let tokens = tokenise(text).skip(first_hole);
            let constants = tokens.filter_map(|token| match token.kind {
                Kind::Iri => Some(token.text.trim_end_matches('>').to_owned()),
                Kind::String => Some(format!("\"{}", token.text.trim_matches('\''))),
                _ => None,
            });
            Some(Vec::from_iter(constants))
        };
        Stencil::new(text, &constants_of(text)?, constants_of)
    }

    #[test]
    fn it_finds_a_stencil_whenever_trying_each_does() {
        let mut found = 0;
        for seed in 0..40 {
            let rng = &mut Pcg64::seed_from_u64(seed);
            let mut index = StencilIndex::default();
            let mut plain = Vec::new();
            for _ in 0..200 {
                let text = random_text(rng);
                let fits = |stencil: &Stencil| stencil.read(&text, |_| true);
                match index.find(&text, |_| true) {
                    Some((&number, constants)) => {
                        assert_eq!(fits(&plain[number]), Some(constants), "{text}");
                        found += 1;
                    }
                    None => assert_eq!(plain.iter().find_map(fits), None, "{text}"),
                }
                let first_hole = rng.random_range(0..3);
                if let Some(stencil) = stencil_of(&text, first_hole) {
                    index.insert(stencil, plain.len());
                    plain.extend(stencil_of(&text, first_hole));
                }
            }
        }
        assert!(found > 2000, "{found}");
    }
}
