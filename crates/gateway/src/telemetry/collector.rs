//! One OTLP request with log records, and what its answer means.
//!
//! The SDK's exporter reports every failure as text and no partial success, so it cannot tell what to send again.

use std::io::{Read, Write};
use std::time::Duration;

use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use prost::Message;
use reqwest::blocking::{Client, Response};
use serde_json::Value;
use tokio::runtime::Handle;
use tonic::Code;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic_types::StatusExt;
use toolgate_core::redact::Redactor;

use super::log_record;
use super::otlp::SignalSettings;

const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// The reason why the collector did not accept a request.
pub(super) enum ExportFailure {
    /// The same request may succeed later, but not before `retry_after`.
    Temporary { cause: String, retry_after: Option<Duration> },
    /// The same request would fail again. `blames_records` is set when the status alone says that they are the cause.
    Permanent { cause: String, blames_records: bool },
}

/// How many records of an accepted request were dropped all the same, and why.
#[derive(Default)]
pub(super) struct RejectedRecords {
    pub records: u64,
    pub cause: String,
}

/// The client that sends log records to an OTLP collector.
pub(super) struct CollectorClient {
    transport: CollectorTransport,
    headers: HeaderMap,
    resource: Resource,
    redactor: Redactor,
}

/// The connection to the collector, over HTTP or gRPC.
enum CollectorTransport {
    Http { client: Client, url: url::Url, is_json: bool, uses_gzip: bool },
    Grpc { client: LogsServiceClient<Channel>, timeout: Duration, runtime: Handle },
}

impl CollectorClient {
    /// It must be called inside the runtime that gRPC is to use.
    pub(crate) fn new(signal: &SignalSettings, resource: &opentelemetry_sdk::Resource) -> anyhow::Result<Self> {
        let url = signal.url("/v1/logs")?;
        let uses_gzip = signal.uses_gzip()?;
        let mut headers = signal.headers();
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION"))));
        let transport = if signal.is_grpc() {
            let mut endpoint = Channel::from_shared(url.to_string())?;
            if let Some(tls) = signal.grpc_tls()? {
                endpoint = endpoint.tls_config(tls)?;
            }
            let mut client = LogsServiceClient::new(endpoint.connect_lazy());
            if uses_gzip {
                client = client.send_compressed(CompressionEncoding::Gzip).accept_compressed(CompressionEncoding::Gzip);
            }
            CollectorTransport::Grpc { client, timeout: signal.timeout(), runtime: Handle::current() }
        } else {
            let content_type = if signal.is_json() { "application/json" } else { "application/x-protobuf" };
            headers.append(CONTENT_TYPE, HeaderValue::from_static(content_type));
            if uses_gzip {
                headers.append(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            }
            CollectorTransport::Http { client: signal.http_client()?, url, is_json: signal.is_json(), uses_gzip }
        };
        let attributes = ResourceAttributesWithSchema::from(resource).attributes.0;
        let resource = Resource { attributes, ..Resource::default() };
        Ok(Self { transport, headers, resource, redactor: signal.redactor.clone() })
    }

    /// It blocks, and must be called outside a runtime.
    pub(crate) fn send(&self, log_records: Vec<LogRecord>) -> Result<RejectedRecords, ExportFailure> {
        let scope = Some((&log_record::scope(), None).into());
        let scope_logs = vec![ScopeLogs { scope, log_records, ..ScopeLogs::default() }];
        let logs = ResourceLogs { resource: Some(self.resource.clone()), scope_logs, ..ResourceLogs::default() };
        let request = ExportLogsServiceRequest { resource_logs: vec![logs] };
        let rejected = match &self.transport {
            CollectorTransport::Http { client, url, is_json, uses_gzip } => {
                let body = encode(&request, *is_json, *uses_gzip).map_err(temporary)?;
                let sent = client.post(url.clone()).headers(self.headers.clone()).body(body).send();
                read_http_answer(sent.map_err(|error| temporary(error.without_url()))?, *is_json, &self.redactor)?
            }
            CollectorTransport::Grpc { client, timeout, runtime } => {
                let mut request = tonic::Request::new(request);
                *request.metadata_mut() = MetadataMap::from_headers(self.headers.clone());
                let answer =
                    runtime.block_on(async { tokio::time::timeout(*timeout, client.clone().export(request)).await });
                answer.map_err(temporary)?.map_err(|status| grpc_failure(status, &self.redactor))?.into_inner().into()
            }
        };
        Ok(RejectedRecords { cause: self.redactor.excerpt(&rejected.cause), ..rejected })
    }
}

fn encode(request: &ExportLogsServiceRequest, is_json: bool, uses_gzip: bool) -> std::io::Result<Vec<u8>> {
    let body = if is_json { serde_json::to_vec(request)? } else { request.encode_to_vec() };
    if !uses_gzip {
        return Ok(body);
    }
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&body)?;
    encoder.finish()
}

