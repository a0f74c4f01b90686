//! How one file of CSV is laid out.

use crate::input::bulk::Shape;
use crate::input::trips::layout::Layout;

pub(super) struct Dialect {
    pub separator: u8,
    /// A row has at least this many fields, and any more are empty.
    pub layout: Layout,
    /// The header's names. Where files were joined end to end, the header comes again.
    pub header: Vec<String>,
    /// How many lines come before the rows.
    pub preamble: usize,
}

impl Dialect {
    pub fn shape(&self) -> Shape {
        Shape::Csv {
            separator: self.separator,
            columns: self.layout.width(),
        }
    }

    /// The challenge's columns, with no header.
    pub fn debs(separator: u8) -> Dialect {
        Dialect {
            separator,
            layout: Layout::debs(0),
            header: Vec::new(),
            preamble: 0,
        }
    }
}
