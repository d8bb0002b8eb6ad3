use super::*;

const READS: &str = r#"permit (principal, action, resource in Schema::"public") when { context.access == "select" };"#;

fn database(binding: &str) -> Project {
    let mut query = tool("query", false, json!({"sql": {"type": "string"}}));
    query["annotations"]["destructiveHint"] = json!(true);
    Project::new([query]).server(&format!("resources: {{ sql: {binding} }}"))
}

fn postgres() -> Project {
    database("{ sql: postgres }")
}

impl Rulebook {
    #[track_caller]
    fn expect(&self, cases: &[(&str, Option<Code>)]) {
        for (query, code) in cases {
            assert_eq!(self.code("query", json!({ "sql": query })), *code, "{query}");
        }
    }
}

const FORBIDDEN: Option<Code> = Some(Code::Forbidden);
const NO_PERMIT: Option<Code> = Some(Code::NoPermit);

#[test]
fn a_whole_row_is_judged_for_each_column_that_is_held_back() {
    let tagged =
        json!([{"uid": {"type": "Column", "id": "public.t.secret"}, "parents": [{"type": "Tag", "id": "personal"}]}]);
    for policies in [
        format!(r#"{READS} forbid (principal, action, resource == Column::"public.t.secret");"#),
        format!(r#"{READS} forbid (principal, action, resource in Tag::"personal");"#),
        r#"permit (principal, action, resource) unless { resource == Column::"public.t.secret" };"#.to_owned(),
        r#"permit (principal, action, resource)
           when { resource is Table || resource in [Column::"public.t.a", Column::"public.t.b", Column::"public.u.a"] };"#
            .to_owned(),
    ] {
        let project = if policies.contains("Tag") { postgres().entities(tagged.clone(), "") } else { postgres() };
        let rulebook = project.compile(&policies);
        rulebook.expect(&[("SELECT a, b FROM t", None), ("SELECT count(*) FROM t", None)]);
        for query in ["SELECT * FROM t", "SELECT t FROM t", "SELECT a, b, secret FROM t", "SELECT 1 FROM u, t ORDER BY secret"] {
            assert!(rulebook.code("query", json!({ "sql": query })).is_some(), "{query} under {policies}");
        }
    }
}

#[test]
fn a_forbid_holds_however_it_names_a_table_or_a_schema() {
    for scope in [
        r#"== Table::"hr.salaries""#,
        r#"in Table::"hr.Salaries""#,
        r#"is Column in Table::"HR.Salaries""#,
        r#"== Column::"hr.Salaries.Amount""#,
        r#"== Schema::"hr""#,
        r#"is Table in Schema::"HR""#,
    ] {
        postgres().compile(&format!("{PERMIT_ALL} forbid (principal, action, resource {scope});")).expect(&[
            ("SELECT amount FROM HR.Salaries", FORBIDDEN),
            (r#"SELECT * FROM "hr"."Salaries""#, FORBIDDEN),
            ("SELECT amount FROM salaries", None),
        ]);
    }
    let accents = format!(r#"{PERMIT_ALL} forbid (principal, action, resource == Column::"shop.t.email");"#);
    database("{ sql: mysql, schema: shop }").compile(&accents).expect(&[("SELECT `ÉMAIL` FROM T", FORBIDDEN)]);
    let elsewhere = format!(r#"{PERMIT_ALL} forbid (principal, action, resource == Function::"pay");"#);
    postgres().compile(&elsewhere).expect(&[("SELECT bank.pay(1)", FORBIDDEN), ("SELECT bank.list()", None)]);
}

#[test]
fn statistics_stand_for_every_table() {
    let forbid = r#"forbid (principal, action, resource == Column::"hr.pay.amount");"#;
    let query = "SELECT most_common_vals FROM pg_stats";
    postgres()
        .compile(&format!("{PERMIT_ALL}{forbid}"))
        .expect(&[(query, FORBIDDEN), ("SELECT * FROM pg_class", None)]);
    let catalogue = r#"permit (principal, action, resource in Schema::"pg_catalog");"#;
    postgres().compile(catalogue).expect(&[(query, NO_PERMIT)]);
    postgres().compile(READS).expect(&[(query, NO_PERMIT)]);
}

#[test]
fn access_differs_between_resources_and_the_effect_follows_the_statements() {
    let inserts = r#"permit (principal, action, resource in Table::"public.log") when { context.access == "insert" };"#;
    postgres().compile(&format!("{READS}{inserts}")).expect(&[
        ("INSERT INTO log (a) SELECT a FROM t", None),
        ("INSERT INTO t (a) SELECT a FROM log", NO_PERMIT),
        ("SELECT a INTO copy FROM t", NO_PERMIT),
        ("SELECT pg_sleep(1)", NO_PERMIT),
        ("SELECT 1", None),
    ]);
    let read_only = postgres().config("").compile(PERMIT_ALL);
    assert_eq!(read_only.listed(), ["query"]);
    read_only.expect(&[("SELECT a FROM t", None), ("WITH d AS (DELETE FROM t) SELECT 1", Some(Code::WritesOff))]);
    let unreadable = read_only.verdict("query", json!({"sql": "SELECT 1;\n  SET role = admin"}));
    let [cause] = unreadable.causes.as_slice() else { panic!("{unreadable:?}") };
    assert!(cause.refusal.message.contains("line 2, column 3"), "{cause:?}");
    assert_eq!(read_only.shaped("query", json!({"sql": "DO 1"})).effect, crate::call::Effect::Irreversible);
}

#[test]
fn a_name_or_an_access_that_no_query_has_fails_to_load() {
    let fault = |project: Project, rest: &str| {
        project.try_compile(&format!("forbid (principal, action, {rest};")).err().unwrap()
    };
    for (binding, rest, help) in [
        ("{ sql: sqlite }", r#"resource in Table::"main.Salaries")"#, r#"Table::"main.salaries""#),
        ("{ sql: mysql, schema: s }", r#"resource == Column::"s.T.Email")"#, r#"Column::"s.T.email""#),
        ("{ sql: postgres }", r#"resource in Table::"salaries")"#, "SCHEMA.TABLE"),
        ("{ sql: postgres }", r#"resource in Table::"hr.*")"#, "no pattern"),
        ("{ sql: postgres }", r#"resource) when { ["select", "drop"].contains(context.access) }"#, r#"never "drop""#),
    ] {
        let fault = fault(database(binding), rest);
        assert!(fault.contains(help), "{fault}");
    }
    let flat = postgres().entities(json!([]), "entity Column { personal: Bool };");
    assert!(fault(flat, "resource)").contains("entity Column in [Table]"));
}

#[test]
fn a_project_keeps_its_own_types_of_the_same_names() {
    let own =
        Project::new([tool("open", true, json!({"table": {"type": "string"}}))]).server("resources: { table: Table }");
    let listed = json!([{"uid": {"type": "Table", "id": "Sales Q1"}, "attrs": {"open": true}}]);
    let rulebook = own
        .entities(listed, "entity Table { open: Bool }; entity Column, Schema, Function;")
        .compile(r#"permit (principal, action, resource == Table::"Sales Q1") when { resource.open };"#);
    assert_eq!(["Sales Q1", "other"].map(|table| rulebook.code("open", json!({ "table": table }))), [None, NO_PERMIT]);
}

#[test]
fn a_mask_on_a_query_is_an_error() {
    let fault = postgres().try_compile(r#"@mask("email") permit (principal, action, resource);"#).err().unwrap();
    assert!(fault.contains("forbid the column"), "{fault}");
}

#[test]
fn a_secret_that_counts_as_a_column_stays_out_of_the_record() {
    let secret = format!("ghp_{}", "R8xQ2mVt7LbK4nZc9WdY3sHf6JpA1eUg5TiO");
    let rulebook = database("{ sql: mysql, schema: s }").compile(PERMIT_ALL);
    let shaped = rulebook.shaped("query", json!({ "sql": format!(r#"SELECT a FROM t WHERE b = "{secret}""#) }));
    let recorded: Vec<_> = shaped.resources.iter().map(|resource| shaped.recordable(resource)).collect();
    assert_eq!(recorded.len(), 4);
    assert!(!recorded.concat().to_lowercase().contains(&secret.to_lowercase()), "{recorded:?}");
}
