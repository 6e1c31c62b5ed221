//! The released plugins that every host carries. They are uploaded and run like anyone else's.

use std::sync::LazyLock;

use super::Plugin;
use crate::protocol::Digest;

macro_rules! released {
    ($($name:literal $version:literal),+ $(,)?) => {
        /// In the order of [`COMPONENTS`].
        pub const IDS: [&str; COUNT] = [$(concat!($name, "@", $version)),+];

        pub const COMPONENTS: [&[u8]; COUNT] =
            [$(include_bytes!(concat!("../../plugins/released/", $name, "-", $version, ".wasm"))),+];

        const COUNT: usize = [$($name),+].len();
    };
}

released! {
    "plain" "1.0.0",
    "json" "1.0.0",
    "form" "1.0.0",
    "content" "1.0.0",
    "raw-body" "1.0.0",
    "mapping" "1.0.0",
    "json" "1.1.0",
    "form" "1.1.0",
    "mapping" "1.1.0",
}

/// The canonicalizer of new requests that no release reads.
pub const PLAIN: &[u8] = COMPONENTS[0];

/// The stock reading, which other canonicalizers are compared with. Stored releases were declared against it, so it never
/// becomes a later version.
pub const REFERENCE: &[u8] = COMPONENTS[3];

/// It goes by the bytes, since a ledger may have had a plugin of its own under a name before the stock one existed.
pub fn is_stock(plugin: &Plugin) -> bool {
    component(&plugin.sha256).is_some()
}

pub fn component(sha256: &Digest) -> Option<&'static [u8]> {
    static HASHES: LazyLock<[Digest; COUNT]> = LazyLock::new(|| COMPONENTS.map(Digest::of));
    HASHES.iter().position(|hash| hash == sha256).map(|index| COMPONENTS[index])
}
