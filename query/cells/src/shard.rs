//! The unit of placement: every cell belongs to one of a fixed number of shards.

use crate::Cell;

/// Enough that the busiest cells of a city land in different shards, which can then be placed apart.
pub const SHARDS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard(pub u8);

impl Shard {
    #[inline(always)]
    pub fn of(cell: Cell) -> Shard {
        // Any 16 × 16 block of cells covers every shard once, so neighbouring hot cells never share one.
        let of_square = (cell.0 >> 16 << 4).wrapping_add(cell.0);
        let is_small_zone = cell.0 & !0xffff_0000 == 0;
        let is_large_zone = (cell.0 > u32::MAX.into()) & !cell.is_named();
        let of_others = if is_large_zone { cell.0 } else { of_square };
        Shard(if is_small_zone { cell.0 >> 16 } else { of_others } as u8)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.into()
    }
}
