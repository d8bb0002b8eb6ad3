//! What an MCP result says.

use crate::json::{Json, JsonError, Object, Raw};

/// A result's `resultType`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResultType {
    Complete,
    InputRequired,
    /// Another type, or a result that cannot be read.
    Unknown,
}

/// How a call went, by its result. Reading this builds no tree, so it is cheap for a large result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResultStatus {
    pub is_error: bool,
    pub result_type: ResultType,
}

impl ResultStatus {
    pub fn of(result: &Raw) -> Self {
        let unreadable = Self { is_error: false, result_type: ResultType::Unknown };
        result.to_object().map_or(unreadable, |members| Self::of_members(&members))
    }

    pub fn of_members(result: &Object) -> Self {
        Self::new(result.is_true("isError"), result.text("resultType").as_deref())
    }

    fn new(is_error: bool, result_type: Option<&str>) -> Self {
        let result_type = match result_type {
            None | Some("complete") => ResultType::Complete,
            Some("input_required") => ResultType::InputRequired,
            Some(_) => ResultType::Unknown,
        };
        Self { is_error, result_type }
    }

    pub fn is_success(self) -> bool {
        !self.is_error && self.result_type == ResultType::Complete
    }

    pub fn asks_for_input(self) -> bool {
        self.result_type == ResultType::InputRequired
    }
}

/// A result that is parsed whole, for taking values from it.
pub(crate) struct ToolResult {
    pub status: ResultStatus,
    /// Whether another parser could read it differently, as with a repeated key.
    pub is_ambiguous: bool,
    json: Json,
}

impl ToolResult {
    /// Fails for a result that would take too much memory as a tree.
    pub(crate) fn parse(result: &Raw) -> Result<Self, JsonError> {
        let (json, fault) = Json::read(result.within_result_limit()?);
        let is_error = json.get("isError") == Some(&Json::Bool(true));
        let status = ResultStatus::new(is_error, json.get("resultType").and_then(Json::as_str));
        Ok(Self { status, is_ambiguous: fault.is_some(), json })
    }

    pub(crate) fn structured_content(&self) -> Option<&Json> {
        self.json.get("structuredContent")
    }

    /// The text of each block that has any.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let blocks = self.json.get("content").map(Json::items).unwrap_or_default();
        blocks.iter().filter_map(|block| block.get("text")?.as_str())
    }
}

/// An MCP result, from one that is whole or is just its structured content or its text.
pub fn whole_result(result: &Raw) -> Raw {
    let has_blocks = |result: &Object| result.get("content").is_some_and(|content| content.to_array().is_ok());
    let is_whole =
        |result: Object| has_blocks(&result) || result.get("structuredContent").or(result.get("isError")).is_some();
    if result.to_object().is_ok_and(is_whole) {
        return result.clone();
    }
    let text = result.decode::<String>().unwrap_or_else(|_| result.as_str().to_owned());
    let block = Object::new().with("type", Raw::of("text")).with("text", Raw::of(&text));
    Object::new().with("content", Raw::array([block.into()])).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_is_the_same_with_and_without_a_tree() {
        let cases = [
            (r#"{"content":[{"isError":true}]}"#, true, false),
            (r#"{"resultType":"complete","isError":false}"#, true, false),
            (r#"{"resultType":null}"#, true, false),
            (r#"{"isError":true}"#, false, false),
            (r#"{"resultType":"input_required"}"#, false, true),
            (r#"{"resultType":"task"}"#, false, false),
        ];
        for (text, is_success, asks_for_input) in cases {
            let status = ResultStatus::of(&Raw::constant(text));
            assert_eq!((status.is_success(), status.asks_for_input()), (is_success, asks_for_input), "{text}");
            assert_eq!(ToolResult::parse(&Raw::constant(text)).unwrap().status, status, "{text}");
        }
    }
}
