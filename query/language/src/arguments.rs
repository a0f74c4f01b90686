//! The named arguments of a call such as `routes(k=5)`, with errors that point at them.

use crate::error::suggest;
use crate::syntax::{Word, parse_call};
use crate::{DEFAULT_STREAM, QueryError, parse_stream_name};

pub(crate) struct Arguments<'a> {
    pub text: &'a str,
    /// What is called.
    pub name: Word<'a>,
    given: Vec<(Word<'a>, Word<'a>)>,
}

impl<'a> Arguments<'a> {
    pub fn new(text: &'a str) -> Result<Arguments<'a>, QueryError> {
        let call = parse_call(text)?;
        Ok(Arguments {
            text,
            name: call.name,
            given: call.arguments,
        })
    }

    /// Refuses a parameter that is not among the `known`, or is given twice.
    pub fn check_names(&self, known: &[&str]) -> Result<(), QueryError> {
        for (index, (name, _)) in self.given.iter().enumerate() {
            let same = |other: &str| other.eq_ignore_ascii_case(name.text);
            let problem = if !known.iter().copied().any(same) {
                format!(
                    "`{}` has no parameter `{}`; {}",
                    self.name.text,
                    name.text,
                    suggest(name.text, known)
                )
            } else if self.given[..index].iter().any(|(earlier, _)| same(earlier.text)) {
                format!("`{}` is given twice", name.text)
            } else {
                continue;
            };
            return Err(QueryError::new(self.text, name.place.clone(), problem));
        }
        Ok(())
    }

    pub fn stream(&self) -> Result<String, QueryError> {
        Ok(self
            .read("stream", parse_stream_name)?
            .unwrap_or_else(|| DEFAULT_STREAM.to_owned()))
    }

    /// An error about the query as a whole.
    pub fn error(&self, problem: impl Into<String>) -> QueryError {
        QueryError::new(self.text, self.name.place.clone(), problem)
    }

    /// A parameter and its value, as they are written.
    pub fn find(&self, name: &str) -> Option<&(Word<'a>, Word<'a>)> {
        self.given
            .iter()
            .find(|(given, _)| given.text.eq_ignore_ascii_case(name))
    }

    pub fn read<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, QueryError> {
        let read = |(_, value): &(Word, Word)| {
            parse(value.text)
                .map_err(|problem| QueryError::new(self.text, value.place.clone(), format!("{name}: {problem}")))
        };
        self.find(name).map(read).transpose()
    }

    /// It is an error if the parameter `name` is given.
    pub fn refuse(&self, name: &str, problem: &str) -> Result<(), QueryError> {
        self.find(name).map_or(Ok(()), |(given, _)| {
            Err(QueryError::new(self.text, given.place.clone(), problem))
        })
    }
}
