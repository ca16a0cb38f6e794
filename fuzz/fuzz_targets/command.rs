//! See `palisade::fuzzing::command`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::command(data));
