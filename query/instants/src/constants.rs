//! A member's constants as one string of bytes, which passes from the registry to a runner without being taken apart.

use bytes::Bytes;
use smallvec::SmallVec;

/// The registry may keep a note of its own after a member's constants. It begins with this byte, as no text does.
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

    /// None if the bytes are cut short, or a constant is not text.
    pub fn texts(&self) -> Option<SmallVec<[&str; 8]>> {
        let mut texts = SmallVec::new();
        let mut rest = &self.0[..];
        while !rest.is_empty() {
            let (length, after_length) = rest.split_first_chunk()?;
            let (constant, after) = after_length.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            if after.is_empty() && constant.first() == Some(&NOTE_MARK) {
                break;
            }
            texts.push(str::from_utf8(constant).ok()?);
            rest = after;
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
        assert_eq!(texts_of(b"\x01\0\0\0a\x02\0\0\0\xff\x07").unwrap(), ["a"]);
    }

    #[test]
    fn damaged_constants_have_no_texts() {
        assert_eq!(texts_of(b"\x01\0"), None);
        assert_eq!(texts_of(b"\x02\0\0\0a"), None);
        assert_eq!(texts_of(b"\x01\0\0\0\xff\x01\0\0\0a"), None);
    }
}
