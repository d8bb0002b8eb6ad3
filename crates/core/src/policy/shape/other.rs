//! A call of a built-in tool that is not known, as a call of `harness:other`.

use super::{Resource, Shaped, invalid};
use crate::call::{Call, CallTarget, Code};
use crate::catalog::OTHER_TOOL;
use crate::config::is_built_in;
use crate::json::Json;
use crate::policy::Rulebook;

impl Rulebook {
    /// Does nothing to any other call. The faults that were found in the tool's own arguments stay.
    pub(super) fn shape_as_other(&self, call: &Call, shaped: &mut Shaped) {
        let (None, CallTarget::Tool(tool)) = (&shaped.action, call.target()) else { return };
        let Some(action) = self.catalog().tool(&call.server, OTHER_TOOL) else { return };
        shaped.faults.retain(|fault| fault.code != Code::UnknownTool);
        if let Some(Err(cause)) = call.params().get("arguments").map(Json::parse) {
            shaped.faults.push(invalid(&cause.to_string()));
        }
        // The hook sends a tool that has the name of one of ours as `other.NAME`.
        let name = tool.strip_prefix("other.").filter(|name| is_built_in(name)).unwrap_or(tool);
        shaped.arguments = Json::Object(vec![
            ("name".to_owned(), Json::String(name.to_owned())),
            ("input".to_owned(), Json::String(shaped.arguments.canonical())),
        ]);
        shaped.resources = vec![Resource::server(&call.server)];
        shaped.action = Some(action.clone());
    }
}
