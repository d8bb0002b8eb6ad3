use super::*;

fn listed(list: &str, schema: &Value) -> Value {
    let tool: Value = masks(list).loosen_output_schema(&Raw::of(&json!({ "outputSchema": schema }))).decode().unwrap();
    tool["outputSchema"].clone()
}

#[test]
fn a_masked_result_fits_the_listed_schema_and_the_rest_is_still_checked() {
    let person = json!({
        "type": "object", "required": ["mail", "salary"], "additionalProperties": false,
        "properties": {
            "mail": { "type": "string", "pattern": "@", "minLength": 12 },
            "desk": { "enum": ["help@example.com", "none"] },
            "state": { "enum": ["on", "off"] },
            "grade": { "type": "string", "enum": ["a", "b"] },
            "card": { "type": "integer", "minimum": 1 },
            "salary": { "oneOf": [{ "$ref": "#/$defs/Money" }, { "type": "null" }] },
            "copies": { "type": "array", "uniqueItems": true, "items": { "$ref": "#/$defs/Person/properties/mail" } },
            "boss": { "$ref": "#/$defs/Person" },
            "active": { "type": "boolean" },
        },
    });
    let money = json!({ "type": "object", "required": ["cents"] });
    let schema = json!({
        "type": "object", "$defs": { "Person": person, "Money": money },
        "properties": { "result": { "type": "array", "items": { "$ref": "#/$defs/Person" } } },
    });
    let result = json!({ "result": [{
        "mail": "ann@example.com", "desk": "help@example.com", "grade": "a", "card": 4111111111111111u64,
        "salary": { "cents": 1 }, "copies": ["bob@example.com", "cy@example.com"],
        "boss": { "mail": "dee@example.com", "salary": null },
    }] });
    let list = "email, card_number, $..salary, $[*].grade";
    let (loose, hidden) = (listed(list, &schema), data(list, result.clone()));
    assert!(jsonschema::is_valid(&schema, &result) && !jsonschema::is_valid(&schema, &hidden));
    assert!(jsonschema::is_valid(&loose, &result) && jsonschema::is_valid(&loose, &hidden), "{loose}");
    for (key, wrong) in [("state", json!(MASKED)), ("active", json!(MASKED)), ("mail", json!(1)), ("more", json!(1))] {
        let mut changed = hidden.clone();
        changed["result"][0][key] = wrong;
        assert!(!jsonschema::is_valid(&loose, &changed), "{key}");
    }
}

#[test]
fn a_schema_that_cannot_be_loosened_is_left_out() {
    for property in
        [json!({ "$ref": "other.json" }), json!({ "$dynamicRef": "#a" }), json!({ "oneOf": [], "anyOf": [] })]
    {
        assert_eq!(listed("email", &json!({ "type": "object", "properties": { "a": property } })), Value::Null);
    }
}
