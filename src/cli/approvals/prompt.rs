//! Asking the person at the terminal which held call they mean, and whether they agree.

use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::Context;
use toolgate_core::call::ApprovalScope;
use toolgate_core::redact::Redactor;
use toolgate_core::text::visible;

use super::text::{self, HeldCall};

/// What a person's yes comes with.
pub struct Agreement {
    pub scope: Option<ApprovalScope>,
    /// The tool's name, as they typed it.
    pub confirm: Option<String>,
}

pub fn is_possible() -> bool {
    stdin().is_terminal()
}

pub fn choose<'a>(calls: &'a [HeldCall], redactor: &Redactor) -> anyhow::Result<&'a HeldCall> {
    for (number, call) in (1..).zip(calls) {
        writeln!(stderr(), "{number:>3}  {}", call.brief(redactor))?;
    }
    let number = ask(&format!("Which call? [1-{}]", calls.len()))?.parse::<usize>().ok();
    number.and_then(|number| calls.get(number.checked_sub(1)?)).context("that is not the number of a call")
}

/// Shows the call, and asks for what the command line has left open. `None` is a no.
pub fn agree(call: HeldCall, given: Agreement) -> anyhow::Result<Option<Agreement>> {
    let to_type = call.needs.confirm.clone().filter(|_| given.confirm.is_none());
    let offered = if given.scope.is_none() { call.may_approve_for.clone() } else { Vec::new() };
    text::show(&mut stderr(), call)?;
    if let Some(tool) = to_type {
        let typed = ask(&format!("This call cannot be undone. To approve it, type `{}`:", visible(&tool)))?;
        return Ok((!typed.is_empty()).then_some(Agreement { confirm: Some(typed), ..given }));
    }
    let extent = given.scope.map(|scope| format!(" for the {scope}")).unwrap_or_default();
    let others: String = offered.iter().map(|scope| format!("/{scope}")).collect();
    let answer = ask(&format!("Approve this call{extent}? [y{others}/N]"))?.to_lowercase();
    if is_yes(&answer) {
        return Ok(Some(given));
    }
    let chosen = offered.into_iter().find(|scope| !answer.is_empty() && scope.as_str().starts_with(&answer));
    Ok(chosen.map(|scope| Agreement { scope: Some(scope), ..given }))
}

pub fn confirm_rejection(call: HeldCall) -> anyhow::Result<bool> {
    text::show(&mut stderr(), call)?;
    Ok(is_yes(&ask("Reject this call? [y/N]")?.to_lowercase()))
}

fn is_yes(answer: &str) -> bool {
    matches!(answer, "y" | "yes")
}

fn ask(question: &str) -> std::io::Result<String> {
    write!(stderr(), "{question} ")?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}
