//! Names of queries, producers, streams and tables.

/// The stream that a bare file feeds and that a cell query reads unless told otherwise.
pub const DEFAULT_STREAM: &str = "trips";
/// What a bare name is short for, and the base of relative IRIs.
pub const STREAM_PREFIX: &str = "urn:gridtide:stream/";
const MAX_NAME_LEN: usize = 255;
const MAX_STREAM_NAME_LEN: usize = 1024;

/// Checks the name of a query or a producer. `*` is kept free for patterns.
pub fn check_name(name: &str) -> Result<(), String> {
    check(name, MAX_NAME_LEN, "*")
}

/// Checks the name of a user. The names of the user's queries begin with it and a `/`.
pub fn check_user_name(name: &str) -> Result<(), String> {
    check(name, MAX_NAME_LEN.div_ceil(2), "*/")
}

/// Checks the name of one of a stream's sources. Its producers' names may go on after a `/`, and flags list sources by commas.
pub fn check_source_name(name: &str) -> Result<(), String> {
    check(name, MAX_NAME_LEN.div_ceil(2), "*/,")
}

/// Checks the name of a table. Flags set it apart from a file by `=`, and from its columns by `.` and `:`.
pub fn check_table_name(name: &str) -> Result<(), String> {
    check(name, MAX_NAME_LEN, "*=.:\"")
}

/// The short form of a stream's name: `n` for both `n` and `urn:gridtide:stream/n`, and any other IRI as it is.
pub fn parse_stream_name(name: &str) -> Result<String, String> {
    let short = name
        .strip_prefix(STREAM_PREFIX)
        .filter(|short| !short.contains(':'))
        .unwrap_or(name);
    check(short, MAX_STREAM_NAME_LEN, "<>\"{}|^`\\").map(|()| short.to_owned())
}

fn check(name: &str, max_len: usize, forbidden: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > max_len {
        return Err(format!("a name has 1 to {max_len} bytes, not {}", name.len()));
    }
    match name
        .chars()
        .find(|c| c.is_whitespace() || c.is_control() || forbidden.contains(*c))
    {
        Some(character) => Err(format!("the name {name:?} may not contain {character:?}")),
        None => Ok(()),
    }
}
