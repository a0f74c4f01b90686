//! Reads the constants out of a text that is like a known one, at a small part of the cost of parsing it.

use super::tokens::{Kind, Token, tokenise};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

const MAX_VALUE_BYTES: usize = 200;
/// So that the number fits a LIMIT, also with the mark of a trial after it.
const MAX_DIGITS: usize = 13;

/// What may fill a hole. Each is narrow enough that the text around it reads the same whatever does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filling {
    Iri,
    LocalName,
    Text,
    Integer,
    Decimal,
}

impl Filling {
    /// Of a token, the part that may vary.
    fn of(token: &Token) -> Option<(Filling, Range<usize>)> {
        let (text, Range { start, end }) = (token.text, token.place());
        Some(match token.kind {
            Kind::Iri => (Filling::Iri, start + 1..end - 1),
            Kind::String if text.len() > 2 && !text.starts_with('@') => (
                Filling::Text,
                start + 1 + usize::from(text[1..].starts_with('^'))..end - 1,
            ),
            Kind::Word if token.names_an_iri() => (Filling::LocalName, start + text.find(':')? + 1..end),
            Kind::Word if text.starts_with(|c: char| c.is_ascii_digit()) => (
                if text.contains('.') {
                    Filling::Decimal
                } else {
                    Filling::Integer
                },
                start..end,
            ),
            _ => return None,
        })
    }

    /// The value with which `rest` begins.
    pub fn take(self, rest: &str) -> Option<&str> {
        let belongs = |c: char| match self {
            // These are the characters that RFC 3986 lets an IRI have outside a host's brackets.
            Filling::Iri => {
                c.is_alphanumeric() || matches!(c, '!' | '#'..='/' | ':' | ';' | '=' | '?' | '@' | '_' | '~')
            }
            Filling::LocalName => c.is_ascii_alphanumeric() || matches!(c, '_' | '-'),
            Filling::Text => {
                c.is_alphanumeric() || matches!(c, ' ' | '_' | '-' | ':' | '/' | ',' | '@' | '#' | '%' | '=')
            }
            Filling::Integer => c.is_ascii_digit(),
            Filling::Decimal => c.is_ascii_digit() || c == '.',
        };
        let value = &rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())];
        let is_whole = match self {
            Filling::Iri => !value.contains("/."),
            Filling::LocalName => !value.starts_with('-'),
            Filling::Decimal => value.split('.').map(str::is_empty).eq([false, false]),
            // A LIMIT drops its leading zeros, and an OFFSET of 0 is no part of a plan.
            Filling::Integer => !value.starts_with('0') && value.len() <= MAX_DIGITS,
            Filling::Text => true,
        };
        Some(value).filter(|value| is_whole && (1..=MAX_VALUE_BYTES).contains(&value.len()))
    }

    /// Whether a term's stored form may be this and then the value.
    fn may_follow(self, start: &str) -> bool {
        match self {
            Filling::Iri => start == "<",
            Filling::LocalName => start.starts_with('<'),
            Filling::Text => start == "\"" || start.ends_with(' ') && !start.starts_with('"'),
            Filling::Integer | Filling::Decimal => start.starts_with('#') && start.ends_with([' ', '-']),
        }
    }
}

/// The tokens of a text, each with whether it is the name after `REGISTER`.
fn marked_tokens(text: &str) -> impl Iterator<Item = (Token<'_>, bool)> {
    tokenise(text).scan([false; 2], |was_register, token| {
        let is_name = was_register[0];
        *was_register = [was_register[1], token.is("REGISTER")];
        Some((token, is_name))
    })
}

/// A hash that is equal for all texts that one stencil may fit. Texts that agree in it differ only in IRIs, literals and
/// their names, so their results have the same form and columns.
pub fn silhouette(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (token, _) in marked_tokens(text).filter(|(token, is_name)| !is_name && Filling::of(token).is_none()) {
        token.text.hash(&mut hasher);
    }
    hasher.finish()
}

struct Hole {
    filling: Filling,
    /// Where it stands in the known text.
    place: Range<usize>,
    /// The constants that it gives, each with what that has before the value. There are none for the query's name.
    constants: Vec<(usize, String)>,
    is_name: bool,
}

/// A part of a stencil.
pub(super) enum Piece<'a> {
    /// Text that must be there as it is. It may be empty.
    Fixed(&'a str),
    Hole(Filling),
}

