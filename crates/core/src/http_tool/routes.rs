//! An API's tools by name.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;

use super::Rename;
use super::operation::{Operation, ParameterLocation};
use super::template::PathTemplate;
use crate::json::Raw;

/// The key in the `_meta` of an imported tool. By it, the tool's pin also vouches for the request that is made.
pub(crate) const OPERATION_KEY: &str = "toolgate/operation";

/// The tools of one API.
#[derive(Debug, Default, PartialEq)]
pub struct Routes {
    pub(crate) tools: BTreeMap<String, Route>,
    /// Every path that the API is known to have, chosen or not.
    pub(crate) paths: Vec<(Method, PathTemplate)>,
    /// Chosen operations that did not become tools, each with the reason.
    pub skipped: BTreeMap<String, String>,
    pub renames: Vec<Rename>,
}

/// One tool, with the operation that it calls.
#[derive(Debug, PartialEq)]
pub(crate) struct Route {
    pub operation: Operation,
    /// In folded case: the keys that the operator has set, and that no object of the agent's may bring in.
    pub reserved: BTreeSet<String>,
    pub definition: Raw,
    pub wire_form: String,
    pub is_imported: bool,
}

impl Routes {
    pub fn definitions(&self, imported: bool) -> impl Iterator<Item = Raw> {
        self.tools.values().filter(move |route| route.is_imported == imported).map(|route| route.definition.clone())
    }

    /// Each tool whose URL the agent chooses, with the argument that holds it.
    pub(crate) fn url_arguments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tools.iter().filter_map(|(name, route)| {
            let url = route.operation.parameters.iter().find(|parameter| parameter.place == ParameterLocation::Url)?;
            url.fixed.is_none().then_some((name.as_str(), url.argument.as_str()))
        })
    }

    /// The tools that have the same name in `earlier`, and made another request there.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a str> {
        let differs = |name: &String, route: &Route| {
            earlier.tools.get(name).is_some_and(|before| before.wire_form != route.wire_form)
        };
        self.tools.iter().filter(move |(name, route)| differs(name, route)).map(|(name, _)| name.as_str())
    }
}
