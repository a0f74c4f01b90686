//! Static graphs as the catalogue holds them: versions, each of which adds and removes triples, by predicate.
//!
//! A predicate's triples are a format version and a size-prefixed LZ4 block of what a [`GraphWriter`] makes.

use crate::{GraphWriter, SyntaxError, read_document, triples};
use bytes::Bytes;
use gridtide_engine::DecodeError;
use gridtide_proto::internal::{GraphVersion, StaticGraph};
use gridtide_proto::v1::RdfFormat;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

const FORMAT_VERSION: u8 = 1;
/// The most that one graph may have, uncompressed.
pub const MAX_GRAPH_BYTES: usize = 512 << 20;

/// Predicate, subject and object, in their stored form. In that order, a predicate's triples lie together.
pub type Triples = BTreeSet<[String; 3]>;

/// All triples of a document, whichever of its graphs they are in. Its blank nodes are scoped to `iri`.
pub fn read_graph(
    iri: &str,
    document: impl Read,
    format: RdfFormat,
    base: Option<&str>,
) -> Result<Triples, SyntaxError> {
    let (mut graph, mut bytes) = (Triples::new(), 0);
    let scope = crate::events::scope(iri.as_bytes());
    for statement in read_document(document, format, base)? {
        let statement = statement?;
        let [subject, predicate, object] = statement.triple.map(|term| crate::events::scoped(&scope, term));
        bytes += subject.len() + predicate.len() + object.len();
        if bytes > MAX_GRAPH_BYTES {
            return Err(SyntaxError::at_line(
                statement.line,
                format!("a static graph has at most {MAX_GRAPH_BYTES} bytes of terms"),
            ));
        }
        graph.insert([predicate, subject, object]);
    }
    Ok(graph)
}

/// By predicate. The triples must be in order.
pub fn pack<'a>(triples: impl IntoIterator<Item = &'a [String; 3]>) -> BTreeMap<String, Bytes> {
    let triples: Vec<&[String; 3]> = triples.into_iter().collect();
    let pack = |table: &[&[String; 3]]| {
        let mut writer = GraphWriter::default();
        table.iter().for_each(|[predicate, subject, object]| {
            writer.push([subject, predicate, object].map(|term| term.as_bytes()))
        });
        (
            table[0][0].clone(),
            [&[FORMAT_VERSION][..], &lz4_flex::compress_prepend_size(writer.encoded())].concat().into(),
        )
    };
    triples.chunk_by(|a, b| a[0] == b[0]).map(pack).collect()
}

/// A version that replaces whatever there was.
pub fn whole(graph: &Triples) -> GraphVersion {
    GraphVersion { is_whole: true, added: pack(graph), triples: graph.len() as u64, ..GraphVersion::default() }
}

/// Passes on each triple of the latest of `graph`'s versions and those it builds on, oldest first, with whether it is
/// added or removed.
pub fn replay(graph: &StaticGraph, mut take: impl FnMut([&[u8]; 3], bool)) -> Result<(), DecodeError> {
    let first = graph.versions.iter().rposition(|version| version.is_whole).unwrap_or(0);
    for version in &graph.versions[first..] {
        // An update's triples are counted less exactly, and a block's size includes the lengths of its terms.
        let mut room = 2 * MAX_GRAPH_BYTES;
        for (tables, is_added) in [(&version.removed, false), (&version.added, true)] {
            for table in tables.values() {
                let block = table
                    .strip_prefix(&[FORMAT_VERSION])
                    .and_then(|block| lz4_flex::block::uncompressed_size(block).ok());
                let encoded = block
                    .filter(|(size, _)| *size <= room)
                    .and_then(|(size, block)| lz4_flex::decompress(block, size).ok());
                let unfit = || DecodeError("a static graph is damaged, too large, or from a newer gridtide".to_owned());
                for triple in triples(&encoded.ok_or_else(unfit)?) {
                    room = room.checked_sub(crate::graph::spelt_bytes(&triple).max(3)).ok_or_else(unfit)?;
                    take(triple, is_added);
                }
            }
        }
    }
    Ok(())
}

/// The latest version of `graph`.
pub fn unpack(graph: &StaticGraph) -> Result<Triples, DecodeError> {
    let mut all = Triples::new();
    replay(graph, |[subject, predicate, object], is_added| {
        let triple = [predicate, subject, object].map(|term| String::from_utf8_lossy(term).into_owned());
        let _ = if is_added { all.insert(triple) } else { all.remove(&triple) };
    })?;
    Ok(all)
}

/// What makes up `graph` as it was at `index`, with only the predicates that are wanted. None if that is not kept.
pub fn select(graph: &StaticGraph, index: u64, is_wanted: impl Fn(&str) -> bool) -> Option<StaticGraph> {
    let versions = &graph.versions[..graph.versions.partition_point(|version| version.index <= index)];
    let wanted = |tables: &BTreeMap<String, Bytes>| {
        tables
            .iter()
            .filter(|(predicate, _)| is_wanted(predicate))
            .map(|(predicate, table)| (predicate.clone(), table.clone()))
            .collect()
    };
    let narrow = |version: &GraphVersion| GraphVersion {
        added: wanted(&version.added),
        removed: wanted(&version.removed),
        ..*version
    };
    Some(StaticGraph {
        versions: versions[versions.iter().rposition(|version| version.is_whole)?..].iter().map(narrow).collect(),
    })
}
