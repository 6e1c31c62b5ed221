//! The members and fields that the host asks to have left out.

use canonhost_sdk::serde_json;

/// Pointers into one part of the request, each as its keys below that part.
#[derive(Default)]
pub struct Omitted {
    pointers: Vec<Vec<String>>,
    /// The same pointers as a form writes them: `a[b]` for `/a/b`.
    field_names: Vec<String>,
}

impl Omitted {
    /// Picks from a JSON list the pointers into `part`. A list that cannot be read leaves nothing out.
    pub fn within(part: &str, list: &str) -> Self {
        let mut omitted = Self::default();
        if list.is_empty() {
            return omitted;
        }
        let unescape = |key: &str| key.replace("~2", "*").replace("~1", "/").replace("~0", "~");
        for pointer in serde_json::from_str::<Vec<String>>(list).unwrap_or_default() {
            let mut keys = pointer.split('/');
            if let (Some(""), Some(found), Some(first)) = (keys.next(), keys.next(), keys.next())
                && found == part
            {
                let (first, nested): (_, Vec<_>) = (unescape(first), keys.map(unescape).collect());
                omitted.field_names.push(nested.iter().fold(first.clone(), |name, key| format!("{name}[{key}]")));
                omitted.pointers.push([vec![first], nested].concat());
            }
        }
        omitted
    }

    pub fn pointers(&self) -> Vec<&[String]> {
        self.pointers.iter().map(Vec::as_slice).collect()
    }

    pub fn has_field(&self, name: &[u8]) -> bool {
        self.field_names.iter().any(|omitted| omitted.as_bytes() == name)
    }
}
