//! A tool's `precheck`, `verify` and `idempotency`, checked against the tools that they name.

use std::collections::BTreeMap;

use super::{Action, Catalog, InputField, InputType, Record, precheck_form};
use crate::call::Effect;
use crate::config::{Config, Idempotency, Precheck, PrecheckType, PrecheckValue, Source, Verify};
use crate::digest;
use crate::text::{did_you_mean, prefix};

/// Where each argument of a precheck's or a verification's read comes from.
type ReadArguments = BTreeMap<String, Source>;

/// A tool's `precheck`, `verify` and `idempotency` settings.
#[derive(Debug, PartialEq)]
pub struct CarefulSettings {
    pub precheck: Option<Precheck>,
    pub verify: Option<Verify>,
    pub idempotency: Option<Idempotency>,
    /// The type of `context.precheck`.
    pub values: Record,
}

impl CarefulSettings {
    pub(super) fn of(
        precheck: Option<Precheck>,
        verify: Option<Verify>,
        idempotency: Option<Idempotency>,
    ) -> Option<Box<Self>> {
        let values = precheck.as_ref().map(|precheck| Record::of_values(&precheck.values)).unwrap_or_default();
        (precheck.is_some() || verify.is_some() || idempotency.is_some())
            .then(|| Box::new(Self { precheck, verify, idempotency, values }))
    }
}

impl Record {
    /// The types of the values that a precheck or a playbook's step takes from an answer.
    pub(crate) fn of_values(values: &BTreeMap<String, PrecheckValue>) -> Self {
        let fields = values.iter().map(|(name, wanted)| {
            let value = match wanted.value_type {
                PrecheckType::String => InputType::String,
                PrecheckType::Integer | PrecheckType::Count => InputType::Long,
                PrecheckType::Number => InputType::Decimal,
                PrecheckType::Boolean => InputType::Bool,
                PrecheckType::Json => InputType::Json,
                PrecheckType::Strings => InputType::Set(Box::new(InputType::String)),
                PrecheckType::Integers => InputType::Set(Box::new(InputType::Long)),
            };
            (name.clone(), InputField { value, required: !wanted.optional, nullable: false, default: None })
        });
        Self { fields: fields.collect(), open: false }
    }
}

impl Action {
    pub fn precheck(&self) -> Option<&Precheck> {
        self.careful.as_ref()?.precheck.as_ref()
    }

    /// The type of `context.precheck`, if the tool has one.
    pub fn precheck_values(&self) -> Option<&Record> {
        self.careful.as_ref().filter(|careful| careful.precheck.is_some()).map(|careful| &careful.values)
    }

    /// Equal for two prechecks that give the same values.
    pub fn precheck_digest(&self) -> Option<String> {
        Some(prefix(&digest::hex(precheck_form::text_of(self.precheck()?)), 12).to_owned())
    }

    pub fn verify(&self) -> Option<&Verify> {
        self.careful.as_ref()?.verify.as_ref()
    }

    pub fn idempotency(&self) -> Option<&Idempotency> {
        self.careful.as_ref()?.idempotency.as_ref()
    }

