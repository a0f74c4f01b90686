//! AVX2 and AVX-512. A value of either type is proof that the processor has those instructions.
#![allow(unsafe_code)]

use super::{BLOCK, Block, Task, Vectors, write_each_place};
use std::arch::x86_64::*;

/// For each byte, the indexes of its set bits, a byte each and the lowest first.
static SET_BITS: [i64; 256] = {
    let mut table = [0; 256];
    let mut byte = 1usize;
    while byte < 256 {
        table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as i64;
        byte += 1;
    }
    table
};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Avx2> {
        let is_there = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        is_there.then_some(Avx2(()))
    }

    pub fn run<T: Task>(self, task: T) -> T::Output {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn run<T: Task>(task: T, vectors: Avx2) -> T::Output {
            task.run(vectors)
        }
        // SAFETY: `self` exists only where these features were detected.
        unsafe { run(task, self) }
    }

    /// `test` sets each byte that is wanted to all ones.
    #[inline(always)]
    fn mask(self, block: &Block, test: impl Fn(__m256i) -> __m256i) -> u64 {
        let mut mask = 0;
        for (index, half) in block.as_chunks::<32>().0.iter().enumerate() {
            // SAFETY: `self` proves AVX2, and the load reads exactly the 32 bytes of `half`, at any alignment.
            let bits = unsafe { _mm256_movemask_epi8(test(_mm256_loadu_si256(half.as_ptr().cast()))) };
            mask |= u64::from(bits as u32) << (32 * index);
        }
        mask
    }
}

impl Vectors for Avx2 {
    #[inline(always)]
    fn equal(self, block: &Block, wanted: u8) -> u64 {
        self.mask(
            block,
            #[inline(always)]
            // SAFETY: `self` proves AVX2.
            |bytes| unsafe { _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(wanted as i8)) },
        )
    }

    #[inline(always)]
    fn controls(self, block: &Block) -> u64 {
        self.mask(
            block,
            #[inline(always)]
            // SAFETY: `self` proves AVX2.
            |bytes| unsafe { _mm256_cmpeq_epi8(bytes, _mm256_min_epu8(bytes, _mm256_set1_epi8(b' ' as i8 - 1))) },
        )
    }

    #[inline(always)]
    fn write_places<const USUAL: usize>(self, mask: u64, base: u32, places: &mut [u32; BLOCK]) {
        if USUAL < 8 {
            return write_each_place::<USUAL>(mask, base, places);
        }
        let mut written = 0;
        for (byte, first_bit) in mask.to_le_bytes().into_iter().zip((0..).step_by(8)) {
            let eight: &mut [u32; 8] = places[written..]
                .first_chunk_mut()
                .expect("each byte before had eight at most");
            // SAFETY: `self` proves AVX2, and the store writes exactly the numbers of `eight`, at any alignment.
            unsafe {
                let indexes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(SET_BITS[usize::from(byte)]));
                let start = _mm256_add_epi32(_mm256_set1_epi32(base as i32), _mm256_set1_epi32(first_bit));
                _mm256_storeu_si256(eight.as_mut_ptr().cast(), _mm256_add_epi32(indexes, start));
            }
            written += byte.count_ones() as usize;
        }
    }
}

/// With the instructions that came with Ice Lake and Zen 4. Earlier processors slow down when they use AVX-512.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Avx512> {
        let is_there = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi2");
        is_there.then_some(Avx512(()))
    }

    pub fn run<T: Task>(self, task: T) -> T::Output {
        #[target_feature(
            enable = "avx2,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vbmi2"
        )]
        fn run<T: Task>(task: T, vectors: Avx512) -> T::Output {
            task.run(vectors)
        }
        // SAFETY: `self` exists only where these features were detected.
        unsafe { run(task, self) }
    }

    #[inline(always)]
    fn load(self, block: &Block) -> __m512i {
        // SAFETY: `self` proves AVX-512, and the load reads exactly the 64 bytes of `block`, at any alignment.
        unsafe { _mm512_loadu_si512(block.as_ptr().cast()) }
    }
}

impl Vectors for Avx512 {
    #[inline(always)]
    fn equal(self, block: &Block, wanted: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi8_mask(self.load(block), _mm512_set1_epi8(wanted as i8)) }
    }

    #[inline(always)]
    fn controls(self, block: &Block) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmplt_epu8_mask(self.load(block), _mm512_set1_epi8(b' ' as i8)) }
    }

    #[inline(always)]
    fn write_places<const USUAL: usize>(self, mask: u64, base: u32, places: &mut [u32; BLOCK]) {
        const INDEXES: Block = {
            let mut indexes = [0; BLOCK];
            let mut index = 0;
            while index < BLOCK {
                indexes[index] = index as u8;
                index += 1;
            }
            indexes
        };
        // SAFETY: `self` proves AVX-512, and each store writes exactly the 16 numbers of `sixteen`, at any alignment.
        unsafe {
            let mut indexes = _mm512_maskz_compress_epi8(mask, self.load(&INDEXES));
            for (number, sixteen) in places.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                let widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(indexes));
                _mm512_storeu_si512(
                    sixteen.as_mut_ptr().cast(),
                    _mm512_add_epi32(widened, _mm512_set1_epi32(base as i32)),
                );
                if mask.count_ones() as usize <= 16 * (number + 1) {
                    break;
                }
                indexes = _mm512_alignr_epi32::<4>(indexes, indexes);
            }
        }
    }
}
