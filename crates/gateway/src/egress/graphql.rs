//! Telling whether a GraphQL request only reads.

use apollo_parser::Parser;
use apollo_parser::cst::Definition;
use toolgate_core::json::Raw;

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 100_000;

/// Whether the path is one at which servers put GraphQL, such as `/api/graphql`. Further down, `graphql` may be the
/// name of a file that a POST would create.
pub(super) fn is_endpoint(path: &str) -> bool {
    let is_version = |segment: &str| segment.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    segments.clone().any(|segment| segment == "graphql")
        && segments.all(|segment| matches!(segment, "api" | "graphql") || is_version(segment))
}

/// Whether a JSON body, or each request of a batch, is a document without a mutation.
pub(super) fn body_only_reads(body: &Raw) -> bool {
    match body.to_array() {
        Ok(batch) => !batch.is_empty() && batch.iter().all(request_only_reads),
        Err(_) => request_only_reads(body),
    }
}

/// The same for the query string of a GET. One without a query string fetches a page.
pub(super) fn query_only_reads(query: &str) -> bool {
    url::form_urlencoded::parse(query.as_bytes()).all(|(key, value)| match &*key {
        "query" => document_only_reads(&value),
        key => is_harmless_member(key),
    })
}

fn request_only_reads(request: &Raw) -> bool {
    let Ok(request) = request.to_object() else { return false };
    let is_empty = |value: &Raw| value.is_null() || *value == Raw::EMPTY_OBJECT;
    request.iter().all(|(key, value)| key == "query" || is_harmless_member(key) || is_empty(value))
        && request.string("query").is_some_and(|document| document_only_reads(&document))
}

/// Any other member, such as `extensions` or `documentId`, may name a persisted query, whose text is not known.
fn is_harmless_member(key: &str) -> bool {
    matches!(key, "variables" | "operationName")
}

fn document_only_reads(document: &str) -> bool {
    let tree = Parser::new(document).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    let only_reads = |definition| match definition {
        Definition::OperationDefinition(operation) => {
            operation.operation_type().is_none_or(|kind| kind.mutation_token().is_none())
        }
        Definition::FragmentDefinition(_) => true,
        _ => false,
    };
    tree.errors().next().is_none() && tree.document().definitions().all(only_reads)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(body: &str) -> bool {
        body_only_reads(&Raw::parse(body.to_owned().into(), 64).unwrap())
    }

    #[test]
    fn only_documents_without_a_mutation_read() {
        assert!(reads(r#"{"query":"{ viewer { login } }","variables":{"a":1},"extensions":null}"#));
        assert!(reads(r#"[{"query":"query A { a(b: \"mutation\") ...F } fragment F on T { mutation }"}]"#));
        let writes = [
            r#"{"query":"query A { a } mutation B { b }","operationName":"A"}"#,
            r##"{"query":"# query\r\u006dutation { b }"}"##,
            r#"[{"query":"{ a }"},{"query":"mutation { b }"}]"#,
            r#"{"query":"{ a }","query":"mutation { b }"}"#,
            r#"{"query":"{ a }","Query":"mutation { b }"}"#,
            r#"{"query":"{ a }","extensions":{"persistedQuery":{"sha256Hash":"1"}}}"#,
            r#"{"query":"{ a "}"#,
            "[]",
        ];
        for body in writes {
            assert!(!reads(body), "{body}");
        }
        assert!(!document_only_reads(&"{ a ".repeat(10_000)));
    }

    #[test]
    fn an_endpoint_is_near_the_root() {
        assert!(["/graphql", "/api/graphql/", "/v1/graphql"].into_iter().all(is_endpoint));
        assert!(!["/", "/api", "/repos/a/b/contents/graphql"].into_iter().any(is_endpoint));
    }
}
