//! See `palisade::fuzzing::hosts`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::hosts(data));
