//! Cedar's strict validation, and the mistakes that it lets pass although they switch a rule off.

use std::collections::HashMap;

use cedar_policy::Schema;
use smol_str::SmolStr;

use super::reads::step;
use super::{GroupEquality, Rule, at, diagnostic, entity_literals, tests_against_caller};
use crate::catalog::{Catalog, quoted};
use crate::cedar::{
    ActionConstraint, AttributeAccess, EntityKind, EntityLUB, EntityUID, Expr, ExprKind, Literal, PolicyCheck,
    RequestEnv, Type, Typechecker, ValidationError, ValidationMode, Validator, ValidatorSchema, Var,
};
use crate::config::FileError;
use crate::policy::SourceFile;
use crate::policy::shape::normal_id;
use crate::text::nearest;

pub(crate) fn validate(rules: &[Rule], files: &[SourceFile], schema: &Schema, catalog: &Catalog) -> Vec<FileError> {
    let schema = schema.as_ref();
    let mut requests = HashMap::<_, Vec<_>>::new();
    for request in schema.unlinked_request_envs(ValidationMode::Strict) {
        requests.entry(request.action_entity_uid()).or_default().push(request);
    }
    let unpinned = catalog.unpinned().map(|server| format!("{server}/")).collect();
    let checker = RuleValidator { schema, requests, unpinned };
    rules.iter().filter_map(|rule| Some(checker.faults(rule, files.get(rule.file)?))).flatten().collect()
}

/// Checks rules against the schema.
struct RuleValidator<'a> {
    schema: &'a ValidatorSchema,
    /// Every kind of request, by action.
    requests: HashMap<Option<&'a EntityUID>, Vec<RequestEnv<'a>>>,
    /// How the action ids of servers without pins start.
    unpinned: Vec<String>,
}

