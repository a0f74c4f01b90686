//! The widest vector instructions that this processor has, chosen at run time: AVX-512, AVX2, NEON, or none.
//!
//! Most callers write a plain loop with no branch, and have [`Processor::vectorise`] run it. All of gridtide's `unsafe` code for
//! vectors is here.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

/// How many bytes are searched at once. A mask has a bit for each.
pub const BLOCK: usize = 64;

pub type Block = [u8; BLOCK];

/// What a compiler would not make of plain code. Every method must be inlined.
pub trait Vectors: Copy {
    /// Bit `n` is set where `block[n]` is `wanted`.
    fn equal(self, block: &Block, wanted: u8) -> u64;

    /// Bit `n` is set where `block[n]` is below a space.
    fn controls(self, block: &Block) -> u64;

    /// Writes `base` plus the index of each set bit to the start of `places`, and anything after those. So many bits are `USUAL`,
    /// and take no branch.
    #[inline(always)]
    fn write_places<const USUAL: usize>(self, mask: u64, base: u32, places: &mut [u32; BLOCK]) {
        write_each_place::<USUAL>(mask, base, places);
    }
}

/// [`Vectors::write_places`], a bit at a time.
#[inline(always)]
fn write_each_place<const USUAL: usize>(mut mask: u64, base: u32, places: &mut [u32; BLOCK]) {
    let (usual, rest) = places.split_at_mut(USUAL);
    for place in usual {
        *place = base + mask.trailing_zeros();
        mask &= mask.wrapping_sub(1);
    }
    for place in rest {
        if mask == 0 {
            break;
        }
        *place = base + mask.trailing_zeros();
        mask &= mask - 1;
    }
}

/// Work that is compiled once for each kind of processor. `run` must be inlined for that to happen. The compiler then also
/// turns its plain loops into that processor's instructions.
pub trait Task {
    type Output;
    fn run(self, vectors: impl Vectors) -> Self::Output;
}

#[derive(Clone, Copy, Debug)]
pub struct Processor(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

impl Processor {
    /// Each kind of instructions that can be run here, the best first.
    pub fn available() -> impl Iterator<Item = Processor> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Kind::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Kind::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Kind::Neon),
            Some(Kind::Portable),
        ];
        kinds.into_iter().flatten().map(Processor)
    }

    pub fn run<T: Task>(self, task: T) -> T::Output {
        match self.0 {
            Kind::Portable => task.run(Portable),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(vectors) => vectors.run(task),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(vectors) => vectors.run(task),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(vectors) => task.run(vectors),
        }
    }

    /// Runs plain code as compiled for this processor. The closure must be marked to be inlined.
    #[inline(always)]
    pub fn vectorise<T>(self, work: impl FnOnce() -> T) -> T {
        struct Plain<F>(F);
        impl<T, F: FnOnce() -> T> Task for Plain<F> {
            type Output = T;

            #[inline(always)]
            fn run(self, _: impl Vectors) -> T {
                (self.0)()
            }
        }
        self.run(Plain(work))
    }
}

impl Default for Processor {
    /// The best.
    fn default() -> Processor {
        Processor::available().next().unwrap_or(Processor(Kind::Portable))
    }
}

#[derive(Clone, Copy)]
struct Portable;

impl Portable {
    #[inline(always)]
    fn mask(block: &Block, is_wanted: impl Fn(u8) -> bool) -> u64 {
        let matches = block.map(|byte| u8::from(is_wanted(byte)));
        // The product gathers the low bit of each byte in its top byte.
        let bits = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let eights = matches.as_chunks().0.iter().rev();
        eights.fold(0, |mask, eight| mask << 8 | bits(eight))
    }
}

impl Vectors for Portable {
    #[inline(always)]
    fn equal(self, block: &Block, wanted: u8) -> u64 {
        Portable::mask(block, |byte| byte == wanted)
    }

    #[inline(always)]
    fn controls(self, block: &Block) -> u64 {
        Portable::mask(block, |byte| byte < b' ')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Search(Block);

    impl Task for Search {
        type Output = [Vec<u32>; 2];

        #[inline(always)]
        fn run(self, vectors: impl Vectors) -> [Vec<u32>; 2] {
            [vectors.equal(&self.0, b','), vectors.controls(&self.0)].map(|mask| {
                let mut places = [0; BLOCK];
                vectors.write_places::<4>(mask, 1000, &mut places);
                let found = places[..mask.count_ones() as usize].to_vec();
                // Where many bits are usual, they may be written in another way.
                places.fill(0);
                vectors.write_places::<12>(mask, 1000, &mut places);
                assert_eq!(places[..found.len()], found);
                found
            })
        }
    }

    #[test]
    fn every_processor_finds_what_a_loop_finds() {
        for seed in 0..2000u64 {
            let bytes = b",,,\n\0\x1f \x80\xac\xffa0";
            let kinds = 1 + seed % bytes.len() as u64;
            let random = |place: usize| (seed * 64 + place as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let block: Block = std::array::from_fn(|place| bytes[(random(place) % kinds) as usize]);
            let places = |is_wanted: fn(u8) -> bool| {
                Vec::from_iter(
                    (1000..)
                        .zip(block)
                        .filter(|(_, byte)| is_wanted(*byte))
                        .map(|(place, _)| place),
                )
            };
            let expected = [places(|byte| byte == b','), places(|byte| byte < b' ')];
            for processor in Processor::available() {
                assert_eq!(processor.run(Search(block)), expected, "{processor:?}, seed {seed}");
            }
        }
    }
}