fn read_http_answer(response: Response, is_json: bool, redactor: &Redactor) -> Result<RejectedRecords, ExportFailure> {
    let status = response.status();
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| delay_of(value.to_str().ok()?));
    let mut body = Vec::new();
    // The status stands even if its explanation is cut short.
    let _ = response.take(MAX_ANSWER_BYTES).read_to_end(&mut body);
    if status.is_success() {
        let in_protobuf = || ExportLogsServiceResponse::decode(body.as_slice()).ok().map(RejectedRecords::from);
        return Ok(if is_json { rejected_in_json(&body) } else { in_protobuf() }.unwrap_or_default());
    }
    // A collector explains itself in a `Status` message, and a proxy in front of it in text.
    let explained = tonic_types::Status::decode(body.as_slice()).ok().filter(|_| !is_json);
    let message = explained.map_or_else(|| String::from_utf8_lossy(&body).into_owned(), |status| status.message);
    let cause = format!("{status}: {}", redactor.excerpt(message.trim()));
    Err(match status.as_u16() {
        429 | 502..=504 => ExportFailure::Temporary { cause, retry_after },
        code => ExportFailure::Permanent { cause, blames_records: matches!(code, 400 | 413 | 422) },
    })
}

/// `Retry-After` is a number of seconds or a date.
fn delay_of(header: &str) -> Option<Duration> {
    header.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        Timestamp::now().duration_until(time).try_into().ok()
    })
}

fn grpc_failure(status: tonic::Status, redactor: &Redactor) -> ExportFailure {
    let cause = format!("{:?}: {}", status.code(), redactor.excerpt(status.message()));
    let retry_after = status.get_details_retry_info().and_then(|info| info.retry_delay);
    let is_temporary = match status.code() {
        Code::Cancelled | Code::DeadlineExceeded | Code::Aborted => true,
        Code::OutOfRange | Code::Unavailable | Code::DataLoss => true,
        Code::ResourceExhausted => retry_after.is_some(),
        // A status with a source comes from the connection, and not from the collector.
        _ => std::error::Error::source(&status).is_some(),
    };
    if is_temporary {
        ExportFailure::Temporary { cause, retry_after }
    } else {
        ExportFailure::Permanent { cause, blames_records: status.code() == Code::InvalidArgument }
    }
}

pub(super) fn temporary(error: impl Into<anyhow::Error>) -> ExportFailure {
    ExportFailure::Temporary { cause: format!("{:#}", error.into()), retry_after: None }
}

impl From<ExportLogsServiceResponse> for RejectedRecords {
    fn from(response: ExportLogsServiceResponse) -> Self {
        let partial = response.partial_success.unwrap_or_default();
        Self { records: partial.rejected_log_records.try_into().unwrap_or(0), cause: partial.error_message }
    }
}

/// Reads the collector's response in JSON.
/// The generated type would refuse the count as a string, which is how protobuf's JSON writes 64 bits.
fn rejected_in_json(body: &[u8]) -> Option<RejectedRecords> {
    let answer: Value = serde_json::from_slice(body).ok()?;
    let count = answer.pointer("/partialSuccess/rejectedLogRecords")?;
    let records = count.as_u64().or_else(|| count.as_str()?.parse().ok()).unwrap_or(0);
    let cause = answer.pointer("/partialSuccess/errorMessage").map_or(Some(""), Value::as_str)?;
    Some(RejectedRecords { records, cause: cause.to_owned() })
}
