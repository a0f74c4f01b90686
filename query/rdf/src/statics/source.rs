//! A static graph as one-off queries and updates read it, wherever it is kept.

use super::{StaticGraph, Triples, select, unpack};
use gridtide_model::DecodeError;

/// What a query can match of a graph.
pub struct Wanted<'a> {
    pub has_predicate: &'a dyn Fn(&str) -> bool,
    /// In their stored form. None for any.
    pub subjects: Option<Vec<&'a str>>,
}

/// What a query needs of a graph.
pub trait Selectable {
    /// Versions that make up a graph with all the triples that are wanted, and perhaps others that the query cannot match.
    fn select(&self, wanted: &Wanted) -> Result<StaticGraph, DecodeError>;
}

/// What an update needs of it besides.
pub trait GraphSource: Selectable {
    /// The index of its last change.
    fn index(&self) -> u64;

    fn triples(&self) -> u64;

    /// The `triples` that the graph has.
    fn held(&self, triples: &Triples) -> Result<Triples, DecodeError>;
}

impl Selectable for StaticGraph {
    fn select(&self, wanted: &Wanted) -> Result<StaticGraph, DecodeError> {
        Ok(select(self, u64::MAX, wanted.has_predicate).unwrap_or_default())
    }
}

impl GraphSource for StaticGraph {
    fn index(&self) -> u64 {
        self.versions.last().map_or(0, |version| version.index)
    }

    fn triples(&self) -> u64 {
        self.versions.last().map_or(0, |version| version.triples)
    }

    fn held(&self, triples: &Triples) -> Result<Triples, DecodeError> {
        Ok(unpack(self)?.intersection(triples).cloned().collect())
    }
}
