//! Reading the file that `openapi` names.

use std::path::Path;

use super::Http;
use crate::config::{FileError, yaml};
use crate::openapi::OpenApiDocument;

const MAX_BYTES: u64 = 64 << 20;

impl Http {
    pub(in crate::config) fn read_document(&self, base: &Path) -> Result<Option<OpenApiDocument>, FileError> {
        let Some(named) = &self.openapi else { return Ok(None) };
        if named.to_string_lossy().contains("://") {
            return Err(FileError::new(named, "`openapi` names a file: save the document beside the config"));
        }
        let file = base.join(named);
        if file.metadata().is_ok_and(|facts| !facts.is_file() || facts.len() > MAX_BYTES) {
            return Err(FileError::new(&file, "an OpenAPI document must be a plain file of at most 64 MB"));
        }
        let text = yaml::read_text(&file)?;
        let root = match file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            true => serde_json::from_str(&text).map_err(|error| FileError::from_json(&file, &error))?,
            false => yaml::parse(&text, &file)?,
        };
        OpenApiDocument::new(root).map(Some).map_err(|cause| FileError::new(&file, cause))
    }
}
