//! Finds the separators and newlines of some lines, 64 bytes at a time.

use super::{Shape, window};
use gridtide_vectors::{BLOCK, Block, Task, Vectors};

/// The search ends after this many lines or bytes, so that their text stays in the processor's first cache.
pub(super) const MAX_LINES: usize = 192;
const MAX_BYTES: usize = 32 << 10;

/// Places in a text, in order.
#[derive(Default)]
pub(super) struct Places {
    /// The places past `len` mean nothing.
    room: Vec<u32>,
    len: usize,
}

impl Places {
    #[inline(always)]
    pub fn all(&self) -> &[u32] {
        &self.room[..self.len]
    }

    #[inline(always)]
    fn add<const USUAL: usize>(&mut self, vectors: impl Vectors, mask: u64, base: usize) {
        if self.room.len() < self.len + BLOCK {
            self.grow();
        }
        let places = self.room[self.len..].first_chunk_mut().expect("room was made");
        vectors.write_places::<USUAL>(mask, base as u32, places);
        self.len += mask.count_ones() as usize;
    }

    #[cold]
    fn grow(&mut self) {
        self.room.resize(2 * (self.len + BLOCK), 0);
    }
}

#[derive(Default)]
pub(super) struct Marks {
    /// The separators that are not within quotes, and the newlines.
    pub separators: Places,
    pub newlines: Places,
    /// The bytes that make their lines unfit, such as a quote in the middle of a field.
    pub oddities: Places,
    pub has_quotes: bool,
}

/// Replaces the marks by those of at least one line from `start` on. The text ends with a newline.
pub(super) struct Search<'a> {
    pub marks: &'a mut Marks,
    pub shape: &'a Shape,
    pub text: &'a [u8],
    pub start: usize,
}

/// The masks of one block, as far as they can be told without regard to quotes.
struct Masks {
    separators: u64,
    newlines: u64,
    quotes: u64,
    /// The bytes that a quote may open after.
    before_quotes: u64,
    oddities: u64,
}

/// What the search knows of the last byte of the block before.
struct Carry {
    /// All ones if that byte is within quotes.
    is_quoted: u64,
    /// Each is 1 or 0.
    is_before_quote: u64,
    is_punctuation: u64,
}

#[inline(always)]
fn masks_of_csv(vectors: impl Vectors, block: &Block, separator: u8, carry: &Carry) -> Masks {
    let newlines = vectors.equal(block, b'\n');
    let separators = vectors.equal(block, separator);
    let quotes = vectors.equal(block, b'"');
    // `quoted_breaks` writes a quoted line break as a zero and one more byte, and only the row parser restores it.
    let has_quotes = quotes | carry.is_quoted != 0;
    Masks {
        separators,
        newlines,
        quotes,
        before_quotes: separators | newlines,
        oddities: if has_quotes { vectors.equal(block, 0) } else { 0 },
    }
}

#[inline(always)]
fn masks_of_json(vectors: impl Vectors, block: &Block, carry: &mut Carry) -> Masks {
    let newlines = vectors.equal(block, b'\n');
    let [first, second, third] = Shape::JSON_SEPARATORS;
    let separators = vectors.equal(block, first) | vectors.equal(block, second) | vectors.equal(block, third);
    let punctuation = separators | vectors.equal(block, b'{');
    let spaces_after = vectors.equal(block, b' ') & (punctuation << 1 | carry.is_punctuation);
    carry.is_punctuation = punctuation >> 63;
    // A return that ends its line is told apart later.
    Masks {
        separators,
        newlines,
        quotes: vectors.equal(block, b'"'),
        before_quotes: punctuation | spaces_after,
        oddities: vectors.equal(block, b'\\') | vectors.controls(block) & !newlines,
    }
}

/// Bit `n` is set where an odd number of the bits up to `n` are.
#[inline(always)]
fn running_parity(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .into_iter()
        .fold(mask, |parity, shift| parity ^ parity << shift)
}

impl Masks {
    /// Takes out the separators within quotes, and counts as odd each quote that opens amiss or stays open.
    #[inline(always)]
    fn heed_quotes(&mut self, carry: &mut Carry) {
        let mut quoted = running_parity(self.quotes) ^ carry.is_quoted;
        // A quote that is still open at a newline must not spoil the next line, so the parity is flipped from there on.
        while quoted & self.newlines != 0 {
            let newline = 1 << (quoted & self.newlines).trailing_zeros();
            self.oddities |= newline;
            quoted ^= 0u64.wrapping_sub(newline);
        }
        let opening = self.quotes & quoted;
        self.oddities |= opening & !(self.before_quotes << 1 | carry.is_before_quote);
        self.separators &= !quoted;
        carry.is_quoted = 0u64.wrapping_sub(quoted >> 63);
    }
}

impl Task for Search<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, vectors: impl Vectors) {
        let Search {
            marks,
            shape,
            text,
            start,
        } = self;
        // As locals, the lists' lengths stay in registers.
        let [mut separators, mut newlines, mut oddities] =
            [&mut marks.separators, &mut marks.newlines, &mut marks.oddities].map(|places| Places {
                room: std::mem::take(&mut places.room),
                len: 0,
            });
        let mut has_quotes = false;
        let mut carry = Carry {
            is_quoted: 0,
            is_before_quote: 1,
            is_punctuation: 0,
        };
        for base in (start..text.len()).step_by(BLOCK) {
            let block = &window(text, base);
            let mut masks = match shape {
                Shape::Csv { separator, .. } => masks_of_csv(vectors, block, *separator, &carry),
                Shape::Json { .. } => masks_of_json(vectors, block, &mut carry),
            };
            if masks.quotes | carry.is_quoted != 0 {
                has_quotes = true;
                masks.heed_quotes(&mut carry);
            }
            carry.is_before_quote = masks.before_quotes >> 63;
            separators.add::<12>(vectors, masks.separators | masks.newlines, base);
            newlines.add::<2>(vectors, masks.newlines, base);
            if masks.oddities != 0 {
                oddities.add::<1>(vectors, masks.oddities, base);
            }
            if newlines.len >= MAX_LINES || base - start >= MAX_BYTES && newlines.len > 0 {
                break;
            }
        }
        *marks = Marks {
            separators,
            newlines,
            oddities,
            has_quotes,
        };
    }
}
