//! Cursors. A cell query's is the position in its stream, so a recomputed result has the same one.

pub fn format_cursor(position: u64) -> String {
    format!("{position:016x}")
}

pub fn parse_cursor(cursor: &str) -> Option<u64> {
    let well_formed = cursor.len() == 16 && cursor.bytes().all(|byte| byte.is_ascii_hexdigit());
    u64::from_str_radix(cursor, 16).ok().filter(|_| well_formed)
}
