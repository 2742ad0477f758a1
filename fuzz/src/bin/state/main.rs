//! The other bytes that a crash or another program can leave.

#![no_main]

mod caches;
mod file_names;
mod git_index;
mod relay;
mod settings;

use agentpost_fuzz::Patches;

libfuzzer_sys::fuzz_target!(|input: (u8, u8, Patches)| {
    let (selector, variant, patches) = input;
    let checks = [
        caches::check_corrupt_file,
        file_names::check_file_name,
        git_index::check_index,
        relay::check_wire_format,
        settings::check_settings,
    ];
    checks[usize::from(selector) % checks.len()](variant.into(), &patches);
});