    /// The server and the tool that the `call` of one of its reads names.
    pub fn reader<'a>(&'a self, call: &'a str) -> (&'a str, &'a str) {
        call.split_once('/').unwrap_or((&self.server, call))
    }

    pub(crate) fn check_required(&self, is_given: impl Fn(&str) -> bool) -> Result<(), String> {
        match self.input.fields.iter().find(|(name, field)| field.required && !is_given(name)) {
            Some((name, _)) => Err(format!("`{}` needs the argument `{name}`", self.id)),
            None => Ok(()),
        }
    }

    pub(crate) fn check_argument(&self, name: &str) -> Result<(), String> {
        if self.input.open || self.input.fields.contains_key(name) {
            return Ok(());
        }
        let hint = did_you_mean(name, self.input.fields.keys().map(String::as_str));
        Err(format!("`{}` has no argument `{name}`{hint}", self.id))
    }

    fn check_sources<'a>(&self, sources: impl Iterator<Item = &'a Source>, has_result: bool) -> Result<(), String> {
        for source in sources {
            for part in source.parts()? {
                match part {
                    Source::Argument(selector) => selector.argument().map_or(Ok(()), |it| self.check_argument(it))?,
                    Source::Result(_) if !has_result => return Err("the write has no `result` yet".to_owned()),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl Catalog {
    /// Settings of careful writes that could never work. A misspelt name there would check the wrong thing.
    pub(crate) fn invalid_careful_settings(&self, config: &Config) -> Vec<String> {
        let faults = self.actions().filter(|action| action.careful.is_some()).flat_map(|action| {
            let key = action.idempotency().and_then(|idempotency| idempotency.argument.as_ref()?.argument());
            let checks = [
                ("precheck", action.precheck().map(|precheck| self.check_precheck(config, action, precheck))),
                ("verify", action.verify().map(|verify| self.check_verify(config, action, verify))),
                ("idempotency", key.filter(|_| writes(action)).map(|name| action.check_argument(name))),
            ];
            checks.into_iter().filter_map(move |(setting, checked)| {
                Some(format!("servers.{}.tools.{}.{setting}: {}", action.server, action.name, checked?.err()?))
            })
        });
        faults.collect()
    }

    fn check_precheck(&self, config: &Config, write: &Action, precheck: &Precheck) -> Result<(), String> {
        if config.servers.get(write.server.as_str()).is_some_and(|server| server.builtin) {
            return Err("a harness's built-in tool cannot have one".to_owned());
        }
        self.check_read(config, write, &precheck.call, &precheck.arguments)?;
        write.check_sources(precheck.arguments.values(), false)
    }

    fn check_verify(&self, config: &Config, write: &Action, verify: &Verify) -> Result<(), String> {
        if config.servers.get(write.server.as_str()).is_some_and(|server| server.is_declared()) {
            return Err("the harness runs this tool, so the gateway cannot verify it".to_owned());
        }
        if verify.expect.is_empty() == verify.error.is_none() {
            return Err("give either `expect` or `error`".to_owned());
        }
        self.check_read(config, write, &verify.call, &verify.arguments)?;
        write.check_sources(verify.arguments.values().chain(verify.expect.values()), true)
    }

    fn check_read(&self, config: &Config, write: &Action, call: &str, given: &ReadArguments) -> Result<(), String> {
        if !writes(write) {
            return Err("this tool is a read, and only a write can have one".to_owned());
        }
        let (server, tool) = write.reader(call);
        let Some(read) = self.tool_for_gateway(config, server, tool)? else { return Ok(()) };
        if read.effect != Effect::Read || read.write_if.iter().any(|name| given.contains_key(name)) {
            return Err(format!("`{}` is not a read", read.id));
        }
        if read.precheck().is_some() {
            return Err(format!("`{}` has a precheck of its own", read.id));
        }
        given.keys().try_for_each(|name| read.check_argument(name))?;
        read.check_required(|name| given.contains_key(name))
    }

    /// The tool of a call that the gateway is to make by itself. Absent while its server is not pinned.
    pub(crate) fn tool_for_gateway(
        &self,
        config: &Config,
        server: &str,
        tool: &str,
    ) -> Result<Option<&Action>, String> {
        let settings = config.servers.get(server).ok_or_else(|| {
            format!("there is no server `{server}`{}", did_you_mean(server, self.servers().map(|(name, _)| name)))
        })?;
        if settings.is_declared() {
            return Err(format!("the harness runs the tools of `{server}`, so the gateway cannot make this call"));
        }
        let Some(tools) = self.server(server).and_then(|server| server.tools.as_ref()) else { return Ok(None) };
        let action = tools.get(tool).ok_or_else(|| {
            format!("`{server}` has no tool `{tool}`{}", did_you_mean(tool, tools.keys().map(String::as_str)))
        })?;
        if action.is_playbook {
            return Err(format!("`{}` is a playbook, and only an agent can call one", action.id));
        }
        Ok(Some(action))
    }
}

fn writes(action: &Action) -> bool {
    action.effects().any(|effect| effect != Effect::Read)
}
