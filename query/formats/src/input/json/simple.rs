//! The quick way through a line of JSON that has no escapes and no arrays, as most have.
//!
//! It passes over each byte once, where the parser passes over a nested object once for each level. Any other line, and so
//! every line with a mistake, is left to the parser.

use crate::input::bulk::Shape;
use std::ops::Range;

/// How deep objects may stand within each other.
pub(super) const MAX_DEPTH: usize = 16;

/// A member of an object, by its places in the line.
#[derive(Clone)]
pub(super) struct Member {
    /// How many objects it is in, besides the outermost.
    pub depth: usize,
    pub name: Range<usize>,
    /// A string's has its quotes. An object's is only its opening brace, and its own members follow.
    pub value: Range<usize>,
}

/// Replaces `members` by those of a line, in their order. False if the line is not that simple.
pub(super) fn split(line: &[u8], members: &mut Vec<Member>) -> bool {
    members.clear();
    let mut scanner = Scanner { line, at: 0 };
    let is_object = scanner.objects(members).is_some();
    is_object
        && line[scanner.at..]
            .iter()
            .all(|byte| matches!(byte, b' ' | b'\r' | b'\n'))
}

/// The shape of a line, and the path to each of its values. None unless the line is simple, and each value is followed at once
/// by a comma or a brace.
pub(super) fn shape_of(line: &[u8]) -> Option<(Shape, Vec<Vec<&str>>)> {
    let text = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).ok()?;
    let mut members = Vec::new();
    if !split(text.as_bytes(), &mut members) {
        return None;
    }
    let mut gaps = Vec::new();
    let mut paths = Vec::new();
    let mut path = Vec::new();
    let mut gap_start = 0;
    for Member { depth, name, value } in members {
        path.truncate(depth);
        path.push(&text[name]);
        if line[value.start] == b'{' {
            continue;
        }
        if line[value.end] == b' ' {
            return None;
        }
        gaps.push(line[gap_start..value.start].to_vec());
        paths.push(path.clone());
        gap_start = value.end;
    }
    gaps.push(line[gap_start..text.len()].to_vec());
    Some((Shape::Json { gaps }, paths))
}

struct Scanner<'a> {
    line: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    /// Reads the outermost object, with all within it.
    #[inline]
    fn objects(&mut self, members: &mut Vec<Member>) -> Option<()> {
        self.expect(b'{')?;
        let mut depth = 0;
        loop {
            self.expect(b'"')?;
            let name_start = self.at;
            self.rest_of_string()?;
            let name = name_start..self.at - 1;
            self.expect(b':')?;
            let first = self.next_token()?;
            let value_start = self.at - 1;
            self.rest_of_value(first)?;
            let value = value_start..self.at;
            members.push(Member { depth, name, value });
            if first == b'{' {
                depth += 1;
                if depth == MAX_DEPTH {
                    return None;
                }
                continue;
            }
            loop {
                match self.next_token()? {
                    b',' => break,
                    b'}' if depth == 0 => return Some(()),
                    b'}' => depth -= 1,
                    _ => return None,
                }
            }
        }
    }

    /// Takes the next byte that is no space.
    #[inline(always)]
    fn next_token(&mut self) -> Option<u8> {
        loop {
            let byte = *self.line.get(self.at)?;
            self.at += 1;
            if byte != b' ' {
                return Some(byte);
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, wanted: u8) -> Option<()> {
        (self.next_token()? == wanted).then_some(())
    }

    /// Takes a value whose first byte has been taken. Of an object, that byte is all.
    #[inline(always)]
    fn rest_of_value(&mut self, first: u8) -> Option<()> {
        match first {
            b'{' => Some(()),
            b'"' => self.rest_of_string(),
            b'n' => self.word(b"ull"),
            b't' => self.word(b"rue"),
            b'f' => self.word(b"alse"),
            _ => {
                self.at -= 1;
                self.number()
            }
        }
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<()> {
        let rest = &self.line[self.at..];
        let len = plain_len(rest)?;
        self.at += len + 1;
        (rest[len] == b'"').then_some(())
    }

    /// Takes a number that has no exponent.
    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        let _sign = self.word(b"-");
        if self.word(b"0").is_none() {
            self.digits()?;
        }
        if self.word(b".").is_some() {
            self.digits()?;
        }
        Some(())
    }

    /// Takes one digit or more.
    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let len = self.line[self.at..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        self.at += len;
        (len > 0).then_some(())
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> Option<()> {
        if self.line[self.at..].first_chunk() != Some(word) {
            return None;
        }
        self.at += N;
        Some(())
    }
}

/// How many bytes come before the first quote, backslash or control character. It looks at eight at a time.
#[inline(always)]
fn plain_len(text: &[u8]) -> Option<usize> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    // The lowest byte whose top bit this sets is the first that is below `limit`.
    let below = |word: u64, limit: u8| word.wrapping_sub(EACH_BYTE * u64::from(limit)) & !word & (EACH_BYTE << 7);
    let equal = |word: u64, byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let stops = equal(word, b'"') | equal(word, b'\\') | below(word, b' ');
        if stops != 0 {
            return Some(8 * index + stops.trailing_zeros() as usize / 8);
        }
    }
    let in_tail = tail.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    Some(8 * words.len() + in_tail)
}
