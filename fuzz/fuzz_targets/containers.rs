//! See `palisade::fuzzing::containers`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::containers(data));
