//! The types under which policies see a tool's arguments.

mod infer;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::config::ArgumentType;
use crate::json::Json;
use crate::redact::Redactor;
use crate::text::{did_you_mean, excerpt, fold_case};

/// The type under which policies see an argument.
#[derive(Debug, Clone, PartialEq)]
pub enum InputType {
    Bool,
    Long,
    Decimal,
    String,
    /// What fits no one type. Policies see its canonical JSON text.
    Json,
    Set(Box<InputType>),
    /// Policies see an open one as JSON text too, except for the arguments themselves.
    Record(Record),
}

/// The Cedar record type of an object among the arguments, or of the arguments as a whole.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    pub fields: BTreeMap<String, InputField>,
    /// Whether it takes keys that it does not declare.
    pub open: bool,
}

/// One declared member of an object among the arguments.
#[derive(Debug, Clone, PartialEq)]
pub struct InputField {
    pub value: InputType,
    pub required: bool,
    pub nullable: bool,
    pub default: Option<Json>,
}

impl InputField {
    /// Whether a policy may read it without `has`.
    pub fn is_always_present(&self) -> bool {
        (self.required || self.default.is_some()) && !self.nullable
    }
}

impl Record {
    /// Refuses keys that a server might act on and a policy would not see.
    pub(super) fn check_keys(&self, object: &Json, redactor: &Redactor) -> Result<(), String> {
        for (key, value) in object.members() {
            match self.fields.get(key) {
                Some(field) => field.value.check_keys(value, redactor)?,
                None => self.check_undeclared(key, redactor)?,
            }
        }
        Ok(())
    }

    fn check_undeclared(&self, key: &str, redactor: &Redactor) -> Result<(), String> {
        let folded = fold_case(key);
        if let Some(declared) = self.fields.keys().find(|declared| fold_case(declared) == folded) {
            return Err(format!("`{}` differs from `{}` only in case", redactor.excerpt(key), excerpt(declared)));
        }
        if self.open {
            return Ok(());
        }
        let hint = did_you_mean(key, self.fields.keys().map(String::as_str));
        Err(format!("the tool does not declare `{}`{hint}", redactor.excerpt(key)))
    }

    /// Null counts as absent, and models send it for optional arguments whose schema does not allow it.
    pub(super) fn drop_optional_nulls(&self, object: &mut Value) {
        let Value::Object(members) = object else { return };
        members.retain(|key, value| {
            let Some(field) = self.fields.get(key) else { return true };
            field.value.drop_optional_nulls(value);
            field.required || !value.is_null()
        });
    }

    /// Leaves out each null that policies see as the default, and says whether there was one.
    /// A server could take `dry_run: null` for false.
    pub(crate) fn drop_nulls_judged_as_defaults(&self, object: &mut Json) -> bool {
        let Json::Object(members) = object else { return false };
        let (before, mut further_in) = (members.len(), false);
        members.retain_mut(|(key, value)| {
            let Some(field) = self.fields.get(key) else { return true };
            further_in |= field.value.drop_nulls_judged_as_defaults(value);
            *value != Json::Null || field.nullable || field.default.is_none()
        });
        further_in || members.len() < before
    }

    /// Gives the argument at a dotted path another type. For a list, it is the items that get it.
    pub(super) fn retype(&mut self, path: &str, argument_type: ArgumentType) {
        let (name, rest) = match path.split_once('.') {
            Some((name, rest)) if !self.fields.contains_key(path) => (name, Some(rest)),
            _ => (path, None),
        };
        if self.open && rest.is_none() {
            let undeclared = InputField { value: InputType::Json, required: false, nullable: true, default: None };
            self.fields.entry(name.to_owned()).or_insert(undeclared);
        }
        if let Some(field) = self.fields.get_mut(name) {
            field.value.retype(rest, argument_type);
        }
    }
}

impl InputType {
    /// Whether it may be a text or a list of texts.
    pub(super) fn may_hold_text(&self) -> bool {
        match self {
            Self::Set(item) => item.may_hold_text(),
            _ => matches!(self, Self::String | Self::Json),
        }
    }

    fn check_keys(&self, value: &Json, redactor: &Redactor) -> Result<(), String> {
        match self {
            Self::Record(record) => record.check_keys(value, redactor),
            Self::Set(item) => value.items().iter().try_for_each(|value| item.check_keys(value, redactor)),
            _ => Ok(()),
        }
    }

    fn drop_optional_nulls(&self, value: &mut Value) {
        match (self, value) {
            (Self::Record(record), value) => record.drop_optional_nulls(value),
            (Self::Set(item), Value::Array(values)) => {
                values.iter_mut().for_each(|value| item.drop_optional_nulls(value))
            }
            _ => {}
        }
    }

    fn drop_nulls_judged_as_defaults(&self, value: &mut Json) -> bool {
        match (self, value) {
            (Self::Record(record), value) if !record.open => record.drop_nulls_judged_as_defaults(value),
            (Self::Set(item), Json::Array(values)) => {
                values.iter_mut().fold(false, |any, value| any | item.drop_nulls_judged_as_defaults(value))
            }
            _ => false,
        }
    }

    fn retype(&mut self, rest: Option<&str>, argument_type: ArgumentType) {
        match (&mut *self, rest, argument_type) {
            (_, None, ArgumentType::Json) => *self = Self::Json,
            (Self::Set(item), ..) => item.retype(rest, argument_type),
            (Self::Record(record), Some(rest), _) => record.retype(rest, argument_type),
            (_, Some(_), _) => {}
            (_, None, ArgumentType::Integer) => *self = Self::Long,
            (_, None, ArgumentType::Number) => *self = Self::Decimal,
            (_, None, ArgumentType::String) => *self = Self::String,
            (_, None, ArgumentType::Boolean) => *self = Self::Bool,
        }
    }
}
