//! REGEX and REPLACE. Neither compiling a pattern nor one search can be interrupted, so the cost of each is bounded
//! first.

use super::functions::check_text_bytes;
use crate::Failure;
use crate::meter::Room;
use foldhash::HashMap;
use gridtide_rdf::Term;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

const MAX_SOURCE_BYTES: usize = 256 << 10;
/// A class such as `\w` takes kilobytes when it is parsed.
const MAX_CLASSES: usize = 8192;
/// Ignoring case in a class such as `[\s\S]` takes milliseconds.
const MAX_FOLDED_CLASSES: usize = 256;
const MAX_COMPILED_BYTES: usize = 10 << 20;
/// The limits for a pattern that is compiled with its plan, where no budget applies.
const MAX_PLANNED_BYTES: usize = 256 << 10;
const MAX_PLANNED_FOLDED_CLASSES: usize = 4;
/// The most that the length of a text times the width of a pattern may be. A search takes at most that many steps.
const MAX_SEARCH_STEPS: usize = 1 << 32;
/// REPLACE reads the clock when its searches may have taken this many steps.
const STEPS_PER_CHECK: usize = 1 << 22;
/// How many patterns of up to [`MAX_PLANNED_BYTES`] a thread remembers. A template's members may each have their own.
const REMEMBERED_PATTERNS: usize = 1024;
/// A larger pattern counts as this many.
const LARGE_PATTERN_WEIGHT: usize = 128;

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

/// The patterns that were compiled last, since most are the same for every row.
#[derive(Default)]
struct Recent {
    /// By flags and source, with a slash between them. None if the source is not valid.
    patterns: HashMap<String, Option<Rc<Pattern>>>,
    weight: usize,
}

#[derive(Clone)]
pub(crate) struct Pattern {
    regex: Regex,
    /// How many places in the pattern a search may be at, at once.
    width: usize,
}

/// Plans are compared by this text.
impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.regex.fmt(f)
    }
}

impl Pattern {
    /// None if `source` is not valid, or too costly to be compiled with a plan.
    pub fn if_small(source: &str) -> Option<Pattern> {
        let is_small = classes(source) <= MAX_CLASSES && folded_classes(source, "") <= MAX_PLANNED_FOLDED_CLASSES;
        if !is_small {
            return None;
        }
        Pattern::compile(source, "", MAX_PLANNED_BYTES).ok()
    }

    fn compile(source: &str, flags: &str, max_bytes: usize) -> Result<Pattern, regex::Error> {
        let regex = RegexBuilder::new(source)
            .size_limit(max_bytes)
            .dot_matches_new_line(flags.contains('s'))
            .multi_line(flags.contains('m'))
            .case_insensitive(flags.contains('i'))
            .ignore_whitespace(flags.contains('x'))
            .build()?;
        let mut parser = regex_syntax::ParserBuilder::new()
            .ignore_whitespace(flags.contains('x'))
            .build();
        let syntax = parser
            .parse(source)
            .map_err(|error| regex::Error::Syntax(error.to_string()))?;
        // Each place carries the positions of all groups along.
        let width = width(&syntax).saturating_mul(1 + regex.captures_len() / 16);
        Ok(Pattern { regex, width })
    }

    pub fn as_str(&self) -> &str {
        self.regex.as_str()
    }

    pub fn is_match(&self, text: &str) -> Result<bool, Failure> {
        self.steps_to_search(text)?;
        Ok(self.regex.is_match(text))
    }

    fn steps_to_search(&self, text: &str) -> Result<usize, Failure> {
        let steps = text.len().saturating_mul(self.width);
        if steps > MAX_SEARCH_STEPS {
            let bytes = text.len();
            return Err(Failure(format!(
                "a regular expression is too large to search a text of {bytes} bytes with"
            )));
        }
        Ok(steps)
    }

    /// Appends `text` with every match replaced, and checks each addition before it makes it.
    fn replace_all(&self, text: &str, replacement: &str, out: &mut String, room: Room) -> Result<(), Failure> {
        // Each search may read all the rest of the text before it settles on a short match.
        let steps_per_search = 1 + self.steps_to_search(text)? + replacement.len();
        let searches_per_check = (STEPS_PER_CHECK / steps_per_search).max(1);
        let references = replacement.matches('$').count();
        let mut done = 0;
        for (number, groups) in self.regex.captures_iter(text).enumerate() {
            if (number + 1).is_multiple_of(searches_per_check) {
                room.check_time()?;
            }
            let found = groups.get_match();
            let bytes = out.len() + (text.len() - done) + replacement.len() + references.saturating_mul(found.len());
            check_text_bytes(bytes)?;
            room.check_bytes(bytes)?;
            out.push_str(&text[done..found.start()]);
            groups.expand(replacement, out);
            done = found.end();
        }
        out.push_str(&text[done..]);
        Ok(())
    }
}

