//! Validating a value with a JSON Schema that someone else wrote.

pub(crate) mod parameter;
mod pattern;
mod prune;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
pub use pattern::BACKTRACKING_KEYWORD;
use pattern::{BacktrackBudget, BacktrackingPattern};
pub use prune::{SkippedKeyword, reference_pointer, subschemas};
use serde_json::Value;

use crate::redact::Redactor;
use crate::text::excerpt;

/// A compiled schema. A keyword that cannot be used is left out alone, and the rest is enforced.
#[derive(Debug)]
pub struct SchemaCheck {
    /// If even the rest does not compile, every value is refused with this cause.
    validator: Result<Validator, String>,
    /// The schema as it is enforced, if that is not as it was written.
    pub pruned: Option<Value>,
    pub skipped: Vec<SkippedKeyword>,
    /// The patterns of `patternProperties`, if one of them backtracks.
    key_patterns: Vec<BacktrackingPattern>,
}

impl SchemaCheck {
    pub fn new(schema: &Value) -> Self {
        if !pattern::is_misread(&schema.to_string())
            && let Ok(validator) = options().with_pattern_options(PatternOptions::regex()).build(schema)
        {
            return Self { validator: Ok(validator), pruned: None, skipped: Vec::new(), key_patterns: Vec::new() };
        }
        let prune::PrunedSchema { schema, mut skipped, key_patterns } = prune::prune(schema);
        let options = match key_patterns.is_empty() {
            true => options().with_pattern_options(PatternOptions::regex()),
            false => options().with_pattern_options(PatternOptions::fancy_regex()),
        };
        let validator = options.build(&schema).map_err(|error| excerpt(&error.to_string()));
        if let Err(cause) = &validator {
            skipped = vec![SkippedKeyword { pointer: String::new(), cause: cause.clone() }];
        }
        Self { validator, pruned: Some(schema), skipped, key_patterns }
    }

    /// For a schema that no server stands behind, so that all of it must be enforced here.
    pub fn whole(schema: &Value) -> Result<Self, String> {
        let check = Self::new(schema);
        match check.skipped.first() {
            Some(skipped) => Err(skipped.to_string()),
            None => Ok(check),
        }
    }

    pub fn is_valid(&self, value: &Value) -> bool {
        let Ok(validator) = &self.validator else { return false };
        self.within_budget(value, || validator.is_valid(value)) == Some(true)
    }

    /// The message shows no value, since one may be secret.
    pub fn validate(&self, value: &Value, redactor: &Redactor) -> Result<(), String> {
        let validator =
            self.validator.as_ref().map_err(|cause| format!("the tool's schema cannot be used: {cause}"))?;
        let too_long = "a text is too long or too repetitive to be matched against a pattern in the tool's schema";
        let outcome = self.within_budget(value, || validator.validate(value)).ok_or(too_long)?;
        outcome.map_err(|error| describe(&error, redactor))
    }

    /// Absent if a match was given up. Its outcome is then unknown, and below `not` a mismatch would be a pass.
    fn within_budget<T>(&self, value: &Value, validate: impl FnOnce() -> T) -> Option<T> {
        BacktrackBudget::reset();
        // The library matches keys itself and counts nothing, so they are first matched here.
        let mut pending = Vec::from_iter((!self.key_patterns.is_empty()).then_some(value));
        while let Some(value) = pending.pop() {
            pending.extend(value.as_array().into_iter().flatten());
            for (key, member) in value.as_object().into_iter().flatten() {
                self.key_patterns.iter().try_for_each(|pattern| pattern.matches(key).map(drop))?;
                pending.push(member);
            }
        }
        Some(validate()).filter(|_| !BacktrackBudget::is_spent())
    }
}

fn options<'a>() -> jsonschema::ValidationOptions<'a> {
    let options = jsonschema::options().offline().should_validate_formats(false);
    options.with_keyword(BACKTRACKING_KEYWORD, |_, pattern, _| {
        match pattern.as_str().and_then(BacktrackingPattern::new) {
            Some(pattern) => Ok(Box::new(pattern)),
            None => Err(ValidationError::schema("it is no pattern")),
        }
    })
}

/// Why a schema does not compile with patterns that match in linear time, if it does not.
fn fault_in(schema: &Value, draft: Draft) -> Option<String> {
    let options = options().with_draft(draft).with_pattern_options(PatternOptions::regex());
    options.build(schema).err().map(|error| excerpt(&error.to_string()))
}

fn describe(error: &ValidationError<'_>, redactor: &Redactor) -> String {
    let subject = match error.instance_path().as_str().trim_start_matches('/') {
        "" => "the arguments".to_owned(),
        path => format!("`{}`", redactor.excerpt(&path.replace('/', "."))),
    };
    match error.kind() {
        ValidationErrorKind::Custom { message, .. } => redactor.excerpt(&format!("{subject} {message}")),
        _ => redactor.excerpt(&error.masked_with(subject).to_string()),
    }
}
