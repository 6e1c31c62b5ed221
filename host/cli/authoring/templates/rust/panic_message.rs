//! Hands a panic's message to the host, which shows it with the trap.
//!
//! A plugin has no imports to print with. So each byte is sent as a request to grow the memory by an amount that no
//! real allocation would ask for, and the host decodes these requests.

const FIRST_BYTE_PAGES: usize = 0xc100;

/// Runs before the first export does.
#[used]
#[unsafe(link_section = ".init_array")]
static INSTALL: extern "C" fn() = install;

extern "C" fn install() {
    std::panic::set_hook(Box::new(|panic| {
        for byte in panic.to_string().bytes() {
            core::arch::wasm32::memory_grow::<0>(FIRST_BYTE_PAGES + usize::from(byte));
        }
    }));
}
