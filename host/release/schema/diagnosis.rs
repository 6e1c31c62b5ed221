//! Says why a body is invalid. The validator's own account of a failed `oneOf` or `anyOf` holds every error of every
//! branch, which for a recursive schema doubles with each level of the request. So unions are checked separately.

use canonhost_mapping::schema::NodeId;
use canonhost_mapping::{Fault, escape};
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::closure::UNKNOWN_FIELD;
use super::{RequestSchema, options};

impl RequestSchema {
    /// Finds the first fault, or gives `None` if the only faults are that `excused` fields are missing.
    pub(super) fn diagnose(
        &self,
        validator: &Validator,
        root: NodeId,
        body: &Value,
        excused: &[String],
    ) -> Option<Fault> {
        let has_unions = self.graph.nodes().iter().any(|node| !node.unions.is_empty());
        let validator = if has_unions {
            self.without_unions.get_or_init(|| self.compile_without_unions()).as_ref()
        } else {
            Some(validator)
        };
        let errors: Vec<_> = match validator {
            Some(validator) if excused.is_empty() => validator.validate(body).err().into_iter().collect(),
            validator => validator.into_iter().flat_map(|validator| validator.iter_errors(body)).collect(),
        };
        let mut faults = errors.iter().map(|error| describe(error).within("body"));
        faults.find(|fault| !excused.contains(&fault.pointer)).or_else(|| {
            let inside = self.check_unions(vec![root], body).and_then(|()| self.check_closed(vec![root], body)).err();
            let vague = || {
                errors.is_empty().then(|| {
                    Fault::here("this fits more than one alternative of a `oneOf`, or breaks a rule across them")
                })
            };
            inside.or_else(vague).map(|fault| fault.within("body"))
        })
    }

    fn compile_without_unions(&self) -> Option<Validator> {
        let mut envelope = self.envelope_for_validators()?;
        for node in self.graph.nodes() {
            if let Some(Value::Object(keywords)) = envelope.pointer_mut(&node.location) {
                // Without the branches, their fields would count as unevaluated.
                keywords.retain(|keyword, _| {
                    !["oneOf", "anyOf", "unevaluatedItems", "unevaluatedProperties"].contains(&keyword.as_str())
                });
            }
        }
        let body =
            serde_json::json!({ "$defs": envelope["$defs"].take(), "$ref": envelope["properties"]["body"]["$ref"] });
        options().build(&body).ok()
    }

    fn check_unions(&self, ids: Vec<NodeId>, value: &Value) -> Result<(), Fault> {
        let nodes = self.applying(ids, value);
        if nodes
            .iter()
            .flat_map(|node| &node.unions)
            .any(|branches| !branches.iter().any(|id| self.matches(*id, value)))
        {
            return Err(Fault::here("the value fits none of the schema's alternatives"));
        }
        match value {
            _ if nodes.is_empty() => Ok(()),
            Value::Object(members) => members.iter().try_for_each(|(name, member)| {
                self.check_unions(self.for_member(&nodes, name), member).map_err(|fault| fault.within(name))
            }),
            Value::Array(elements) => elements.iter().enumerate().try_for_each(|(index, element)| {
                let ids = self.for_element(&nodes, index, element);
                self.check_unions(ids, element).map_err(|fault| fault.within(&index.to_string()))
            }),
            _ => Ok(()),
        }
    }
}

/// Names the offending field, and never quotes the value, which may be large or secret.
pub(super) fn describe(error: &ValidationError<'_>) -> Fault {
    let at = error.instance_path().as_str();
    let field = |name: &str, reason| Fault::new(format!("{at}/{}", escape(name)), reason);
    match error.kind() {
        Kind::Required { property } => field(property.as_str().unwrap_or_default(), "this field is required"),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            field(unexpected.first().map_or("", String::as_str), UNKNOWN_FIELD)
        }
        _ => Fault::new(at, error.masked_with("the value").to_string()),
    }
}
