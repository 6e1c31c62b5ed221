//! `uniqueItems` in linear time. The validator's own hashes a number by its nearest double, so long numbers that are
//! close together all collide, and it then compares every pair of them.

use std::collections::HashSet;

use canonhost_mapping::json;
use jsonschema::paths::Location;
use jsonschema::{Keyword, ValidationError};
use serde_json::{Map, Value};

struct UniqueItems {
    is_required: bool,
}

pub fn compile<'a>(
    _: &'a Map<String, Value>,
    value: &'a Value,
    _: Location,
) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'a>> {
    Ok(Box::new(UniqueItems { is_required: value == true }))
}

impl<'i> Keyword<'i> for UniqueItems {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom("the value has non-unique elements")) }
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let elements = instance.as_array().filter(|elements| self.is_required && elements.len() > 1);
        let mut seen = HashSet::new();
        elements.into_iter().flatten().all(|element| seen.insert(json::canonical(element).into_boxed_str()))
    }
}
