//! SQL's `LIKE`, in which `%` stands for any text and `_` for any one character.

pub(super) fn is_like(text: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('%');
    let first = parts.next().unwrap_or_default();
    let Some(mut rest) = after(text, first) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    // Matching each part as early as it can be leaves the most for those that follow.
    for part in parts {
        match tails(rest).find_map(|tail| after(tail, part)) {
            Some(left) => rest = left,
            None => return false,
        }
    }
    let ending = tails(rest).nth_back(last.chars().count());
    ending.is_some_and(|ending| after(ending, last).is_some())
}

/// The text from each of its characters on, and then the empty text.
fn tails(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.char_indices().map(|(start, _)| &text[start..]).chain([""])
}

/// What follows the start of `text`, if that fits a part of a pattern that has no `%`.
fn after<'a>(text: &'a str, part: &str) -> Option<&'a str> {
    let mut characters = text.chars();
    for wanted in part.chars() {
        let found = characters.next()?;
        if wanted != '_' && wanted != found {
            return None;
        }
    }
    Some(characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    fn by_backtracking(text: &[char], pattern: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|skipped| by_backtracking(&text[skipped..], rest)),
            [wanted, rest @ ..] => {
                text.first().is_some_and(|found| *wanted == '_' || found == wanted) && by_backtracking(&text[1..], rest)
            }
        }
    }

    #[test]
    fn agrees_with_backtracking() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..20_000 {
            let mut draw = |alphabet: &[char]| -> Vec<char> {
                (0..rng.random_range(0..6))
                    .map(|_| *alphabet.choose(&mut rng).unwrap())
                    .collect()
            };
            let text = draw(&['a', 'é']);
            let pattern = draw(&['a', 'é', '_', '%', '%']);
            let found = is_like(&String::from_iter(&text), &String::from_iter(&pattern));
            assert_eq!(found, by_backtracking(&text, &pattern), "{text:?} {pattern:?}");
        }
    }
}
