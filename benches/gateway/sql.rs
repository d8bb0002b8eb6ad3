//! What a SQL binding adds to shaping and deciding a call, and how that grows with the query. In this process.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use toolgate_core::call::{Call, Decision};
use toolgate_core::catalog::{Pins, ServerPins};
use toolgate_core::config::Config;
use toolgate_core::json::Raw;
use toolgate_core::paths::Links;
use toolgate_core::policy::{Facts, Rulebook, Run, SourceFile, Sources};
use toolgate_core::sql::{MAX_QUERY_BYTES, SqlDialect, analyse_query};

use crate::quantile;

const ROUNDS: usize = 9;
/// How much text each round judges.
const ROUND_BYTES: usize = 1 << 20;

const POLICIES: &str = r#"
    permit (principal, action == Action::"db/query", resource in Schema::"public") when { context.access == "select" };
    forbid (principal, action, resource in Table::"public.salaries");
    forbid (principal, action, resource == Column::"public.customers.email");
"#;

/// About 1 kB, with 4 tables and 30 columns.
const REPORT: &str = "
WITH recent AS (
    SELECT o.id, o.customer_id, o.placed_at, o.status, o.currency, o.channel
    FROM orders o
    WHERE o.placed_at >= date '2027-01-01' AND o.status IN ('paid', 'shipped', 'delivered')
)
SELECT c.id, c.name, c.city, c.country, c.segment, p.category, p.brand,
       count(DISTINCT r.id) AS order_count,
       sum(i.quantity * i.unit_price * (1 - i.discount)) AS revenue,
       avg(i.tax_rate) AS average_tax,
       max(r.placed_at) AS last_order,
       CASE WHEN sum(i.quantity * p.weight) > 100 THEN 'freight' ELSE 'parcel' END AS shipping
FROM customers c
JOIN recent r ON r.customer_id = c.id
JOIN order_items i ON i.order_id = r.id
LEFT JOIN products p ON p.id = i.product_id
WHERE c.is_active AND c.created_at < now() - interval '30 days'
  AND lower(p.title) NOT LIKE '%sample%' AND p.discontinued_at IS NULL AND i.returned_at IS NULL
GROUP BY c.id, c.name, c.city, c.country, c.segment, p.category, p.brand
ORDER BY revenue DESC, c.name
LIMIT 50";

pub fn run() -> Result<()> {
    let bound = rulebook("{ sql: { sql: postgres } }", POLICIES)?;
    let unbound = rulebook("{}", "permit (principal, action, resource);")?;
    // A statement may have only so many joins.
    let united = |times: usize| {
        vec![vec![format!("({REPORT})"); times.min(32)].join(" UNION ALL "); times.div_ceil(32)].join("; ")
    };
    let most = MAX_QUERY_BYTES / (REPORT.len() + 13) / 32 * 32;
    println!(
        "     bytes  unbound µs    bound µs  of it parse µs  added µs per kB   (target: under 200 for 1 kB, and level)"
    );
    for query in [REPORT.to_owned(), united(4), united(32), united(most)] {
        let mut rounds = [Vec::new(), Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            let [without, with, parsing] = &mut rounds;
            without.push(micros_to_judge(&unbound, &query)?);
            with.push(micros_to_judge(&bound, &query)?);
            parsing.push(micros(&query, || {
                Ok(analyse_query(black_box(&query), SqlDialect::Postgres, "public").map(drop)?)
            })?);
        }
        let [without, with, parsing] = rounds.map(|micros| quantile(micros, 0.5));
        let added = (with - without) * 1000.0 / query.len() as f64;
        println!("  {:>8}{without:>12.1}{with:>12.1}{parsing:>16.1}{added:>17.1}", query.len());
    }
    Ok(())
}

fn rulebook(resources: &str, policies: &str) -> Result<Rulebook> {
    let config = format!("state: /var/lib/toolgate\nservers: {{ db: {{ command: unused, resources: {resources} }} }}");
    let schema = json!({"type": "object", "properties": {"sql": {"type": "string"}}});
    let tool = Raw::of(&json!({"name": "query", "annotations": {"readOnlyHint": true}, "inputSchema": schema}));
    let sources = Sources {
        policies: vec![SourceFile { path: "db.cedar".into(), name: "db.cedar".into(), text: policies.to_owned() }],
        pins: Pins { servers: [("db".to_owned(), ServerPins::of(&[tool]))].into() },
        ..Sources::default()
    };
    Ok(Rulebook::compile(Arc::new(Config::parse(&config, Path::new("/project/toolgate.yaml"))?), &sources)?)
}

fn micros_to_judge(rulebook: &Rulebook, query: &str) -> Result<f64> {
    let (caller, arguments) = (Arc::new(rulebook.config().caller("bench")), Raw::of(&json!({ "sql": query })));
    let call = Call::tool(caller, "db".into(), "query".into(), Some(arguments));
    let (run, now) = (Run::default(), jiff::Timestamp::now());
    micros(query, || {
        let shaped = rulebook.shape(black_box(&call), None, Links::AsText);
        let verdict = rulebook.decide(&shaped, Facts { run: &run, now, approved: false });
        ensure!(verdict.decision == Decision::Allow, "a query was not allowed: {:?}", verdict.causes);
        Ok(())
    })
}

fn micros(query: &str, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let (times, started) = (ROUND_BYTES / query.len(), Instant::now());
    (0..times).try_for_each(|_| work())?;
    Ok(started.elapsed().as_secs_f64() * 1e6 / times as f64)
}