impl RuleValidator<'_> {
    fn faults(&self, rule: &Rule, file: &SourceFile) -> Vec<FileError> {
        let unknown_names = Validator::validate_entity_types_and_literals(self.schema, rule.policy.template());
        let unknown_names = unknown_names.filter(|error| !self.awaits_pins(error));
        let mut faults: Vec<_> = unknown_names.map(|error| self.unknown_name(&error, file)).collect();
        for (uid, place) in entity_literals(rule.policy.condition_ref()) {
            let name = uid.entity_type().to_string();
            let help = match normal_id(&name, uid.eid().as_ref()) {
                Ok(normal) if normal == uid.eid().as_ref() => continue,
                Ok(normal) => format!("write it as {name}::{}", quoted(&normal)),
                Err(cause) => cause,
            };
            let message = format!("no call is ever judged as `{uid}`");
            faults.push(at(file, place.or(rule.policy.loc()), message).with_help(Some(help)));
        }
        let against_caller = tests_against_caller(&rule.policy).into_iter().flat_map(Expr::subexpressions);
        for mistake in against_caller.filter_map(GroupEquality::of).filter(GroupEquality::is_on_a_variable) {
            faults.push(at(file, rule.policy.loc(), mistake.message(rule)).with_help(Some(mistake.help())));
        }
        // A scope alone cannot have a type error.
        if let Some(conditions) = rule.policy.non_scope_constraints() {
            let requests = self.requests_for(rule);
            // An action that must be named makes no other policy invalid. A forbid that errs for it denies.
            let is_meant =
                |request: &&RequestEnv<'_>| request.action_entity_uid().is_none_or(|it| rule.was_written_for(it));
            let meant: Vec<_> = requests.iter().copied().filter(is_meant).collect();
            faults.extend(self.type_errors(rule, &meant, file));
            let tests = conditions.subexpressions().filter(|_| !meant.is_empty());
            faults.extend(tests.filter_map(|part| self.misspelt(part, rule, &requests, file)));
        }
        // One mistake is reported for each tool that it concerns.
        faults.sort_by_cached_key(|fault| (fault.line, fault.column, fault.message.clone()));
        faults.dedup_by_key(|fault| (fault.line, fault.column));
        faults
    }

    /// Cedar's own hint compares the id with its type's name attached, and so prefers the shortest.
    fn unknown_name(&self, error: &ValidationError, file: &SourceFile) -> FileError {
        let ValidationError::UnrecognizedActionId(unknown) = error else { return diagnostic(error, file) };
        let wrong = unknown.actual_action_id.trim_start_matches("Action::").trim_matches('"');
        let ids = || self.schema.action_ids().map(|action| action.name().eid().as_ref());
        let without_server = || ids().filter(|id| id.split_once('/').is_some_and(|(_, tool)| tool == wrong)).min();
        let help = match without_server().or_else(|| nearest(wrong, ids())) {
            Some(id) => format!("did you mean `Action::{}`?", quoted(id)),
            None => "the actions are in toolgate.cedarschema, which `toolgate sync` writes".to_owned(),
        };
        diagnostic(error, file).with_help(Some(help))
    }

    fn awaits_pins(&self, error: &ValidationError) -> bool {
        let ValidationError::UnrecognizedActionId(unknown) = error else { return false };
        unknown.actual_action_id.strip_prefix("Action::\"").is_some_and(|id| self.is_unpinned(id))
    }

    fn is_unpinned(&self, action: &str) -> bool {
        self.unpinned.iter().any(|server| action.starts_with(server))
    }

    /// For any other action the scope is false, and Cedar would check nothing.
    fn requests_for(&self, rule: &Rule) -> Vec<&RequestEnv<'_>> {
        let scope = rule.policy.action_constraint();
        if *scope == ActionConstraint::Any {
            return self.requests.values().flatten().collect();
        }
        let members = |uid| {
            self.schema.get_action_id(uid).into_iter().flat_map(|action| action.descendants().chain([action.name()]))
        };
        scope.iter_euids().flat_map(members).filter_map(|action| self.requests.get(&Some(action))).flatten().collect()
    }

    fn type_errors(&self, rule: &Rule, requests: &[&RequestEnv<'_>], file: &SourceFile) -> Vec<FileError> {
        let typechecker = Typechecker::new(self.schema, ValidationMode::Strict);
        let errors = requests.iter().flat_map(|request| {
            match typechecker.typecheck_by_single_request_env(rule.policy.template(), request) {
                PolicyCheck::Success(_) => Vec::new(),
                PolicyCheck::Irrelevant(errors, _) | PolicyCheck::Fail(errors) => errors,
            }
        });
        let faults = errors.map(|error| {
            let fault = diagnostic(&error, file);
            let ValidationError::UnsafeAttributeAccess(missing) = &error else { return fault };
            let AttributeAccess::Context(_, names) = &missing.attribute_access else { return fault };
            let [name] = names.as_slice() else { return fault };
            let help = self.help_for_member(name, requests).or_else(|| fault.help.clone());
            fault.with_help(help)
        });
        faults.collect()
    }

    /// For a member that the context lacks, where the arguments were meant.
    fn help_for_member(&self, name: &str, requests: &[&RequestEnv<'_>]) -> Option<String> {
        if ["arguments", "argument", "args", "params", "parameters", "tool_input"].contains(&name) {
            return Some("did you mean `input`? A call's arguments are in `context.input`".to_owned());
        }
        let mut inputs = requests.iter().filter_map(|request| self.attribute(&request.context_type(), "input"));
        let is_argument = inputs.any(|input| self.attribute(&input, name).is_some());
        is_argument.then(|| format!("did you mean `context.input.{name}`?"))
    }

    /// `has` on an attribute that nothing in the rule's scope declares.
    fn misspelt(&self, test: &Expr, rule: &Rule, requests: &[&RequestEnv<'_>], file: &SourceFile) -> Option<FileError> {
        let (object, names) = step(test).filter(|_| !matches!(test.expr_kind(), ExprKind::GetAttr { .. }))?;
        let scope = rule.policy.action_constraint();
        let spans_servers =
            *scope == ActionConstraint::Any || scope.iter_euids().any(|uid| !uid.eid().as_ref().contains('/'));
        if (spans_servers && !self.unpinned.is_empty())
            || scope.iter_euids().any(|uid| self.is_unpinned(uid.eid().as_ref()))
        {
            return None;
        }
        let mut objects: Vec<_> = requests.iter().filter_map(|request| self.type_of(object, request)).collect();
        for (depth, name) in names.into_iter().enumerate() {
            let found: Vec<_> = objects.iter().filter_map(|object| self.attribute(object, name)).collect();
            if found.is_empty() && !objects.is_empty() {
                let declared: Vec<_> = objects.iter().map(|object| object.all_attributes(self.schema)).collect();
                let near = nearest(name, declared.iter().flat_map(|attributes| attributes.keys().map(SmolStr::as_str)));
                let message = format!(
                    "for policy `{}`, nothing in its scope has the attribute `{name}`, so this test is always false",
                    rule.id
                );
                let is_on_context = matches!(object.expr_kind(), ExprKind::Var(Var::Context)) && depth == 0;
                let help = self.help_for_member(name, requests).filter(|_| is_on_context);
                let help = help.or_else(|| near.map(|near| format!("did you mean `{near}`?")));
                return Some(at(file, test.source_loc().or(rule.policy.loc()), message).with_help(help));
            }
            objects = found;
        }
        None
    }

    fn type_of(&self, expression: &Expr, request: &RequestEnv<'_>) -> Option<Type> {
        match expression.expr_kind() {
            ExprKind::Var(Var::Context) => Some(request.context_type()),
            ExprKind::Var(Var::Principal) => Some(request.principal_type()),
            ExprKind::Var(Var::Resource) => Some(request.resource_type()),
            ExprKind::Lit(Literal::EntityUID(uid)) => {
                Some(Type::Entity(EntityKind::Entity(EntityLUB::single_entity(uid.entity_type().clone()))))
            }
            ExprKind::GetAttr { expr, attr } => self.attribute(&self.type_of(expr, request)?, attr),
            _ => None,
        }
    }

    fn attribute(&self, object: &Type, name: &str) -> Option<Type> {
        object.all_attributes(self.schema).get_attr(name).map(|attribute| Type::clone(&attribute.attr_type))
    }
}
