use toolgate_core::call::Decision;
use toolgate_core::json::{Json, Raw};
use toolgate_workbench::vector::{Case, Step, parse, to_yaml};

use super::*;

fn test(vectors: &str) -> Output {
    project(CONFIG, REFUNDS, vectors).run(&["test"])
}

#[test]
fn a_failure_says_what_was_wanted_what_came_and_why() {
    let project =
        project(CONFIG, REFUNDS, &case(&[&refund("51", "deny"), &refund("5", "hold")]).replace("a case", r#""<&\e""#));
    let failure = "step 2, shop/refund: wanted hold, got allow by `refunds`";
    project.run(&["test"]).says(1, &["FAIL <&\\u{1b} (test-vectors/a.yaml:5)", failure, "0 passed, 1 failed"]);
    project.run(&["test", "--format", "junit"]).says(1, &[r#"name="&lt;&amp;\u{1b}""#, r#"failures="1""#, failure]);
    assert_eq!(
        project.run(&["test", "--format", "json"]).report()["cases"][0]["failure"]["policies"],
        json!(["refunds"])
    );
}

#[test]
fn every_part_of_an_expectation_counts() {
    for wrong in [
        refund("51", "deny, code: forbidden"),
        refund("5", "allow, policies: []"),
        refund("51", "deny, message: other"),
    ] {
        test(&case(&[&wrong])).says(1, &["wanted"]);
    }
}

#[test]
fn an_unknown_name_is_an_error_at_its_line() {
    let sound = case(&[&refund("51", "deny, policies: []")]);
    test(&sound).says(0, &["1 passed"]);
    let typos = [
        ("support", "suport", "a.yaml:2:", "did you mean `support`?"),
        ("shop/refund", "shop/refnd", "a.yaml:4:", "did you mean `shop/refund`?"),
        ("shop/refund", "refund", "a.yaml:4:", "did you mean `shop/refund`?"),
        ("amount", "ammount", "a.yaml:4:", "did you mean `amount`?"),
        ("[]", "[refund]", "a.yaml:4:", "did you mean `refunds`?"),
        ("policies", "polices", "a.yaml:4:", "polices"),
        ("agent: ", "agent:\u{a0}", "a.yaml:2:", "no-break space"),
        ("deny", "denied", "a.yaml:4:", "denied"),
        ("  agent: support\n", "", "a.yaml:1:", "name the `agent`"),
    ];
    for (right, wrong, line, help) in typos {
        test(&sound.replace(right, wrong)).says(2, &[line, help]);
    }
    test(&case(&["call: shop/other, expect: deny, code: unknown_tool"])).says(0, &[]);
    test(&case(&[&refund("many", "deny")])).says(0, &["note", "invalid_arguments"]);
}

#[test]
fn a_suite_that_runs_nothing_fails() {
    ["", "[]", "# later\n"].iter().for_each(|empty| test(empty).says(1, &["no test vectors"]));
    test("- { name: a, agent: support, steps: [] }").says(2, &["no steps"]);
}

#[test]
fn filters_choose_cases_and_coverage_names_idle_policies() {
    let project = project(CONFIG, REFUNDS, &case(&[&refund("5", "deny")]));
    let steps =
        json!([{"call": "shop:prompts/get", "arguments": {"name": "p"}, "expect": "deny", "code": "no_permit"}]);
    let text = json!([{"name": "prompts @", "agent": "intern", "steps": steps}]).to_string();
    project.write("test-vectors/more/b.json", &text.replace('@', r"\ud83d\ude00"));
    project.run(&["test"]).says(1, &["1 passed, 1 failed"]);
    project.run(&["test", "--filter", "😀"]).says(0, &["never decided a case: `refunds` (policies/main.cedar:1)"]);
    project.run(&["test", "test-vectors/more", "--require-coverage"]).says(1, &["1 passed, 0 failed"]);
    project.run(&["test", "--filter", "absent"]).says(1, &["no test vector matches"]);
}

#[test]
fn no_number_is_rounded_to_fit_a_limit() {
    let steps = ["50.00000000000000000001", "+50.00000000000000000001"]
        .map(|amount| refund(amount, "deny, code: invalid_arguments"));
    test(&format!("# é\n{}", case(&[&steps[0], &steps[1], &refund("5e1", "allow")]))).says(0, &[]);
}

#[test]
fn printed_cases_read_back_the_same() {
    let arguments = r#"{"n":[0,-0.10,1e3,9007199254740993.5,1234567890123456789012345678901234567890123],"<<":{},"":null,"1":true,
        "s":["no","1.5","null","a: b"," x","a #b","\"\\\n\t\u001b\u0085\u2028\ufeff\uffff\udb40\udc41é","${X}","","~"]}"#;
    let arguments = Json::parse(&Raw::parse(arguments.into(), 8).unwrap()).unwrap();
    let cases = [Case::new("true", "007", vec![Step::new("s/t", arguments, Decision::Hold)])];
    assert_eq!(parse(&to_yaml(&cases), "a.yaml".as_ref()).unwrap(), cases);
}

#[test]
fn marks_and_carriage_returns_change_nothing() {
    let project = project(CONFIG, REFUNDS, &case(&[&refund("50.0", "allow"), &refund("50.5", "allow")]));
    project.write("policies/entities.json", "[\n]\n");
    let clean = project.run(&["test"]);
    for file in [
        "toolgate.yaml",
        "policies/main.cedar",
        "policies/entities.json",
        "schemas/tools.lock.json",
        "test-vectors/a.yaml",
    ] {
        let text = std::fs::read_to_string(project.path(file)).unwrap();
        project.write(file, &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    project.run(&["test"]).says(1, &[&clean.stdout, "step 2"]);
}

#[test]
fn steps_spend_the_budget_of_the_run_that_they_start_from() {
    let config = CONFIG.replace("groups: [staff]", "groups: [staff], budget: { calls: 5 }");
    let steps =
        [refund("5", "allow, times: 2"), refund("5", "deny, code: budget_exhausted"), refund("5", "allow, after: 1h")];
    let vectors = case(&[&steps[0], &steps[1], &steps[2]]) + "  run: { calls: 3 }\n";
    project(&config, REFUNDS, &vectors).run(&["test"]).says(0, &["1 passed"]);
}

#[test]
fn every_party_in_a_case_is_judged() {
    let vectors = [
        ("deny", "chain: [intern]"),
        ("allow", "chain: [{ id: intern, groups: [staff] }]"),
        ("deny", "user: bob"),
        ("allow", "user: bob\n  groups: [staff]"),
    ];
    test(&vectors.map(|(expect, who)| format!("{}  {who}\n", case(&[&refund("5", expect)]))).concat())
        .says(0, &["4 passed"]);
}

#[test]
fn many_steps_may_share_one_anchor() {
    let first = "call: shop/refund, arguments: &small { id: A1, amount: 1.50 }, expect: allow";
    let again = "call: shop/refund, arguments: *small, expect: allow";
    test(&case(&[vec![first], vec![again; 500]].concat())).says(0, &["1 passed"]);
}
