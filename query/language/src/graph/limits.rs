//! Refuses, before it is parsed, text that would overflow a stack, take too long to parse, or reach outside.

use super::tokens::{Kind, Token};
use crate::QueryError;

const MAX_NESTING: usize = 64;
/// Closing brackets in what may be an IRI or two comparisons, as in `(?a<1)&&(?b>2)`.
const MAX_DOUBTFUL_BRACKETS: usize = 512;
/// The parser reads the operands of these and of a named function up to twice, so the time doubles with each that
/// stands in another.
const REREAD: [&str; 6] = ["SUBSTR", "REPLACE", "REGEX", "GROUP_CONCAT", "PERCENTILE", "!"];
const MAX_REREAD_NESTING: usize = 10;
/// How much it may read again in all. That takes it a few hundredths of a second.
const MAX_REREAD_BYTES: usize = 256 << 10;
/// Each of these makes the parsed query one level deeper.
const LINKS: [&str; 9] = ["+", "-", "*", "/", "|", "&", "{", "AS", "FILTER"];
const MAX_LINKS: usize = 2000;
const DEEP_STACK_BYTES: usize = 64 << 20;

/// Runs `work` with enough stack to walk any query that is within the limits.
pub fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(DEEP_STACK_BYTES / 2, DEEP_STACK_BYTES, work)
}

pub(super) fn check(text: &str, tokens: &[Token]) -> Result<(), QueryError> {
    // For each open bracket, itself and how many rereads it is in. `rereads` counts those that the next will be in too.
    let (mut open, mut links, mut rereads): (Vec<(char, usize)>, _, _) = (Vec::new(), 0, 0);
    let mut reread_bytes = 0;
    let mut doubtful = 0;
    for (index, token) in tokens.iter().enumerate() {
        let refuse = |problem: String| Err(QueryError::new(text, token.place(), problem));
        if token.is_any(&["SERVICE", "LOAD"]) {
            return refuse(format!(
                "{} is refused: a query fetches nothing. Put the data in a static graph",
                token.text
            ));
        }
        // In an expression, what looks like an IRI may be two comparisons with anything between them.
        let may_be_code = token.kind == Kind::Iri && open.last().is_some_and(|(bracket, _)| *bracket == '(');
        if may_be_code && token.text.contains(['&', ',']) {
            links += token.text.matches(['+', '-', '*', '/', '&']).count();
        }
        let is_called = token.names_an_iri() && tokens.get(index + 1).is_some_and(|next| next.is("("));
        let depth_before = open.len();
        let symbols = if may_be_code || token.kind == Kind::Symbol {
            token.text
        } else {
            ""
        };
        for symbol in symbols.chars() {
            let outer = open.last().map_or(0, |(_, rereads)| *rereads);
            match symbol {
                '(' | '{' | '[' => open.push((symbol, outer + std::mem::take(&mut rereads) + usize::from(may_be_code))),
                // If the token is an IRI after all, its bracket closes nothing, so what it closes still counts.
                ')' | '}' | ']' if may_be_code && open.len() <= depth_before => {
                    doubtful += 1;
                    if let [.., ('(', around), ('(', _)] = &mut open[..] {
                        *around = outer;
                        open.pop();
                    }
                }
                ')' | '}' | ']' => drop(open.pop()),
                '!' if may_be_code => rereads += 1,
                _ => {}
            }
            if open.len() > MAX_NESTING || doubtful > MAX_DOUBTFUL_BRACKETS {
                return refuse(format!("brackets may be nested at most {MAX_NESTING} deep"));
            } else if open.last().map_or(0, |(_, rereads)| *rereads) + rereads > MAX_REREAD_NESTING {
                let names = REREAD.join(", ");
                return refuse(format!(
                    "{names} and named functions may be nested at most {MAX_REREAD_NESTING} deep; BIND the inner ones first"
                ));
            }
        }
        reread_bytes += token.text.len().min(16) * ((1 << open.last().map_or(0, |(_, rereads)| *rereads)) - 1);
        if reread_bytes > MAX_REREAD_BYTES + 2 * text.len() {
            return refuse(format!(
                "too much stands within nested calls of {}; BIND the inner ones first",
                REREAD.join(", ")
            ));
        }
        if is_called || token.is_any(&REREAD) {
            rereads += 1;
        } else if token.kind != Kind::Word {
            rereads = 0;
        }
        links += usize::from(token.is_any(&LINKS));
        if links > MAX_LINKS {
            return refuse(format!(
                "a query may have at most {MAX_LINKS} operators and groups; IN and VALUES take long lists"
            ));
        }
    }
    Ok(())
}
