//! One column of some lines, as places in their text.

use super::window;

#[derive(Clone, Default)]
pub(crate) struct Fields {
    /// One for each line, without any quotes. Those of a line that is unfit are anything.
    pub(super) starts: Vec<u32>,
    pub(super) ends: Vec<u32>,
    /// For JSON: whether each is a string. `null` is no string, and is empty.
    pub(super) are_strings: Vec<bool>,
}

impl Fields {
    #[inline(always)]
    pub fn get<'a>(&self, text: &'a [u8], line: usize) -> &'a [u8] {
        text.get(self.starts[line] as usize..self.ends[line] as usize)
            .unwrap_or_default()
    }

    #[inline(always)]
    pub fn iter<'a>(&self, text: &'a [u8], lines: std::ops::Range<usize>) -> impl Iterator<Item = &'a [u8]> {
        let places = self.starts[lines.clone()].iter().zip(&self.ends[lines]);
        places.map(|(start, end)| text.get(*start as usize..*end as usize).unwrap_or_default())
    }

    #[inline(always)]
    pub fn lengths(&self) -> impl Iterator<Item = u32> {
        self.starts
            .iter()
            .zip(&self.ends)
            .map(|(start, end)| end.wrapping_sub(*start))
    }

    /// Makes `other` the same, in the room that it has.
    pub fn copy_to(&self, other: &mut Fields) {
        other.starts.clone_from(&self.starts);
        other.ends.clone_from(&self.ends);
        other.are_strings.clone_from(&self.are_strings);
    }

    /// None for CSV, which does not tell.
    #[inline(always)]
    pub fn is_string(&self, line: usize) -> Option<bool> {
        self.are_strings.get(line).copied()
    }

    /// Takes the quotes off the fields that begin with one. A line is unfit where such a field does not end with one. Tells
    /// `note` of each field whether it had them.
    #[inline(always)]
    pub(super) fn unquote(&mut self, text: &[u8], are_fit: &mut [bool], mut note: impl FnMut(bool)) {
        let is_quote = |place: u32| window(text, place as usize) == [b'"'];
        for ((start, end), is_fit) in self.starts.iter_mut().zip(&mut self.ends).zip(are_fit) {
            let is_quoted = is_quote(*start);
            if is_quoted {
                *start += 1;
                *is_fit &= *start < *end && is_quote(*end - 1);
                *end = end.wrapping_sub(1);
            }
            note(is_quoted);
        }
    }
}
