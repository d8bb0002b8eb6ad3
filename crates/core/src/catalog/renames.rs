//! Rules that name an imported tool or argument as its document does, where the agent knows it by another name.
//! Such a rule would never apply, so it is an error.

use std::collections::BTreeSet;

use super::{Catalog, budgeted_tools};
use crate::config::{Config, Selector, Server};
use crate::http_tool::Rename;
use crate::text::matches_stars;

impl Catalog {
    /// A sentence for each such name in the text of a policy file.
    pub(crate) fn misnamed_in_policy(&self, config: &Config, text: &str) -> BTreeSet<String> {
        let is_named = |server: &str, rename: &Rename| match rename {
            Rename::Tool { from, .. } => text.contains(&format!("\"{server}/{from}\"")),
            // In `context.keys` it may be the start of a path. Only a long name can stand without quotes.
            Rename::Argument { from, .. } => {
                let forms = [format!("\"{from}\""), format!("\"{from}.")];
                let is_written =
                    forms.iter().any(|form| text.contains(form)) || (from.len() > 64 && text.contains(from));
                let mut of_others = self.actions().filter(|action| action.server != server);
                is_written && !of_others.any(|action| action.input.fields.contains_key(from))
            }
        };
        let misnamed = self.renames_in_force(config).filter(|(name, _, rename)| is_named(name, rename));
        misnamed.map(|(name, _, rename)| advice(name, rename)).collect()
    }

    /// A sentence for each such name in the config's settings and budgets.
    pub(crate) fn misnamed_in_config(&self, config: &Config) -> BTreeSet<String> {
        let sums = || config.all_agents().flat_map(|agent| &agent.budget).flat_map(|budget| budget.sums.values());
        let budgeted = budgeted_tools(config);
        let is_named = |name: &str, server: &Server, rename: &Rename| match rename {
            Rename::Tool { from, to } => {
                let covers = |tools: &str, tool: &str| matches_stars(tools, &format!("{name}/{tool}"));
                server.tools.keys().any(|pattern| pattern.matches(from) && !pattern.matches(to))
                    || budgeted.iter().any(|tools| covers(tools, from) && !covers(tools, to))
            }
            Rename::Argument { tool, from, .. } => {
                let is_it = |selector: &Selector| selector.as_str().contains(from.as_str());
                let settings = server.settings_of(tool, |_| true);
                let mut summed =
                    sums().filter(|sum| sum.tools.iter().any(|tools| matches_stars(tools, &format!("{name}/{tool}"))));
                settings.resources.keys().any(is_it)
                    || settings.write_if.iter().flatten().any(|argument| argument == from)
                    || settings.remember.values().filter_map(|remember| remember.argument.as_ref()).any(is_it)
                    || summed.any(|sum| is_it(&sum.argument))
            }
        };
        let misnamed = self.renames_in_force(config).filter(|(name, server, rename)| is_named(name, server, rename));
        misnamed.map(|(name, _, rename)| advice(name, rename)).collect()
    }

    /// While a tool is pinned under the other name it is withheld, so a rule for it does no harm.
    fn renames_in_force<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = (&'a str, &'a Server, &'a Rename)> {
        let all = config.servers.iter().flat_map(|(name, server)| {
            let renames = server.http.iter().flat_map(|http| &http.routes.renames);
            renames.map(move |rename| (name.as_str(), server, rename))
        });
        all.filter(|(server, _, rename)| match rename {
            Rename::Tool { to, .. } => self.tool(server, to).is_some(),
            Rename::Argument { tool, to, .. } => {
                self.tool(server, tool).is_some_and(|tool| tool.input.fields.contains_key(to))
            }
        })
    }
}

fn advice(server: &str, rename: &Rename) -> String {
    let (kind, from, to) = match rename {
        Rename::Tool { from, to } => ("tool", from, to),
        Rename::Argument { from, to, .. } => ("argument", from, to),
    };
    format!(
        "model APIs refuse the name `{from}`, so this {kind} of `{server}` is named `{to}`: write that in its place"
    )
}
