//! Whether a JSON Schema accepts no more than an older one, as far as its text shows.

use serde_json::Value;
use toolgate_core::schema_check::BACKTRACKING_KEYWORD;

const ANNOTATIONS: [&str; 9] =
    ["description", "title", "default", "examples", "format", "$comment", "deprecated", "readOnly", "writeOnly"];
const FLOORS: [&str; 5] = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const CEILINGS: [&str; 5] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];

/// Adds to `wider` each place at which `new` may accept something that `old` did not.
pub(crate) fn compare(new: &Value, old: &Value, place: &mut Vec<String>, wider: &mut Vec<Vec<String>>) {
    let (Some(ours), Some(theirs)) = (new.as_object(), old.as_object()) else {
        return wider.extend((new != old).then(|| place.clone()));
    };
    let items = |value: Option<&'_ Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let below = |place: &[String], name: &str| [place, &[name.to_owned()]].concat();
    for keyword in ours.keys().chain(theirs.keys().filter(|keyword| !ours.contains_key(*keyword))) {
        let (now, was) = (ours.get(keyword), theirs.get(keyword));
        let number = |value: Option<&Value>, absent| value.map_or(Some(absent), Value::as_f64);
        let numbers = |absent| number(now, absent).zip(number(was, absent));
        let is_narrower = match keyword.as_str() {
            _ if now == was => true,
            name if ANNOTATIONS.contains(&name) => true,
            name if FLOORS.contains(&name) => numbers(f64::MIN).is_some_and(|(now, was)| now > was),
            name if CEILINGS.contains(&name) => numbers(f64::MAX).is_some_and(|(now, was)| now < was),
            "pattern" | BACKTRACKING_KEYWORD | "const" => was.is_none(),
            "enum" => was.is_none() || (now.is_some() && items(now).iter().all(|choice| items(was).contains(choice))),
            "required" => {
                let dropped = items(was).into_iter().filter(|name| !items(now).contains(name));
                wider.extend(dropped.map(|name| below(place, name.as_str().unwrap_or_default())));
                true
            }
            "items" => now.zip(was).map(|(now, was)| compare(now, was, place, wider)).is_some(),
            "properties" => match now.and_then(Value::as_object).zip(was.and_then(Value::as_object)) {
                Some((now, was)) => {
                    for (name, schema) in now {
                        place.push(name.clone());
                        compare(schema, was.get(name).unwrap_or(&Value::Null), place, wider);
                        place.pop();
                    }
                    // An argument that is no longer declared is refused only by a schema that takes no others.
                    let takes_no_others = ours.get("additionalProperties") == Some(&Value::Bool(false))
                        && !ours.contains_key("patternProperties");
                    takes_no_others || was.keys().all(|name| now.contains_key(name))
                }
                None => false,
            },
            _ => false,
        };
        wider.extend((!is_narrower).then(|| place.clone()));
    }
}
