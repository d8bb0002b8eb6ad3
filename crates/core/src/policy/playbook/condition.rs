//! A step's `when` or `require`: a Cedar expression over `context.input` and `context.values`.

use cedar_policy::Schema;

use crate::catalog::{Catalog, Record, quoted, record_text};
use crate::cedar::{Entities, EntityUIDEntry, Evaluator, Extensions, Request};
use crate::config::FileError;
use crate::json::Json;
use crate::policy::context::context_of_records;
use crate::policy::rules::{Rule, validate};
use crate::policy::{SourceFile, uid};

/// The one entity type and the one action of a condition's schema.
const ENTITY_TYPE: &str = "PlaybookStep";
const ACTION: &str = "playbook:/step";

/// A condition that fits the types of what it reads. It is kept as a policy, so that it is checked as those are.
pub(super) struct StepCondition {
    rule: Rule,
    input: Record,
    values: Record,
}

impl StepCondition {
    /// `name` is what messages call it. The error's position is not one in the config.
    pub(super) fn new(
        name: &str,
        text: &str,
        input: Record,
        values: Record,
        catalog: &Catalog,
    ) -> Result<Self, FileError> {
        let (id, action) = (quoted(name), quoted(ACTION));
        let text = format!("@id({id}) permit (principal, action == Action::{action}, resource) when {{\n{text}\n}};");
        let files = [SourceFile { path: name.into(), name: name.to_owned(), text }];
        let fault = |message: String| FileError::new(name.as_ref(), message);
        let schema = format!(
            "entity {ENTITY_TYPE}; action {action} appliesTo {{ principal: {ENTITY_TYPE}, resource: {ENTITY_TYPE}, \
             context: {{ input: {}, values: {} }} }};",
            record_text(&input),
            record_text(&values),
        );
        let (schema, _) = Schema::from_cedarschema_str(&schema).map_err(|error| fault(error.to_string()))?;
        let (rules, mut faults) = Rule::parse_all(&files);
        faults.extend(validate(&rules, &files, &schema, catalog));
        if let Some(first) = faults.into_iter().next() {
            return Err(first);
        }
        let [rule] = <[Rule; 1]>::try_from(rules).map_err(|_| fault("it is not one expression".to_owned()))?;
        Ok(Self { rule, input, values })
    }

    /// The error quotes no value.
    pub(super) fn holds(&self, input: &Json, values: &Json) -> Result<bool, String> {
        let records = [("input", &self.input, input), ("values", &self.values, values)];
        let context = context_of_records(&records, &self.rule.reads)?;
        let known = |type_name, id| EntityUIDEntry::known(uid(type_name, id), None);
        let (party, action) = (known(ENTITY_TYPE, ""), known("Action", ACTION));
        let request = Request::new_unchecked(party.clone(), action, party, Some(context));
        let entities = Entities::new();
        let evaluator = Evaluator::new(request, &entities, Extensions::all_available());
        self.rule.holds(&evaluator).map_err(|_| "Cedar gave an error, such as an overflow".to_owned())
    }
}
