//! Which project a gateway serves, so that a client of one project is never answered by another's gateway.

use std::path::Path;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use toolgate_core::config::Config;
use toolgate_core::digest;

/// Sent by a client that has found the gateway's address through a config or a state folder.
pub(crate) const PROJECT_HEADER: HeaderName = HeaderName::from_static("toolgate-project");

/// What a gateway answers with status 421 when that header names another project.
pub const OTHER_PROJECT: &str = "the gateway at this address serves another project. Start this project's own with \
    `toolgate serve`, on a `listen` port that no other project uses, or name the gateway that you mean with `--url`";

/// Digests of the paths of a project's config file and state folder. Either of them identifies it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ProjectId(Vec<String>);

impl ProjectId {
    pub fn new(config_file: Option<&Path>, state: Option<&Path>) -> Self {
        let state = state.map(|state| state.canonicalize().unwrap_or_else(|_| state.to_owned()));
        let paths = config_file.into_iter().chain(state.as_deref());
        Self(paths.map(|path| digest::hex(path.as_os_str().as_encoded_bytes())).collect())
    }

    pub fn of(config: &Config) -> Self {
        Self::new(config.file.as_deref(), config.state_dir().ok().as_deref())
    }

    /// The headers with which a client asks for this project's gateway. The default id asks for none in particular.
    pub fn headers(&self) -> HeaderMap {
        let values = self.0.iter().filter_map(|digest| HeaderValue::try_from(digest).ok());
        values.map(|value| (PROJECT_HEADER, value)).collect()
    }

    /// Whether a request is for this project, or names none.
    pub(crate) fn is_meant_by(&self, headers: &HeaderMap) -> bool {
        let mut named = headers.get_all(PROJECT_HEADER).iter().peekable();
        // A proxy may have joined the header's lines.
        let is_own = |line: &HeaderValue| {
            line.to_str().is_ok_and(|line| line.split(',').any(|digest| self.0.iter().any(|own| own == digest.trim())))
        };
        named.peek().is_none() || named.any(is_own)
    }
}
