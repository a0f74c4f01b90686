//! Reads the constants out of a text that is like a known one, at a small part of the cost of parsing it.

use super::tokens::{Kind, Token, tokenise};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

const MAX_VALUE_BYTES: usize = 200;

/// What may fill a hole. Each is narrow enough that the text around it reads the same whatever does.
#[derive(Clone, Copy, PartialEq)]
enum Filling {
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
    fn take(self, rest: &str) -> Option<&str> {
        let belongs = |c: char| match self {
            Filling::Iri => c.is_ascii_alphanumeric() || ":/#-_.~%?=@".contains(c),
            Filling::LocalName => c.is_ascii_alphanumeric() || "_-".contains(c),
            Filling::Text => c.is_alphanumeric() || " _-:/,@#%=".contains(c),
            Filling::Integer => c.is_ascii_digit(),
            Filling::Decimal => c.is_ascii_digit() || c == '.',
        };
        let value = &rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())];
        let is_whole = match self {
            Filling::Iri => !value.contains("/."),
            Filling::LocalName => !value.starts_with('-'),
            Filling::Decimal => value.split('.').map(str::is_empty).eq([false, false]),
            Filling::Text | Filling::Integer => true,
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

/// A hash that is equal for all texts that one stencil may fit.
pub fn silhouette(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (token, _) in marked_tokens(text).filter(|(token, is_name)| !is_name && Filling::of(token).is_none()) {
        hasher.write(token.text.as_bytes());
    }
    hasher.finish()
}

struct Hole {
    filling: Filling,
    /// Which constant it gives, and what that has before the value. None for the query's name.
    constant: Option<(usize, String)>,
    /// The text up to the next hole.
    then: String,
}

/// A guess, from one text and its constants, at where other texts have theirs. Check it with [`Stencil::trial`].
pub struct Stencil {
    start: String,
    holes: Vec<Hole>,
    constants: Vec<String>,
    trial: String,
}

impl Stencil {
    /// `constants` are terms in their stored form.
    pub fn new(text: &str, constants: &[String]) -> Stencil {
        let mut holes = Vec::new();
        let mut places = Vec::new();
        for (token, is_name) in marked_tokens(text) {
            let is_bare_name = is_name && token.kind == Kind::Word && !token.names_an_iri();
            let found = if is_bare_name {
                Some((Filling::LocalName, token.place()))
            } else {
                Filling::of(&token)
            };
            let is_plain = |(filling, place): &(Filling, Range<usize>)| {
                text.get(place.start..)
                    .and_then(|rest| filling.take(rest))
                    .is_some_and(|value| value.len() == place.len())
            };
            let Some((filling, place)) = found.filter(is_plain) else {
                continue;
            };
            let start_of = |(number, constant): (usize, &String)| {
                let start = constant
                    .strip_suffix(&text[place.clone()])
                    .filter(|start| filling.may_follow(start))?;
                Some((number, start.to_owned()))
            };
            let constant = constants.iter().enumerate().find_map(start_of).filter(|_| !is_name);
            if constant.is_some() || is_name {
                holes.push(Hole {
                    filling,
                    constant,
                    then: String::new(),
                });
                places.push(place);
            }
        }
        let ends = places.iter().skip(1).map(|place| place.start).chain([text.len()]);
        let start = text[..places.first().map_or(text.len(), |place| place.start)].to_owned();
        let mut trial = start.clone();
        for ((hole, place), end) in holes.iter_mut().zip(&places).zip(ends) {
            hole.then = text[place.end..end].to_owned();
            let mark = hole.constant.as_ref().map_or(0, |(number, _)| number + 1);
            trial += &format!("{}7{mark}{}", &text[place.clone()], hole.then);
        }
        Stencil {
            start,
            holes,
            constants: constants.to_vec(),
            trial,
        }
    }

    /// The text with other values in all its holes.
    pub fn trial(&self) -> &str {
        &self.trial
    }

    /// The constants of `text`, if it differs from the known one only in its holes. `is_iri` must say what the parser
    /// would.
    pub fn read(&self, text: &str, is_iri: impl Fn(&str) -> bool) -> Option<Vec<String>> {
        let mut rest = text.strip_prefix(&self.start)?;
        let mut found = vec![None::<String>; self.constants.len()];
        for Hole {
            filling,
            constant,
            then,
        } in &self.holes
        {
            let value = filling.take(rest)?;
            rest = rest[value.len()..].strip_prefix(then.as_str())?;
            let Some((number, start)) = constant else {
                let is_word = value.starts_with(|c: char| c.is_ascii_alphabetic()) && !value.contains('-');
                (if *filling == Filling::Iri {
                    is_iri(value)
                } else {
                    is_word
                })
                .then_some(())?;
                continue;
            };
            let term = [start, value].concat();
            if term.strip_prefix('<').is_some_and(|iri| !is_iri(iri))
                || *found[*number].get_or_insert_with(|| term.clone()) != term
            {
                return None;
            }
        }
        let constants = found
            .into_iter()
            .zip(&self.constants)
            .map(|(found, known)| found.unwrap_or_else(|| known.clone()));
        rest.is_empty().then(|| constants.collect())
    }
}
