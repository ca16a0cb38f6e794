//! Finds the few places where one of many literals may start, at the same speed for any number.
//!
//! This is shift-or over pairs of bytes. Literals share eight groups. For each pair, a table says
//! which groups have no literal with that pair at offset 0, 1, 2 or 3.

const PAIRS: usize = 4;
/// How many bytes of a literal are looked at.
pub(super) const WIDTH: usize = PAIRS + 1;
const STEP: usize = 8;

pub(super) struct Sieve {
    /// Indexed by a pair. Byte `3 - offset` of an entry has a bit set for each group ruled out.
    ruled_out: Box<[u32; 1 << 16]>,
}

/// A literal, by the bytes allowed at each of its offsets, and its group.
pub(super) struct Literal<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) any_case: bool,
    pub(super) group: usize,
}

impl Sieve {
    /// A group filters only as far as its shortest literal goes.
    pub(super) fn new<'a>(literals: impl Iterator<Item = Literal<'a>>) -> Self {
        let table = vec![u32::MAX; 1 << 16].into_boxed_slice();
        let mut ruled_out: Box<[u32; 1 << 16]> = table.try_into().expect("the length is the same");
        let mut unconstrained = 0;
        for Literal { bytes, any_case, group } in literals {
            let cases = |byte: u8| match any_case {
                true => [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()],
                false => [byte; 2],
            };
            for offset in 0..PAIRS {
                let bit = 1 << (8 * (PAIRS - 1 - offset) + group);
                let mut allow = |pair| ruled_out[usize::from(u16::from_le_bytes(pair))] &= !bit;
                match *bytes.get(offset..).unwrap_or_default() {
                    [a, b, ..] => cases(a)
                        .iter()
                        .for_each(|&a| cases(b).into_iter().for_each(|b| allow([a, b]))),
                    [a] if offset == 0 => (0..=u8::MAX).for_each(|b| allow([a, b])),
                    _ => unconstrained |= bit,
                }
            }
        }
        ruled_out.iter_mut().for_each(|entry| *entry &= !unconstrained);
        Self { ruled_out }
    }

    /// Calls `visit` with each place from `start` on and the groups that may match there, one bit
    /// each. Returns the first place that it did not examine, which is close to the end.
    pub(super) fn scan(
        &self,
        bytes: &[u8],
        start: usize,
        mut visit: impl FnMut(usize, u8),
    ) -> usize {
        // Byte `n` of a verdict is about the place `at + n - 3`. Those before `start` are out.
        let mut carry = 0xff_ffff;
        let mut at = start;
        while let Some(block) = bytes[at..].first_chunk::<{ STEP + 1 }>() {
            let entry = |n: usize| {
                u64::from(self.ruled_out[usize::from(u16::from_le_bytes([block[n], block[n + 1]]))])
            };
            let half = |n| entry(n) | entry(n + 1) << 8 | entry(n + 2) << 16 | entry(n + 3) << 24;
            let high = half(4);
            let mut possible = !(carry | half(0) | high << 32);
            carry = high >> 32;
            while possible != 0 {
                let n = possible.trailing_zeros() as usize / 8;
                visit(at + n - (PAIRS - 1), (possible >> (8 * n)) as u8);
                possible &= !(0xff << (8 * n));
            }
            at += STEP;
        }
        at.saturating_sub(PAIRS - 1).max(start)
    }
}
