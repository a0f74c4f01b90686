//! How far a document may grow while it is read.
//!
//! Every syntax lets a few bytes stand for many: a prefix, a base, an entity, a term of a context, or a subject that is
//! written once for many objects. Oxigraph's parsers expand all that without limit and cannot be interrupted. So each
//! syntax has a module in `gridtide-formats` that counts what a piece of text will cost, and spends it here before the
//! parser gets the piece. Graphs that a producer packed itself repeat terms too, and are held to the same limit.

use std::cell::Cell;
use std::rc::Rc;

/// What any document may cost, however small it is.
const FREE_BYTES: usize = 256 << 20;
/// What a look at a document's start, which tells its format, may always cost.
const FREE_DETECTION_BYTES: usize = 64 << 10;
/// What each byte of text adds to the memory and copying that a parser may spend on it.
const EXPANSION_PER_BYTE: usize = 32;
/// What each byte adds to the terms of the statements. `1,2,3` repeats a subject, a predicate and a graph every two
/// bytes.
const TERMS_PER_BYTE: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error(
    "it grows too large once its prefixes, entities, contexts and repeated terms are expanded; the limit is {} MiB and \
     {per_byte} times its size",
    FREE_BYTES >> 20
)]
pub struct Overspent {
    per_byte: usize,
}

impl From<Overspent> for std::io::Error {
    fn from(error: Overspent) -> std::io::Error {
        std::io::Error::other(error)
    }
}

/// How many more bytes the reading of some documents may come to. Clones draw on the same amount.
#[derive(Clone)]
pub struct Allowance(Rc<Balances>);

struct Balances {
    expansion: Cell<usize>,
    terms: Cell<usize>,
}

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance::starting_at(FREE_BYTES)
    }
}

impl Allowance {
    /// The smaller allowance for a look at the start of a document.
    pub fn for_detection() -> Allowance {
        Allowance::starting_at(FREE_DETECTION_BYTES)
    }

    fn starting_at(bytes: usize) -> Allowance {
        Allowance(Rc::new(Balances {
            expansion: Cell::new(bytes),
            terms: Cell::new(bytes),
        }))
    }

    /// Counts text that has been read.
    #[inline]
    pub fn earn(&self, bytes: usize) {
        self.0
            .expansion
            .update(|balance| balance.saturating_add(bytes * EXPANSION_PER_BYTE));
        self.0
            .terms
            .update(|balance| balance.saturating_add(bytes * TERMS_PER_BYTE));
    }

    /// Counts what a parser is about to hold or copy.
    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<(), Overspent> {
        withdraw(&self.0.expansion, bytes, EXPANSION_PER_BYTE)
    }

    /// Counts the terms of a statement that a parser has given.
    #[inline]
    pub fn spend_on_terms(&self, bytes: usize) -> Result<(), Overspent> {
        withdraw(&self.0.terms, bytes, TERMS_PER_BYTE)
    }
}

#[inline]
fn withdraw(balance: &Cell<usize>, bytes: usize, per_byte: usize) -> Result<(), Overspent> {
    let rest = balance.get().checked_sub(bytes).ok_or(Overspent { per_byte })?;
    balance.set(rest);
    Ok(())
}