/// `REGEX(text, pattern, flags)`. None is an error in SPARQL's sense.
pub(crate) fn regex(arguments: &[Term], room: Room) -> Result<Option<bool>, Failure> {
    let [Term::Plain(text) | Term::Tagged { value: text, .. }, source, flags @ ..] = arguments else {
        return Ok(None);
    };
    let Some(pattern) = pattern_of(source, flags.first(), room)? else {
        return Ok(None);
    };
    if pattern.steps_to_search(text)? > STEPS_PER_CHECK {
        room.check_time()?;
    }
    pattern.is_match(text).map(Some)
}

/// `REPLACE(text, pattern, replacement, flags)` in its stored form, which must fit in `room`.
pub(crate) fn replace(arguments: &[Term], room: Room) -> Result<Option<String>, Failure> {
    let [text, source, Term::Plain(replacement), flags @ ..] = arguments else {
        return Ok(None);
    };
    let mut stored = match text {
        Term::Plain(_) => Term::Plain("").stored(),
        Term::Tagged { language, .. } => Term::Tagged { language, value: "" }.stored(),
        _ => return Ok(None),
    };
    let Some(pattern) = pattern_of(source, flags.first(), room)? else {
        return Ok(None);
    };
    pattern.replace_all(text.value(), replacement, &mut stored, room)?;
    Ok(Some(stored))
}

/// None if the pattern or its flags are not valid.
fn pattern_of(source: &Term, flags: Option<&Term>, room: Room) -> Result<Option<Rc<Pattern>>, Failure> {
    let (Term::Plain(source), Term::Plain(flags)) = (*source, flags.copied().unwrap_or(Term::Plain(""))) else {
        return Ok(None);
    };
    if source.len() + flags.len() > MAX_SOURCE_BYTES {
        return Err(too_large());
    }
    if !flags.chars().all(|flag| "smixq".contains(flag)) {
        return Ok(None);
    }
    let key = [flags, "/", source].concat();
    RECENT.with_borrow_mut(|recent| {
        if let Some(known) = recent.patterns.get(&key) {
            return Ok(known.clone());
        }
        let (pattern, weight) = match compile_checked(source, flags, MAX_PLANNED_BYTES) {
            Ok(small) => (small, 1),
            Err(_) => (
                compile_checked(source, flags, MAX_COMPILED_BYTES)?,
                LARGE_PATTERN_WEIGHT,
            ),
        };
        if recent.weight + weight > REMEMBERED_PATTERNS {
            *recent = Recent::default();
        }
        let pattern = pattern.map(Rc::new);
        recent.weight += weight;
        recent.patterns.insert(key, pattern.clone());
        room.check_time()?;
        Ok(pattern)
    })
}

/// A valid pattern that is too large fails its query. As an error of SPARQL's it would make a FILTER drop every row.
fn compile_checked(source: &str, flags: &str, max_bytes: usize) -> Result<Option<Pattern>, Failure> {
    let is_quoted = flags.contains('q');
    if !is_quoted && (classes(source) > MAX_CLASSES || folded_classes(source, flags) > MAX_FOLDED_CLASSES) {
        return Err(too_large());
    }
    let source = if is_quoted {
        regex::escape(source)
    } else {
        source.to_owned()
    };
    match Pattern::compile(&source, flags, max_bytes) {
        Ok(pattern) => Ok(Some(pattern)),
        Err(regex::Error::CompiledTooBig(_)) => Err(too_large()),
        Err(_) => Ok(None),
    }
}

fn too_large() -> Failure {
    Failure("a regular expression is too large; shorten it, or lower its counts such as {1000}".to_owned())
}

/// An upper bound on the named classes in `source`.
fn classes(source: &str) -> usize {
    source
        .as_bytes()
        .array_windows()
        .filter(|pair| matches!(pair, [b'\\', letter] if letter.is_ascii_alphabetic()))
        .count()
}

/// An upper bound on the classes in `source` that may be large and have their case ignored.
fn folded_classes(source: &str, flags: &str) -> usize {
    // `(?i)` may have other flags and, under the flag `x`, comments in it.
    let may_have_inline_flag = || source.contains('(') && source.contains('?') && source.contains('i');
    let may_ignore_case = flags.contains('i') || may_have_inline_flag();
    let may_be_large = classes(source) > 0 || !source.is_ascii() || source.contains("[^") || source.contains(":^");
    if !may_ignore_case || !may_be_large {
        return 0;
    }
    ["[", "\\p", "\\P", "&&", "--", "~~"]
        .iter()
        .map(|start| source.matches(start).count())
        .sum()
}

/// How many places in a pattern a search may be at, at once.
fn width(syntax: &Hir) -> usize {
    match syntax.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => 1 + width(&group.sub),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            width(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(width).fold(0, usize::saturating_add),
    }
}
