//! Any bytes as a job's log.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ranklens_fuzz::analyse([("job.log", bytes)]));
