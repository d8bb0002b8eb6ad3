//! A step of the clock neither lengthens a wait nor ends it. tests/real has the same with a gateway's own clock.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use toolgate_core::call::{Call, Code};
use toolgate_core::config::Config;
use toolgate_core::paths::Links;
use toolgate_core::policy::{Rulebook, Simulator};

use super::*;

const HOUR: i64 = 3600;

struct Simulation {
    rulebook: Rulebook,
    state: Simulator,
}

impl Simulation {
    fn of(agent: &str) -> Self {
        let tools = "{ get: { schema: { type: object } }, put: { schema: { type: object } } }, \
            tools: { get: { effect: read }, put: { effect: write } }";
        let config =
            format!("allow_writes: true\nagents: {{ a: {{ {agent} }} }}\nservers: {{ s: {{ declare: {tools} }} }}");
        let project = Project::new(&config, PERMIT_ALL);
        let config = Arc::new(Config::load(&project.path("toolgate.yaml")).unwrap());
        Self { rulebook: Rulebook::load(config).unwrap(), state: Simulator::default() }
    }

    /// The code and the seconds to wait, for a call when the clock reads this many seconds after noon.
    fn refusal(&mut self, tool: &str, seconds: i64) -> Option<(Code, u64)> {
        let now = "2027-01-04T12:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds);
        let call = Call::tool(Arc::new(self.rulebook.config().caller("a")), "s".to_owned(), tool.to_owned(), None);
        let shaped = self.rulebook.shape(&call, None, Links::AsText);
        let verdict = self.state.step(&self.rulebook, &shaped, false, now, None);
        verdict.refusal().map(|refusal| (refusal.code, refusal.retry_after.map_or(0, u64::from)))
    }
}

#[test]
fn a_rate_refuses_for_as_long_as_it_says() {
    for step in [1, 5, HOUR, 400 * 24 * HOUR] {
        let mut agent = Simulation::of("rate: 2/1m");
        assert_eq!([0, 20].map(|at| agent.refusal("get", at)), [None, None]);
        let (code, wait) = agent.refusal("get", 20 - step).unwrap();
        assert!(code == Code::RateLimited && (40..=45).contains(&wait), "{step}: {wait}");
        let due = 20 - step + wait as i64;
        assert_eq!([due - 1, due, due].map(|at| agent.refusal("get", at).is_none()), [false, true, false], "{step}");
    }
}

#[test]
fn many_steps_back_give_no_further_calls() {
    let mut agent = Simulation::of("rate: 2/1m");
    assert_eq!((0..50_i64).filter(|step| agent.refusal("get", -step * HOUR).is_none()).count(), 2);
}

#[test]
fn a_step_forward_that_is_undone_locks_nobody_out() {
    let mut agent = Simulation::of("rate: 1/1m");
    assert_eq!([0, 9000 * HOUR].map(|at| agent.refusal("get", at)), [None, None]);
    assert_eq!([10, 70].map(|at| agent.refusal("get", at)), [Some((Code::RateLimited, 60)), None]);
}

#[test]
fn a_warm_up_takes_as_long_as_it_would_have() {
    for of in ["agent", "run"] {
        let mut agent = Simulation::of(&format!("warm_up: {{ duration: 10m, of: {of} }}"));
        assert_eq!([0, 400].map(|at| agent.refusal("get", at)), [None, None]);
        assert_eq!([400, 600].map(|at| agent.refusal("put", at - HOUR)), [Some((Code::WarmingUp, 200)), None]);
        assert_eq!(agent.refusal("put", -5 * HOUR), None, "it does not warm up again");
    }
}

#[test]
fn a_budget_s_duration_does_not_grow() {
    let mut agent = Simulation::of("budget: { duration: 10m }");
    assert_eq!([0, 500, 500 - HOUR].map(|at| agent.refusal("get", at)), [None; 3]);
    assert_eq!(agent.refusal("get", 600 - HOUR), Some((Code::BudgetExhausted, 1800)));
}
