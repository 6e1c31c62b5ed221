//! Output for a plugin's author. `canonhost plugin run` shows it, and a serving host discards it.
//!
//! On `wasm32-unknown-unknown` the standard library prints nothing, so this writes to WASI's standard error itself. A
//! plugin that uses none of it imports nothing.

#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
mod bindings {
    wit_bindgen::generate!({
        inline: "
            package canonhost:sdk;

            world output {
                import wasi:cli/stderr@0.2.0;
            }

            package wasi:cli@0.2.0 {
                interface stderr {
                    use wasi:io/streams@0.2.0.{output-stream};
                    get-stderr: func() -> output-stream;
                }
            }

            package wasi:io@0.2.0 {
                interface error {
                    resource error;
                }

                interface streams {
                    use error.{error};
                    variant stream-error { last-operation-failed(error), closed }
                    resource output-stream {
                        blocking-write-and-flush: func(contents: list<u8>) -> result<_, stream-error>;
                    }
                }
            }
        ",
        generate_all,
    });
}

/// Prints one line.
#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
pub fn print(line: impl std::fmt::Display) {
    /// The most that WASI lets one blocking write hold.
    const MAX_WRITE_BYTES: usize = 4096;

    let stream = bindings::wasi::cli::stderr::get_stderr();
    for chunk in format!("{line}\n").as_bytes().chunks(MAX_WRITE_BYTES) {
        _ = stream.blocking_write_and_flush(chunk);
    }
}

/// Prints one line.
#[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
pub fn print(line: impl std::fmt::Display) {
    eprintln!("{line}");
}

/// Makes a panic print its message and place before the plugin traps. Write it once, beside `export!`.
#[macro_export]
macro_rules! print_panics {
    () => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            extern "C" fn install() {
                ::std::panic::set_hook(::std::boxed::Box::new(|panic| $crate::print(panic)));
            }

            // A function in this section runs before the first export does.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static INSTALL: extern "C" fn() = install;
        };
    };
}
