//! NEON. Code for 64-bit Arm is always compiled with it, so plain loops have it anyway.
#![allow(unsafe_code)]

use super::{Block, Vectors};
use std::arch::aarch64::*;

/// Proof that the processor has NEON.
#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Neon> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Neon(()))
    }

    /// `test` sets each byte that is wanted to all ones.
    #[inline(always)]
    fn mask(self, block: &Block, test: impl Fn(uint8x16_t) -> uint8x16_t) -> u64 {
        const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];
        let quarters = block.as_chunks::<16>().0;
        // SAFETY: `self` proves NEON, and each load reads exactly the 16 bytes of its array.
        unsafe {
            let bits = vld1q_u8(BITS.as_ptr());
            let bits_of = |quarter: usize| vandq_u8(test(vld1q_u8(quarters[quarter].as_ptr())), bits);
            // Adding neighbours three times leaves a byte for each eight.
            let fours = vpaddq_u8(vpaddq_u8(bits_of(0), bits_of(1)), vpaddq_u8(bits_of(2), bits_of(3)));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)))
        }
    }
}

impl Vectors for Neon {
    #[inline(always)]
    fn equal(self, block: &Block, wanted: u8) -> u64 {
        // SAFETY: `self` proves NEON.
        self.mask(block, |bytes| unsafe { vceqq_u8(bytes, vdupq_n_u8(wanted)) })
    }

    #[inline(always)]
    fn controls(self, block: &Block) -> u64 {
        // SAFETY: `self` proves NEON.
        self.mask(block, |bytes| unsafe { vcltq_u8(bytes, vdupq_n_u8(b' ')) })
    }
}
