//! See `palisade::fuzzing::copies`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::copies(data));
