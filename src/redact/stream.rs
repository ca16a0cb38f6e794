//! One stream's state: what has been found, what is still open, and what may be written.

use std::ops::{
    Bound::{Excluded, Included, Unbounded},
    Range,
};

use super::{
    Clean, Preset, Redactor, Secrets, addresses, codedecay,
    colours::Uncoloured,
    key_block, pattern,
    rules::Reach,
    text::{LOOKBEHIND, Scan, Secret, Tail, Text},
};

/// Input is taken in slices of this size, which bounds the buffers and keeps them in the cache.
const SLICE: usize = 64 << 10;
/// The length of output from which building the sieve pays off. Tests cross it sooner.
const WORTH_SIFTING: u64 = if cfg!(any(test, fuzzing)) { 256 } else { 32 << 10 };

/// Masks one stream of bytes. The result does not depend on how they are cut into pieces.
pub(crate) struct Stream {
    redactor: Redactor,
    /// All positions below count from the start of its text.
    window: Uncoloured,
    /// How much text came before the window.
    forgotten: u64,
    resume: usize,
    /// For each of the user's patterns, where its search goes on.
    cursors: Vec<usize>,
    /// The same for CodeDecay's masks, and where the e-mail addresses among them start.
    preset_cursor: usize,
    addresses: Vec<usize>,
    tails: Vec<Following>,
    /// Masks that have not been written yet.
    masks: Vec<Range<usize>>,
    /// The end of the last mask whose marker has been written.
    masked_until: usize,
    /// How much of the text has been written.
    written: usize,
    shows_typing: bool,
    output: Vec<u8>,
    count: u64,
}

/// The part of a secret's tail that has been seen.
struct Following {
    tail: Tail,
    span: Range<usize>,
    open: bool,
}

impl Following {
    fn advance(&mut self, text: Text) {
        let outcome = match self.tail {
            Tail::Run(run) => run.follow(text, &mut self.span.end, usize::MAX),
            Tail::KeyBlock => key_block::follow(text, &mut self.span.end),
        };
        self.open = outcome.is_err();
    }
}

