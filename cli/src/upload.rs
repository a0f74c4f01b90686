//! Static graphs and tables are sent in parts, so that no request is large.

/// A part has about this much.
pub const PART_BYTES: usize = 2 << 20;

/// Tells the parts of this upload from those of any other.
pub fn new_upload_id() -> u64 {
    gridtide_model::wall_micros() as u64 ^ u64::from(std::process::id()) << 40
}
