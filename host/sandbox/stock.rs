//! The released plugins that every host carries. They are uploaded and run like anyone else's.

/// The canonicalizer of new requests that no release reads.
pub const PLAIN: &[u8] = include_bytes!("../../plugins/released/plain-1.0.0.wasm");

pub const CONTENT: &[u8] = include_bytes!("../../plugins/released/content-1.0.0.wasm");

pub const COMPONENTS: [&[u8]; 6] = [
    PLAIN,
    include_bytes!("../../plugins/released/json-1.0.0.wasm"),
    include_bytes!("../../plugins/released/form-1.0.0.wasm"),
    CONTENT,
    include_bytes!("../../plugins/released/raw-body-1.0.0.wasm"),
    include_bytes!("../../plugins/released/mapping-1.0.0.wasm"),
];
