//! `timezone` and `context.local`.

use super::*;

fn in_zone(zone: &str, condition: &str, vectors: &str) -> Project {
    let policy =
        format!(r#"@id("timed") permit (principal, action == Action::"shop/order", resource) when {{ {condition} }};"#);
    project(&format!("{CONFIG}\n{zone}"), &policy, vectors)
}

#[test]
fn the_local_time_follows_the_zone_across_its_changes() {
    let cases = [
        ("", "2027-01-03T23:59:59.999Z", "sun 2027-01-03 23 59"),
        ("timezone: Europe/Berlin", "2027-01-03T23:00:00Z", "mon 2027-01-04 0 0"),
        ("timezone: Europe/Berlin", "2027-03-28T00:59:59Z", "sun 2027-03-28 1 59"),
        ("timezone: Europe/Berlin", "2027-03-28T01:00:00Z", "sun 2027-03-28 3 0"),
        ("timezone: Europe/Berlin", "2027-10-31T00:30:00Z", "sun 2027-10-31 2 30"),
        ("timezone: Europe/Berlin", "2027-10-31T01:30:00Z", "sun 2027-10-31 2 30"),
        ("timezone: Europe/Berlin", "2095-07-01T07:00:00Z", "fri 2095-07-01 9 0"),
        ("timezone: America/Los_Angeles", "2028-03-01T07:59:00Z", "tue 2028-02-29 23 59"),
        ("timezone: Asia/Kathmandu", "2027-12-31T18:15:00Z", "sat 2028-01-01 0 0"),
    ];
    for (zone, now, local) in cases {
        let [weekday, date, hour, minute] = local.split(' ').collect::<Vec<_>>()[..] else { unreachable!() };
        let record = format!(r#"{{ weekday: "{weekday}", date: "{date}", hour: {hour}, minute: {minute} }}"#);
        let step = |rest| format!("{{ call: shop/order, arguments: {{ id: A1 }}, {rest} }}");
        let steps = [step("expect: allow"), step("after: 1m, expect: deny")].join(", ");
        let vector = format!("- {{ name: a, agent: support, now: {now}, steps: [{steps}] }}");
        in_zone(zone, &format!("context.local == {record}"), &vector).run(&["test"]).says(0, &["1 passed"]);
    }
}

#[test]
fn an_unknown_zone_is_an_error_with_its_line() {
    in_zone("timezone: Europe/Berlim", "true", "").run(&["check"]).says(1, &["toolgate.yaml:9:", "`Europe/Berlin`?"]);
}

#[test]
fn a_value_that_the_local_time_never_has_stops_the_rules_from_loading() {
    let cases = [
        (r#"context.local.weekday == "Monday""#, r#"did you mean `"mon"`?"#),
        (r#"!["sat", "son"].contains(context.local.weekday)"#, r#"is never "son""#),
        (r#"["tues"].containsAny([context.local.weekday])"#, r#"did you mean `"tue"`?"#),
        (r#"context.local.weekday like "S*""#, "never matches"),
        (r#""2099-1-4" != context.local["date"]"#, "written as \"2027-01-04\""),
        (r#"context.local.date == "2099-02-29""#, r#"is never "2099-02-29""#),
        (r#"context.local.date == "20990104""#, "is never"),
        (r#"context.local.date like "*-13-*""#, "never matches"),
        (r#"context.local.date like "12-25""#, "never matches"),
        ("context.local.hour == 24", "from 0 to 23"),
        ("context.local.hour < 1700", "from 0 to 23"),
        ("context.local.minute >= 90", "from 0 to 59"),
    ];
    for (condition, part) in cases {
        in_zone("", condition, "").run(&["explain", "--agent", "support"]).says(2, &["main.cedar:1:", part]);
    }
    let sound = r#"context.local.hour < 24 && context.local.hour * 60 + context.local.minute >= 510
        && (context.local.date like "*-02-29" || context.local.date like "2099-*" || context.local.weekday like "s*")"#;
    in_zone("", sound, "").run(&["check", "--strict"]).says(0, &["no findings"]);
}

#[test]
fn dates_in_the_entities_are_checked_too() {
    let project = in_zone("", r#"Calendar::"a".days.contains(context.local.date)"#, "");
    project.write("schemas/own.cedarschema", "entity Calendar { days: Set<String> };");
    for (day, status, part) in
        [("24.12.2099", 1, "is never"), ("2020-12-24", 0, "passed"), ("2099-12-24", 0, "no findings")]
    {
        let calendar = json!([{"uid": {"type": "Calendar", "id": "a"}, "attrs": {"days": ["2020-01-01", day]}}]);
        project.write("policies/entities.json", &calendar.to_string());
        project.run(&["check"]).says(status, &[part]);
    }
}

#[test]
fn check_reports_a_rule_whose_dates_have_all_passed() {
    let expired = [
        r#"context.local.date == "2020-01-06""#,
        r#"["2020-01-06", "2020-01-07"].contains(context.local.date) && context.local.hour > 8"#,
        r#"context.local.date like "2020-*" || context.local.date == "2021-01-01""#,
        r#"context.now >= datetime("2020-01-01") && context.now < datetime("2020-02-01T10:00:00+0100")"#,
        r#"true } unless { context.now > datetime("2020-01-01")"#,
        r#"[datetime("2020-01-06"), datetime("2020-01-07")].contains(context.now.toDate())"#,
    ];
    for condition in expired {
        in_zone("", condition, "").run(&["check", "--strict"]).says(1, &["dates of policy `timed` have all passed"]);
    }
    let today = jiff::Timestamp::now().in_tz("UTC").unwrap().date();
    let lasting = [
        r#"["2020-01-06", "2999-01-07"].contains(context.local.date)"#,
        r#"context.local.date == "2020-01-06" || context.approved"#,
        r#"context.local.date != "2020-01-06""#,
        r#"context.local.date like "*-12-24""#,
        r#"context.now > datetime("2020-01-01") && context.now < datetime("2999-01-01")"#,
        &format!(r#"context.local.date == "{}""#, today.tomorrow().unwrap()),
    ];
    for condition in lasting {
        // There it is often tomorrow already, and a permit lasts through its last day.
        in_zone("timezone: Pacific/Kiritimati", condition, "").run(&["check", "--strict"]).says(0, &["no findings"]);
    }
    let freeze = r#"forbid (principal, action, resource) when { context.local.date == "2020-12-24" };"#;
    project(CONFIG, freeze, "").run(&["check"]).says(0, &["forbids nothing any more"]);
}

#[test]
fn a_case_that_depends_on_the_local_time_and_sets_none_gets_a_note() {
    let vector = case(&["call: shop/order, arguments: { id: A1 }, expect: allow"]);
    in_zone("", "context.local.hour >= 0", &vector).run(&["test"]).says(0, &["`timed` reads the time"]);
}
