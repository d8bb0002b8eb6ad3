//! Solves formulas with cvc5, through cedar-policy-symcc.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context as _;
use cedar_policy::{RequestEnv, Schema};
use cedar_policy_symcc::solver::LocalSolver;
use cedar_policy_symcc::{CedarSymCompiler, CompiledPolicy, CompiledSchema};
use smol_str::SmolStr;
use tokio::process::Command;
use toolgate_core::cedar::{self, Context, Effect, Expr, PolicyID, Value};

use super::formula;

const HOW_TO_INSTALL: &str = "Install it with `apt install cvc5`, or from https://github.com/cvc5/cvc5/releases, \
                              and put it on PATH or name it in the variable CVC5";

/// Answers are kept for tools that pose the same question, up to this many.
const MAX_KEPT: usize = 4096;

/// A value for each of a formula's variables, by name.
pub(crate) type Assignment = BTreeMap<SmolStr, Value>;

/// The solver's answer: values that make a formula true, `None` if there are none, or why that is not known.
type SolverResult = Result<Option<Assignment>, String>;

/// What the solver looks for: values that make a formula true, or values that make it fail.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum QueryKind {
    Truth,
    Failure,
}

/// A cvc5 process, with a cache of its answers.
pub struct Solver {
    program: std::ffi::OsString,
    timeout: Duration,
    running: Option<CedarSymCompiler<LocalSolver>>,
    answers: HashMap<(QueryKind, String, Expr), SolverResult>,
    asked: usize,
}

impl Solver {
    /// Fails unless cvc5 can be run. `timeout` is the time limit for one question.
    pub async fn find(timeout: Duration) -> anyhow::Result<Self> {
        let program = std::env::var_os("CVC5").unwrap_or_else(|| "cvc5".into());
        let missing = || format!("this command needs the solver cvc5. {HOW_TO_INSTALL}. Running {program:?} failed");
        let version = Command::new(&program).arg("--version").stdin(Stdio::null()).output().await;
        anyhow::ensure!(version.with_context(missing)?.status.success(), missing());
        Ok(Self { program, timeout, running: None, answers: HashMap::new(), asked: 0 })
    }

    /// How many questions reached cvc5.
    pub fn asked(&self) -> usize {
        self.asked
    }

    /// `variables` is the Cedar type of the context, whose members are the formula's variables.
    pub(super) async fn satisfy(&mut self, variables: String, formula: Expr) -> SolverResult {
        self.answer(QueryKind::Truth, variables, formula).await
    }

    /// Whether evaluating the formula can give an error.
    pub(super) async fn may_fail(&mut self, variables: String, formula: Expr) -> Result<bool, String> {
        Ok(self.answer(QueryKind::Failure, variables, formula).await?.is_some())
    }

    async fn answer(&mut self, aim: QueryKind, variables: String, formula: Expr) -> SolverResult {
        if formula::is(&formula, false) {
            return Ok(None);
        }
        let question = (aim, variables, formula);
        if let Some(answer) = self.answers.get(&question) {
            return answer.clone();
        }
        self.asked += 1;
        let answer = match tokio::time::timeout(self.timeout, self.ask(aim, &question.1, question.2.clone())).await {
            Ok(answer) => answer.map_err(|error| format!("the solver failed: {error:#}")),
            Err(_) => Err(format!("the solver gave no answer within {:?} (see --timeout)", self.timeout)),
        };
        if self.answers.len() == MAX_KEPT {
            self.answers.clear();
        }
        self.answers.insert(question, answer.clone());
        answer
    }

    /// The process is put back only after an answer. Otherwise it is dropped, which kills it.
    async fn ask(&mut self, aim: QueryKind, variables: &str, formula: Expr) -> anyhow::Result<Option<Assignment>> {
        let schema = format!("entity E; action a appliesTo {{ principal: E, resource: E, context: {variables} }};");
        let schema = CompiledSchema::new(&Schema::from_cedarschema_str(&schema)?.0)?;
        let request = RequestEnv::new("E".parse()?, r#"Action::"a""#.parse()?, "E".parse()?);
        let policy = cedar::Policy::from_when_clause(Effect::Permit, formula, PolicyID::from_string("formula"), None);
        let compiled = CompiledPolicy::compile(&policy.into(), &request, &schema)?;
        let mut solver = match self.running.take() {
            Some(solver) => solver,
            None => CedarSymCompiler::new(LocalSolver::from_command(
                // cvc5 1.0 needs the last option for patterns such as `*a*`.
                Command::new(&self.program).args(["--lang", "smt", "--strings-exp"]).kill_on_drop(true),
            )?)?,
        };
        let found = match aim {
            QueryKind::Truth => solver.check_never_matches_with_counterexample_opt(&compiled).await?,
            QueryKind::Failure => solver.check_never_errors_with_counterexample_opt(&compiled).await?,
        };
        self.running = Some(solver);
        let Some(found) = found else { return Ok(None) };
        match found.request.as_ref().context() {
            Some(Context::Value(values)) => Ok(Some(Assignment::clone(values))),
            _ => anyhow::bail!("its model has no values"),
        }
    }
}
