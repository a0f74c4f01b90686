//! The members of a JSON object. Each value is passed on as it is written, so that no number is rounded on the way.

use crate::input::notation::Flaw;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

/// A string that is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

struct EachMember<'a, F> {
    visit: F,
    /// Why `visit` has stopped the parser, if it has.
    flaw: &'a mut Option<Flaw>,
}

impl<'de, F: FnMut(&str, &'de str) -> Result<(), Flaw>> Visitor<'de> for EachMember<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((JsonString(name), value)) = members.next_entry::<JsonString, &RawValue>()? {
            if let Err(flaw) = (self.visit)(&name, value.get()) {
                *self.flaw = Some(flaw);
                return Err(A::Error::custom("a member is refused"));
            }
        }
        Ok(())
    }
}

/// Shows `visit` each member's name, and its value as JSON.
#[inline]
pub(super) fn for_each_member<'a>(
    object: &'a str,
    visit: impl FnMut(&str, &'a str) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let mut parser = serde_json::Deserializer::from_str(object);
    let mut flaw = None;
    let outcome = parser.deserialize_map(EachMember { visit, flaw: &mut flaw });
    outcome
        .and_then(|()| parser.end())
        .map_err(|error| flaw.unwrap_or_else(|| malformed(error)))
}

/// The text that a JSON string stands for. `quoted` has its quotes.
#[inline]
pub(super) fn unquoted(quoted: &str) -> Result<Cow<'_, str>, Flaw> {
    if !quoted.contains('\\') {
        return Ok(quoted[1..quoted.len() - 1].into());
    }
    let parsed = JsonString::deserialize(&mut serde_json::Deserializer::from_str(quoted));
    Ok(parsed.map_err(malformed)?.0)
}

fn malformed(error: serde_json::Error) -> Flaw {
    // The parser sees one line at a time, so the line that it names is always the first.
    let problem = error.to_string().replace("line 1 ", "");
    Flaw::Unreadable(format!("it is not a JSON object ({problem})"))
}
