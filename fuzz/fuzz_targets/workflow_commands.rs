//! See `palisade::fuzzing::workflow_commands`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| palisade::fuzzing::workflow_commands(data));
