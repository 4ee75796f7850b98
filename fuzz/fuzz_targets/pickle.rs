//! Any bytes as one rank's dump, beside two real dumps, so that what is read is also matched.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ranklens_fuzz::analyse([
        ("trace_0", bytes),
        ("trace_4", include_bytes!("../../examples/hung-job/dumps/fr_trace_4")),
        ("trace_5", include_bytes!("../../examples/hung-job/dumps/fr_trace_5")),
    ]);
});
