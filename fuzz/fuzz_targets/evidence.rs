//! See `palisade::fuzzing::evidence`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::evidence(data));
