//! A member's constants as one string of bytes, which passes from the registry to a runner without being taken apart.

use bytes::Bytes;
use smallvec::SmallVec;

/// The registry may keep a *note* of its own after a member's constants. It is packed as one more constant, which begins with
/// this byte, as no text does.
const NOTE_MARK: u8 = 0xff;

/// Each constant follows its length, which takes four bytes, least significant first.
#[derive(Clone, Debug, Default)]
pub struct Constants(pub Bytes);

impl Constants {
    /// The registry stores this form, so it must stay as it is.
    pub fn pack(constants: &[impl AsRef<[u8]>]) -> Constants {
        let length = constants.iter().map(|constant| 4 + constant.as_ref().len()).sum();
        let mut packed = Vec::with_capacity(length);
        for constant in constants {
            let constant = constant.as_ref();
            packed.extend_from_slice(&(constant.len() as u32).to_le_bytes());
            packed.extend_from_slice(constant);
        }
        Constants(packed.into())
    }

    /// A copy of the packed constants, with `note` after them.
    pub fn with_note(&self, note: &[u8]) -> Constants {
        let marked = Constants::pack(&[[&[NOTE_MARK], note].concat()]);
        Constants([&self.0[..], &marked.0].concat().into())
    }

    /// The parts of packed constants, as they were given to [`Constants::pack`]. None if the bytes are cut short.
    #[inline]
    pub fn unpack(mut packed: &[u8]) -> Option<SmallVec<[&[u8]; 8]>> {
        let mut parts = SmallVec::new();
        while !packed.is_empty() {
            let (length, after_length) = packed.split_first_chunk()?;
            let (part, after) = after_length.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            parts.push(part);
            packed = after;
        }
        Some(parts)
    }

    /// The note that follows packed constants which are texts, if there is one.
    pub fn note(packed: &[u8]) -> Option<&[u8]> {
        Constants::unpack(packed)?.pop()?.strip_prefix(&[NOTE_MARK])
    }

    /// The constants without their note. None if the bytes are cut short, or a constant is not text.
    pub fn texts(&self) -> Option<SmallVec<[&str; 8]>> {
        let parts = Constants::unpack(&self.0)?;
        let has_note = parts.last().is_some_and(|last| last.starts_with(&[NOTE_MARK]));
        let mut texts = SmallVec::new();
        for part in &parts[..parts.len() - usize::from(has_note)] {
            texts.push(str::from_utf8(part).ok()?);
        }
        Some(texts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts_of(bytes: &'static [u8]) -> Option<Vec<String>> {
        let constants = Constants(Bytes::from_static(bytes));
        Some(constants.texts()?.into_iter().map(str::to_owned).collect())
    }

    #[test]
    fn constants_come_back_as_they_were_packed() {
        let constants = Constants::pack(&["ab", "", "é"]);
        assert_eq!(constants.0[..], *b"\x02\0\0\0ab\0\0\0\0\x02\0\0\0\xc3\xa9");
        assert_eq!(constants.texts().unwrap()[..], ["ab", "", "é"]);
    }

    #[test]
    fn the_note_of_the_registry_is_no_constant() {
        let plain = Constants::pack(&["a"]);
        assert_eq!(Constants::note(&plain.0), None);
        let noted = plain.with_note(&[7]);
        assert_eq!(noted.0[..], *b"\x01\0\0\0a\x02\0\0\0\xff\x07");
        assert_eq!(noted.texts().unwrap()[..], ["a"]);
        assert_eq!(Constants::note(&noted.0).unwrap(), [7]);
    }

    #[test]
    fn damaged_constants_have_no_texts() {
        assert_eq!(texts_of(b"\x01\0"), None);
        assert_eq!(texts_of(b"\x02\0\0\0a"), None);
        assert_eq!(texts_of(b"\x01\0\0\0\xff\x01\0\0\0a"), None);
    }
}
