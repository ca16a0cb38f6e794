//! Finds the few places where one of many literals may start, at much the same speed for any number.
//!
//! This is shift-or over pairs of bytes, and only every second pair is read. Literals share eight
//! groups. A table says, for each pair and each offset, which groups have no literal with that pair
//! at that offset. What gets through has its first bytes looked up in a set of hashes.

/// How many bytes of a literal are looked at.
pub(super) const WIDTH: usize = 6;
/// How far before a pair the furthest literal starts that it tells about.
const REACH: usize = WIDTH - 2;
const STEP: usize = 8;
const TABLE: usize = 1 << 16;
const HASH_WORDS: usize = 1 << 13;

pub(super) struct Sieve {
    /// Byte `n` of an entry is about literals that start `REACH - n` bytes before the pair.
    ruled_out: Box<[u64; TABLE]>,
    hashes: Vec<u64>,
    /// The groups whose literals are all in `hashes`.
    hashed: u8,
}

pub(super) struct Literal<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) any_case: bool,
    pub(super) group: usize,
}

/// The word of the set, and the two bits in it, that stand for the first bytes of a literal.
fn hash(&[a, b, c, d, e, f]: &[u8; WIDTH]) -> (usize, u64) {
    let hash = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 39;
    ((hash >> 12) as usize % HASH_WORDS, 1 << (hash % 64) | 1 << ((hash >> 6) % 64))
}

impl Sieve {
    /// A group filters only as far as its shortest literal goes.
    pub(super) fn new<'a>(literals: impl Iterator<Item = Literal<'a>>) -> Self {
        let mut allowed = vec![0; TABLE];
        // For pairs that a literal covers half of, or not at all.
        let (mut by_first, mut by_second, mut always) = ([0; 256], [0; 256], u64::MAX << (8 * WIDTH));
        let (mut hashes, mut hashed) = (vec![0; HASH_WORDS], u8::MAX);
        for Literal { bytes, any_case, group } in literals {
            let cases = |byte: &u8| {
                match any_case {
                    true => [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()],
                    false => [*byte; 2],
                }
                .map(usize::from)
            };
            for second in 0..WIDTH {
                let bit = 1 << (8 * (WIDTH - 1 - second) + group);
                let first = second.checked_sub(1).and_then(|first| bytes.get(first));
                match (first.map(cases), bytes.get(second).map(cases)) {
                    (Some([a, b]), Some([c, d])) => {
                        [(a, c), (a, d), (b, c), (b, d)].iter().for_each(|(x, y)| allowed[x | y << 8] |= bit);
                    }
                    (Some(first), None) => first.iter().for_each(|&byte| by_first[byte] |= bit),
                    (None, Some(second)) => second.iter().for_each(|&byte| by_second[byte] |= bit),
                    (None, None) => always |= bit,
                }
            }
            match bytes.first_chunk().filter(|_| !any_case).map(hash) {
                Some((index, bits)) => hashes[index] |= bits,
                None => hashed &= !(1 << group),
            }
        }
        for (row, second) in allowed.chunks_mut(256).zip(by_second) {
            for (entry, first) in row.iter_mut().zip(&by_first) {
                *entry = !(*entry | first | second | always);
            }
        }
        Self { ruled_out: allowed.try_into().expect("the length is the same"), hashes, hashed }
    }

    /// Calls `visit` with each place from `start` on and the groups that may match there, one bit
    /// each. Returns the first place that it did not examine, which is close to the end.
    #[inline(always)]
    pub(super) fn scan(&self, bytes: &[u8], start: usize, mut visit: impl FnMut(usize, u8)) -> usize {
        // Byte `n` of a verdict is about the place `at + n - REACH`. Those before `start` are out.
        let mut carry = (1 << (8 * REACH)) - 1;
        let mut verdicts = [0; u64::BITS as usize];
        let mut at = start;
        for batch in bytes[start..].as_chunks::<STEP>().0.chunks(verdicts.len()) {
            // No branch and no address here depends on a look-up, so they all run in parallel.
            let mut passed = 0_u64;
            for (step, verdict) in batch.iter().zip(&mut verdicts) {
                let entry = |n: usize| self.ruled_out[usize::from(u16::from_le_bytes(step.as_chunks().0[n]))];
                let high = entry(2) | entry(3) << 16;
                *verdict = carry | entry(0) | entry(1) << 16 | high << 32;
                carry = high >> 32;
                passed = passed << 1 | u64::from(*verdict != u64::MAX);
            }
            while passed != 0 {
                let step = batch.len() - 1 - passed.ilog2() as usize;
                passed ^= 1 << passed.ilog2();
                let mut possible = !verdicts[step];
                while possible != 0 {
                    let n = possible.trailing_zeros() as usize / 8;
                    let place = at + step * STEP + n - REACH;
                    let groups = self.confirm(&bytes[place..], (possible >> (8 * n)) as u8);
                    possible &= !(0xff << (8 * n));
                    if groups != 0 {
                        visit(place, groups);
                    }
                }
            }
            at += batch.len() * STEP;
        }
        at.saturating_sub(REACH).max(start)
    }

    #[inline(always)]
    fn confirm(&self, text: &[u8], groups: u8) -> u8 {
        let is_absent = |(index, bits): (usize, u64)| self.hashes[index] & bits != bits;
        if groups & self.hashed != 0 && text.first_chunk().map(hash).is_some_and(is_absent) {
            return groups & !self.hashed;
        }
        groups
    }
}
