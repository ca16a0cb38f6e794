//! See `palisade::fuzzing::audit`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::audit(data));
