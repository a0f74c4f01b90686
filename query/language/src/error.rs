//! Errors that point into the user's text.

use std::ops::Range;

/// How much of a long line is shown on each side of the mistake.
const CONTEXT_CHARACTERS: usize = 60;

/// What is wrong with a query, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}\n{excerpt}")]
pub struct QueryError {
    pub line: usize,
    pub column: usize,
    pub problem: String,
    /// The line, and under it a mark at the mistake.
    excerpt: String,
    place: Range<usize>,
}

impl QueryError {
    pub(crate) fn new(text: &str, place: Range<usize>, problem: impl Into<String>) -> QueryError {
        let before = text[..place.start].rsplit('\n').next().unwrap_or_default();
        let after = text[place.start..].lines().next().unwrap_or_default();
        let column = before.chars().count();
        let shown_before = column.min(CONTEXT_CHARACTERS);
        let shown = before
            .chars()
            .skip(column - shown_before)
            .chain(after.chars().take(CONTEXT_CHARACTERS));
        let shown: String = shown
            .map(|character| if character.is_control() { ' ' } else { character })
            .collect();
        let marks = text[place.clone()].chars().count().clamp(1, CONTEXT_CHARACTERS);
        QueryError {
            line: 1 + text[..place.start].matches('\n').count(),
            column: column + 1,
            problem: problem.into(),
            excerpt: format!("  {shown}\n  {}{}", " ".repeat(shown_before), "^".repeat(marks)),
            place,
        }
    }

    /// The same error within `text`, of which the text that it was about begins at `start`.
    pub(crate) fn within(self, text: &str, start: usize) -> QueryError {
        QueryError::new(text, start + self.place.start..start + self.place.end, self.problem)
    }
}

/// The choice that `word` seems to be a misspelling of.
pub fn nearest<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    let similarity = |choice: &str| strsim::jaro_winkler(&word.to_lowercase(), &choice.to_lowercase());
    let best = choices
        .iter()
        .copied()
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    // In a short name, one wrong letter already takes much of the similarity.
    let is_one_slip_away = |choice: &&str| word.len() >= 3 && strsim::osa_distance(word, choice) == 1;
    let by_one_slip = || choices.iter().copied().find(is_one_slip_away);
    best.filter(|best| similarity(best) > 0.85).or_else(by_one_slip)
}

/// Names the choice that `word` seems to be a misspelling of, or else all of them.
pub(crate) fn suggest(word: &str, choices: &[&str]) -> String {
    match nearest(word, choices) {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("the choices are {}", choices.join(", ")),
    }
}