/// Where texts that are like a known one have their constants.
pub struct Stencil {
    text: String,
    holes: Vec<Hole>,
    constants: Vec<String>,
}

/// The hole that a token may be: the query's name, or a plain value with which one of `constants` ends.
fn hole_at(token: &Token, is_name: bool, text: &str, constants: &[String]) -> Option<Hole> {
    let is_bare_name = is_name && token.kind == Kind::Word && !token.names_an_iri();
    let (filling, place) = if is_bare_name {
        (Filling::LocalName, token.place())
    } else {
        Filling::of(token)?
    };
    let value = filling
        .take(text.get(place.start..)?)
        .filter(|value| value.len() == place.len())?;
    let ends_with_it = |constant: &String| {
        constant
            .strip_suffix(value)
            .is_some_and(|start| filling.may_follow(start))
    };
    (is_name || constants.iter().any(ends_with_it)).then_some(Hole {
        filling,
        place,
        constants: Vec::new(),
        is_name,
    })
}

impl Stencil {
    /// `constants` are those of `text`, in their stored form. The holes are a guess. To check it, and to learn which
    /// constants each gives, `constants_of` parses a trial text with a mark in every hole. It gives None unless that has the
    /// same template.
    pub fn new(
        text: &str,
        constants: &[String],
        constants_of: impl FnOnce(&str) -> Option<Vec<String>>,
    ) -> Option<Stencil> {
        let holes = marked_tokens(text).filter_map(|(token, is_name)| hole_at(&token, is_name, text, constants));
        let mut holes: Vec<Hole> = holes.collect();
        let mark = |number: usize| format!("7{number:04}");
        let mut trial = text.to_owned();
        for (number, hole) in holes.iter().enumerate().rev() {
            trial.insert_str(hole.place.end, &mark(number));
        }
        let marked = constants_of(&trial).filter(|marked| marked.len() == constants.len())?;

        for (number, (constant, marked)) in constants.iter().zip(&marked).enumerate() {
            if marked == constant {
                continue;
            }
            let own_mark = marked.strip_prefix(constant)?;
            let (_, hole) = holes
                .iter_mut()
                .enumerate()
                .find(|(number, _)| mark(*number) == own_mark)?;
            let start = constant.strip_suffix(&text[hole.place.clone()])?;
            if hole.is_name || !hole.filling.may_follow(start) {
                return None;
            }
            hole.constants.push((number, start.to_owned()));
        }
        holes.retain(|hole| hole.is_name || !hole.constants.is_empty());
        Some(Stencil {
            text: text.to_owned(),
            holes,
            constants: constants.to_vec(),
        })
    }

    /// The stencil from its start to its end.
    pub(super) fn pieces(&self) -> Vec<Piece<'_>> {
        let mut pieces = Vec::new();
        let mut known_up_to = 0;
        for hole in &self.holes {
            pieces.push(Piece::Fixed(&self.text[known_up_to..hole.place.start]));
            pieces.push(Piece::Hole(hole.filling));
            known_up_to = hole.place.end;
        }
        pieces.push(Piece::Fixed(&self.text[known_up_to..]));
        pieces
    }

    /// The constants of `text`, if it differs from the known one only in its holes. `is_iri` must say what the parser
    /// would.
    pub fn read(&self, text: &str, is_iri: impl Fn(&str) -> bool) -> Option<Vec<String>> {
        let mut rest = text;
        let mut known_up_to = 0;
        let mut values = Vec::new();
        for hole in &self.holes {
            rest = rest.strip_prefix(&self.text[known_up_to..hole.place.start])?;
            let value = hole.filling.take(rest)?;
            rest = &rest[value.len()..];
            known_up_to = hole.place.end;
            values.push(value);
        }
        if rest != &self.text[known_up_to..] {
            return None;
        }

        let mut constants = self.constants.clone();
        for (hole, value) in self.holes.iter().zip(values) {
            let is_good_name = match hole.filling {
                Filling::Iri if hole.is_name => is_iri(value) || Filling::LocalName.take(value) == Some(value),
                _ => value.starts_with(|c: char| c.is_ascii_alphabetic()) && !value.contains('-'),
            };
            if hole.is_name && !is_good_name {
                return None;
            }
            for (number, start) in &hole.constants {
                let term = [start, value].concat();
                if term.strip_prefix('<').is_some_and(|iri| !is_iri(iri)) {
                    return None;
                }
                constants[*number] = term;
            }
        }
        Some(constants)
    }
}