impl Stream {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self {
            cursors: vec![0; redactor.0.loaded.patterns.len()],
            redactor,
            window: Uncoloured::default(),
            forgotten: 0,
            resume: 0,
            preset_cursor: 0,
            addresses: Vec::new(),
            tails: Vec::new(),
            masks: Vec::new(),
            masked_until: 0,
            written: 0,
            shows_typing: false,
            output: Vec::new(),
            count: 0,
        }
    }

    /// For a terminal that echoes keys: `test:unit` must show as it is typed, though an `@` could follow.
    pub(crate) fn show_typing(&mut self) {
        self.shows_typing = true;
    }

    /// Takes more input, and returns all that cannot be part of a secret any more.
    pub(crate) fn push(&mut self, input: &[u8]) -> Clean<'_> {
        self.take(input, false)
    }

    /// Returns what was held back. Call it once, at the end of the input.
    pub(crate) fn finish(&mut self) -> Clean<'_> {
        self.take(&[], true)
    }

    /// Also masks `more`, in all that has not been written yet.
    pub(crate) fn mask_too(&mut self, more: &Secrets) {
        self.redactor = self.redactor.with(more);
    }

    /// How many markers have been written.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn take(&mut self, mut input: &[u8], is_last: bool) -> Clean<'_> {
        self.output.clear();
        if self.redactor.0.reach == Reach::Nothing {
            self.output.extend_from_slice(input);
            return Clean(&self.output);
        }
        loop {
            let slice;
            (slice, input) = input.split_at(input.len().min(SLICE));
            let ended = is_last && input.is_empty();
            self.window.extend(slice, ended);
            let hold = self.search(ended);
            let hold = self.spare_stand_ins(hold, ended);
            self.write(hold);
            self.forget(hold);
            if input.is_empty() {
                return Clean(&self.output);
            }
        }
    }

    /// Adds to the masks, and returns the first byte that a later one may cover.
    fn search(&mut self, ended: bool) -> usize {
        let text = Text { bytes: self.window.text(), ended };
        if text.bytes.is_empty() {
            return 0;
        }
        let mut found = Scan::default();
        let sift = self.forgotten + text.bytes.len() as u64 >= WORTH_SIFTING;
        let progress = self.redactor.rules().scan(text, self.resume, sift, &mut found);
        self.resume = progress.resume;
        let patterns = &self.redactor.0.loaded.patterns;
        pattern::scan(patterns, &mut self.cursors, text, self.forgotten, &mut found);
        let mut hold = self.cursors.iter().copied().fold(progress.hold, usize::min);
        if !ended && !self.shows_typing && matches!(self.redactor.0.reach, Reach::Everything { .. }) {
            hold = hold.min(addresses::open_login_start(text).max(self.written));
        }
        if self.redactor.0.preset == Some(Preset::CodeDecay) {
            hold = hold.min(codedecay::scan(text, &mut self.preset_cursor, &mut found, &mut self.addresses));
        }

        for following in &mut self.tails {
            let known_end = following.span.end;
            following.advance(text);
            self.masks.push(known_end - 1..following.span.end);
        }
        found.secrets.sort_by_key(|secret| secret.span.start);
        for Secret { mut span, tail } in found.secrets {
            if self.shows_typing && span.start < self.written && tail.is_none() {
                span.start = self.written;
                if span.is_empty() {
                    continue;
                }
            }
            // A tail inside another of its kind ends with it. Following both would be quadratic.
            if let Some(tail) = tail
                && !self.tails.iter().any(|f| f.span.contains(&(span.end - 1)) && f.tail == tail)
            {
                let mut following = Following { tail, span: span.end - 1..span.end, open: true };
                following.advance(text);
                span.end = following.span.end;
                self.tails.retain(|other| other.open || other.span.end > span.start);
                self.tails.push(following);
            }
            self.masks.push(span);
        }
        self.tails.retain(|following| following.open);
        self.tails.iter().map(|following| following.span.end).fold(hold, usize::min)
    }

    /// Sorts the masks, and drops those that cover nothing but a stand-in. Returns an earlier `hold` if it is too soon
    /// to tell.
    fn spare_stand_ins(&mut self, mut hold: usize, ended: bool) -> usize {
        self.masks.sort_unstable_by_key(|mask| (mask.start, mask.end));
        self.masks.dedup();
        let (stand_ins, text) = (&self.redactor.0.secrets.stand_ins, self.window.text());
        if stand_ins.is_empty() {
            return hold;
        }
        let (mut kept, mut rest) = (Vec::new(), &self.masks[..]);
        while let Some(first) = rest.first().filter(|first| first.start < hold) {
            let (mut count, mut end) = (1, first.end);
            while let Some(next) = rest.get(count).filter(|next| next.start < end) {
                (count, end) = (count + 1, end.max(next.end));
            }
            let here = &text[first.start..];
            let whole = stand_ins.range::<[u8], _>((Unbounded, Included(here))).next_back();
            let whole = whole.filter(|it| here.starts_with(it)).map(|it| first.start + it.len());
            let longer = stand_ins.range::<[u8], _>((Excluded(here), Unbounded)).next();
            let is_undecided = whole.is_some_and(|whole| end <= whole && hold <= whole)
                || longer.is_some_and(|it| it.starts_with(here));
            if first.start >= self.masked_until && is_undecided && !ended {
                hold = first.start;
                break;
            }
            if first.start < self.masked_until || whole.is_none_or(|whole| whole < end) {
                kept.extend_from_slice(&rest[..count]);
            }
            rest = &rest[count..];
        }
        kept.extend_from_slice(rest);
        self.masks = kept;
        hold
    }

    /// Writes the text before `hold`, with one marker for each set of overlapping masks.
    fn write(&mut self, hold: usize) {
        let ready = self.masks.partition_point(|mask| mask.start < hold);
        self.window.drop_until(self.masked_until, &mut self.output);
        for mask in self.masks.drain(..ready) {
            if mask.start >= self.masked_until {
                self.window.copy_until(mask.start, &mut self.output);
                let is_address = self.addresses.binary_search(&mask.start).is_ok();
                let marker = if is_address { codedecay::ADDRESS_MARKER } else { &self.redactor.0.marker };
                self.output.extend_from_slice(marker.as_bytes());
                self.count += 1;
            }
            if mask.end > self.masked_until {
                self.masked_until = mask.end;
                self.window.drop_until(mask.end, &mut self.output);
            }
        }
        self.addresses.retain(|start| *start >= hold);
        self.window.copy_until(hold, &mut self.output);
        self.written = self.written.max(hold);
    }

    fn forget(&mut self, hold: usize) {
        let length = hold.min(self.resume).saturating_sub(LOOKBEHIND);
        self.window.forget(length);
        self.forgotten += length as u64;
        let spans = self.masks.iter_mut().chain(self.tails.iter_mut().map(|tail| &mut tail.span));
        spans
            .flat_map(|span| [&mut span.start, &mut span.end])
            .chain(&mut self.cursors)
            .chain(&mut self.addresses)
            .chain([&mut self.resume, &mut self.preset_cursor, &mut self.masked_until, &mut self.written])
            .for_each(|position| *position = position.saturating_sub(length));
    }
}
