//! Reads the constants out of SQL that is like a known text, at a small part of the cost of parsing it.
//!
//! Coordinators know different texts, and must still agree. So a stencil reads a text only where the planner is sure to find the same.

use gridtide_model::Decimal;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

/// Making a stencil parses its text three times for each literal.
const MAX_LITERALS: usize = 32;
/// A literal is a hole if the planner passes each of these through. The first is no real query's, and so shows where it ends up.
const TRIAL_NUMBERS: [&str; 3] = ["98765432109876543.123456789", "0", "1"];
const TRIAL_TEXTS: [&str; 3] = ["' Trial %_É '", "''", "'5'"];
/// The most digits before and after the point. A number is then below the first trial, and is not rounded.
const MAX_DIGITS: [usize; 2] = [16, 9];
/// A longer text in a hole may be past a limit, such as that on a pattern of `LIKE`.
const MAX_TEXT_BYTES: usize = 200;

/// Where a text has its numbers and strings.
pub struct Literals<'a> {
    text: &'a str,
    places: Vec<Range<usize>>,
}

impl<'a> Literals<'a> {
    /// None if the text has too many, or anything that could hide a quote or make one.
    pub fn of(text: &'a str) -> Option<Literals<'a>> {
        if text.contains(['"', '`', '$', '#', '\\']) || text.contains("--") || text.contains("/*") {
            return None;
        }
        let is_of_word = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
        let mut places = Vec::new();
        let mut start = 0;
        while let Some(first) = text[start..].chars().next() {
            let rest = &text[start..];
            let len = match first {
                '\'' => rest[1..].find('\'')? + 2,
                _ if is_of_word(first) => rest.find(|c| !is_of_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            if first == '\'' || is_plain_number(&rest[..len]) {
                places.push(start..start + len);
            }
            start += len;
        }
        (places.len() <= MAX_LITERALS).then_some(Literals { text, places })
    }

    fn spellings(&self) -> impl Iterator<Item = &'a str> {
        self.places.iter().map(|place| &self.text[place.clone()])
    }

    /// What stands before, between and after the literals.
    fn surroundings(&self) -> impl Iterator<Item = &'a str> {
        let starts = [0].into_iter().chain(self.places.iter().map(|place| place.end));
        let ends = self.places.iter().map(|place| place.start).chain([self.text.len()]);
        starts.zip(ends).map(|(start, end)| &self.text[start..end])
    }

    /// A hash that is equal for all texts that one stencil may fit.
    pub fn silhouette(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for part in self.surroundings() {
            hasher.write(part.as_bytes());
        }
        hasher.finish()
    }
}

fn is_plain_number(word: &str) -> bool {
    let (whole, fraction) = word.split_once('.').unwrap_or((word, "0"));
    let fits = |(digits, most): (&str, usize)| {
        (1..=most).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    [whole, fraction].into_iter().zip(MAX_DIGITS).all(fits)
}

fn is_text(spelling: &str) -> bool {
    spelling.starts_with('\'')
}

/// A literal as a constant spells it.
fn constant_of(spelling: &str, is_negated: bool) -> Option<String> {
    if is_text(spelling) {
        return Some(spelling[1..spelling.len() - 1].to_owned());
    }
    let Decimal(billionths) = Decimal::parse(spelling.as_bytes())?;
    Some(Decimal(if is_negated { -billionths } else { billionths }).to_string())
}

/// A literal that may have any value.
struct Hole {
    /// The places among the constants that it gives, each with whether a minus stands before it.
    constants: Vec<(usize, bool)>,
}

impl Hole {
    fn fill(&self, spelling: &str, constants: &mut [String]) -> Option<()> {
        for (place, is_negated) in &self.constants {
            *constants.get_mut(*place)? = constant_of(spelling, *is_negated)?;
        }
        Some(())
    }

    /// None unless the literal at `place` is a hole.
    fn find(
        text: &str,
        place: &Range<usize>,
        constants: &[String],
        constants_of: &impl Fn(&str) -> Option<Vec<String>>,
    ) -> Option<Hole> {
        let trials = if is_text(&text[place.clone()]) {
            TRIAL_TEXTS
        } else {
            TRIAL_NUMBERS
        };
        let parse_with = |trial: &str| constants_of(&[&text[..place.start], trial, &text[place.end..]].concat());
        let marked = parse_with(trials[0])?;
        let changed = (0..marked.len()).filter(|place| constants.get(*place) != marked.get(*place));
        let hole = Hole {
            constants: changed.map(|place| (place, marked[place].starts_with('-'))).collect(),
        };
        let foreseen = |trial: &str| {
            let mut constants = constants.to_vec();
            hole.fill(trial, &mut constants).map(|()| constants)
        };
        let is_foreseen = |trial: &&str| parse_with(trial).is_some_and(|found| Some(found) == foreseen(trial));
        let passes_all = foreseen(trials[0]) == Some(marked) && trials[1..].iter().all(is_foreseen);
        (passes_all && !hole.constants.is_empty()).then_some(hole)
    }
}

/// Where SQL texts that are like a known one have their constants.
pub struct SqlStencil {
    surroundings: Vec<String>,
    /// The known text's literals. One that is no hole must be spelled the same.
    literals: Vec<(String, Option<Hole>)>,
    constants: Vec<String>,
}

impl SqlStencil {
    /// `constants` are those of the known text. `constants_of` parses a trial text, and gives None unless that has the same template.
    pub fn new(
        known: &Literals,
        constants: &[String],
        constants_of: impl Fn(&str) -> Option<Vec<String>>,
    ) -> SqlStencil {
        let literal = |place: &Range<usize>| {
            let hole = Hole::find(known.text, place, constants, &constants_of);
            (known.text[place.clone()].to_owned(), hole)
        };
        SqlStencil {
            surroundings: known.surroundings().map(str::to_owned).collect(),
            literals: known.places.iter().map(literal).collect(),
            constants: constants.to_vec(),
        }
    }

    /// The constants of a text, if it differs from the known one only in its holes.
    pub fn read(&self, text: &Literals) -> Option<Vec<String>> {
        if !text.surroundings().eq(&self.surroundings) {
            return None;
        }
        let values: Vec<_> = text.spellings().map(|spelling| constant_of(spelling, false)).collect();
        let mut constants = self.constants.clone();
        for ((spelling, value), (known, hole)) in text.spellings().zip(&values).zip(&self.literals) {
            // The planner computes equal expressions once, so equal values may make another template.
            let is_unique = || values.iter().filter(|other| *other == value).count() == 1;
            let fits = is_text(spelling) == is_text(known) && spelling.len() <= MAX_TEXT_BYTES;
            match hole {
                None if spelling == known => {}
                Some(hole) if fits && is_unique() => hole.fill(spelling, &mut constants)?,
                _ => return None,
            }
        }
        Some(constants)
    }
}
