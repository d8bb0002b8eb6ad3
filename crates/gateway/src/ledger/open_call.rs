//! The duty to record how an admitted call ended.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use toolgate_core::call::{About, CallId, Code, Detail, Event, Executed, Outcome, Refusal, ResultStatus};
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_store::{Entry, Store};

use crate::telemetry::metrics;

/// Records `executed` exactly once. Dropping it records that the call was cancelled.
pub struct OpenCall {
    store: Store,
    about: Arc<About>,
    started: Instant,
    is_recorded: bool,
    outcome: Outcome,
    code: Option<Code>,
    /// The size and digest of the answer.
    answer: Option<(u64, String)>,
    input_required: bool,
    pub(super) findings: Vec<String>,
    witness: Witness,
}

/// Who sees the call run.
#[derive(Clone, Copy, PartialEq)]
pub enum Witness {
    Gateway,
    /// The caller runs it, and has not said how that went.
    Nobody,
    /// The caller has reported, with or without the result.
    Caller {
        duration_ms: Option<f64>,
        has_result: bool,
    },
}

impl OpenCall {
    pub(crate) fn new(store: Store, about: Arc<About>) -> Self {
        Self {
            store,
            about,
            started: Instant::now(),
            is_recorded: false,
            outcome: Outcome::Cancelled,
            code: None,
            answer: None,
            input_required: false,
            findings: Vec::new(),
            witness: Witness::Gateway,
        }
    }

    pub fn call(&self) -> CallId {
        self.about.call
    }

    /// The same call with nothing left to record, for settling it again after the store has failed.
    #[must_use]
    pub fn without_record(&self) -> Self {
        let mut copy = Self::new(self.store.clone(), self.about.clone());
        (copy.is_recorded, copy.witness) = (true, self.witness);
        copy
    }

    /// Whether the caller has yet to get the answer, and gets it from the gateway.
    pub(super) fn is_relayed(&self) -> bool {
        self.witness == Witness::Gateway
    }

    pub fn witnessed_by(&mut self, witness: Witness) {
        self.witness = witness;
        self.outcome = if witness == Witness::Nobody { Outcome::Unknown } else { Outcome::Cancelled };
    }

    /// Ends a call that has no answer of its own.
    pub fn close(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    pub fn fail(mut self, refusal: &Refusal) {
        self.code = Some(refusal.code);
        self.close(Outcome::of_failure(refusal.code));
    }

    /// `answer` is the result or error as the caller gets it.
    pub(super) fn answered(&mut self, outcome: Outcome, answer: &Raw) {
        self.input_required = answer.as_str().contains("input_required") && ResultStatus::of(answer).asks_for_input();
        (self.outcome, self.answer) = (outcome, Some((answer.bytes().len() as u64, digest::hex(answer.bytes()))));
    }

    pub(crate) fn about(&self) -> &About {
        &self.about
    }

    /// Passes the duty on to the store, which any replica can take it from.
    pub(crate) fn leave_open(mut self) {
        self.is_recorded = true;
    }

    pub(super) fn record(&mut self) {
        if let Some(event) = self.end(Vec::new()) {
            self.store.settle(Entry { events: vec![event], ..Entry::default() });
        }
    }

    /// The record, for a caller that writes it together with what the run has learnt.
    pub(super) fn end(&mut self, labels: Vec<String>) -> Option<Event> {
        if std::mem::replace(&mut self.is_recorded, true) {
            return None;
        }
        let (duration_ms, has_result) = match self.witness {
            Witness::Gateway => (Some(self.started.elapsed().as_micros() as f64 / 1000.0), true),
            Witness::Nobody => (None, false),
            Witness::Caller { duration_ms, has_result } => (duration_ms, has_result),
        };
        let (result_bytes, result_sha256) = self.answer.take().filter(|_| has_result).unzip();
        let detail = Detail::Executed(Executed {
            outcome: self.outcome,
            reported: matches!(self.witness, Witness::Caller { .. }),
            duration_ms,
            result_bytes,
            result_sha256,
            input_required: self.input_required,
            code: self.code,
            findings: std::mem::take(&mut self.findings),
            labels,
        });
        let event = Event { time: Timestamp::now(), about: self.about.clone(), detail };
        metrics::count(&event);
        Some(event)
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.record();
    }
}
