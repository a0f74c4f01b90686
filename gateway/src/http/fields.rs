//! The named values of a request: its URL's parameters, a form, or a JSON object.

use super::answer::{Refusal, bad_request};
use crate::text::unescape_form;
use serde_json::Value;
use utoipa::PartialSchema;
use utoipa::openapi::{RefOr, Schema};

const MAX_FIELDS: usize = 64;
/// An unknown field with a longer name is not quoted in the error.
const MAX_QUOTED_NAME_BYTES: usize = 40;

struct Field {
    name: String,
    value: String,
}

/// Fields in the order in which they were given. A name may occur more than once.
#[derive(Default)]
pub(super) struct Fields(Vec<Field>);

impl Fields {
    pub fn of_form(text: &str) -> Result<Fields, Refusal> {
        let pairs = text.split('&').filter(|pair| !pair.is_empty());
        Fields::within_limit(pairs.map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Field {
                name: unescape_form(name),
                value: unescape_form(value),
            }
        }))
    }

    pub fn of_one(name: &str, value: String) -> Fields {
        let name = name.to_owned();
        Fields(vec![Field { name, value }])
    }

    /// Whether `text` is a form with the field `name`, and not a bare query or update.
    pub fn is_form_with(text: &str, name: &str) -> bool {
        let start = format!("{name}=");
        let text = text.trim_start();
        if text.starts_with(&start) {
            return true;
        }
        // A form that was written by hand may have spaces in the field `name`, but has none before it.
        let before_space = text.split(char::is_whitespace).next().unwrap_or_default();
        let begins_with_field = before_space
            .split_once('=')
            .is_some_and(|(first, _)| !first.contains(['<', '#', '{', '(']));
        begins_with_field && before_space.contains(&format!("&{start}"))
    }

    pub fn of_json(text: &str) -> Result<Fields, Refusal> {
        let object: serde_json::Map<String, Value> =
            serde_json::from_str(text).map_err(|error| bad_request(format!("JSON: {error}")))?;
        Fields::within_limit(object.into_iter().filter_map(|(name, value)| {
            let value = match value {
                Value::Null => return None,
                Value::String(text) => text,
                other => other.to_string(),
            };
            Some(Field { name, value })
        }))
    }

    fn within_limit(fields: impl Iterator<Item = Field>) -> Result<Fields, Refusal> {
        let fields: Vec<_> = fields.take(MAX_FIELDS + 1).collect();
        if fields.len() > MAX_FIELDS {
            return Err(bad_request(format!("a form has at most {MAX_FIELDS} fields")));
        }
        Ok(Fields(fields))
    }

    pub fn append(&mut self, more: Fields) {
        self.0.extend(more.0);
    }

    /// Refuses any field that is not among `known`, so that a misspelt field does not pass for a default.
    pub fn only(self, known: &[&str]) -> Result<Fields, Refusal> {
        let Some(Field { name, .. }) = self.0.iter().find(|field| !known.contains(&field.name.as_str())) else {
            return Ok(self);
        };
        let known = known.join(", ");
        // Text that does not look like a name may be a URL with a password, so it is not quoted.
        if name.len() > MAX_QUOTED_NAME_BYTES || name.contains([':', '@']) {
            return Err(bad_request(format!("expected a form with any of: {known}")));
        }
        Err(bad_request(format!(
            "the field {name:?} is unknown; there are: {known}"
        )))
    }

    /// Refuses any field that the struct `Form` does not have.
    pub fn only_of<Form: PartialSchema>(self) -> Result<Fields, Refusal> {
        let RefOr::T(Schema::Object(form)) = Form::schema() else {
            panic!("a form is described by a struct with named fields");
        };
        let known: Vec<&str> = form.properties.keys().map(String::as_str).collect();
        self.only(&known)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |field| field.name == name)
            .map(|field| field.value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// A field's value, unless the field is missing or empty.
    pub fn non_empty(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub fn or_empty(&self, name: &str) -> String {
        self.get(name).unwrap_or_default().to_owned()
    }

    pub fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.get(name)
            .ok_or_else(|| bad_request(format!("the field {name} is missing")))
    }

    /// The choice that a field's value names, or None if the field is missing.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Refusal> {
        let Some(given) = self.get(name) else {
            return Ok(None);
        };
        if let Some((_, chosen)) = choices.iter().find(|(word, _)| *word == given) {
            return Ok(Some(*chosen));
        }
        let words = choices.iter().map(|(word, _)| *word);
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        Err(bad_request(format!("{name} is one of: {}", words.join(", "))))
    }

    pub fn flag(&self, name: &str) -> Result<bool, Refusal> {
        let given = self.choice(name, &[("true", true), ("", true), ("false", false)])?;
        Ok(given.unwrap_or(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_is_told_from_a_bare_query_whatever_space_comes_first() {
        for space in ["", " ", "\r\n\t"] {
            assert!(Fields::is_form_with(&format!("{space}query=ASK {{}}"), "query"));
            assert!(Fields::is_form_with(
                &format!("{space}format=json&query=ASK {{}}"),
                "query"
            ));
            assert!(!Fields::is_form_with(
                &format!("{space}ASK {{ <a?b=c&query=d> ?p ?o }}"),
                "query"
            ));
        }
    }
}
