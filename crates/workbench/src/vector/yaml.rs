//! Cases as a person would write them: a line for each step.

use toolgate_core::json::{Json, Raw};

use super::Case;
use crate::flow;

/// Text that `parse` reads back as these cases. It can be appended to a file of other cases.
pub fn to_yaml(cases: &[Case]) -> String {
    cases.iter().map(case_text).collect::<Vec<_>>().join("\n")
}

fn case_text(case: &Case) -> String {
    let mut text = String::new();
    for (key, value) in Json::read(&Raw::of(case)).0.members() {
        text += if text.is_empty() { "- " } else { "  " };
        match value {
            Json::Array(steps) if key == "steps" && !steps.is_empty() => {
                text += "steps:\n";
                text.extend(steps.iter().map(|step| format!("    - {}\n", flow::value(step))));
            }
            _ => text += &format!("{key}: {}\n", flow::value(value)),
        }
    }
    text
}
