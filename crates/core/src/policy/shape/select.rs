//! Finding the values that a binding's selector names.

use std::collections::{HashMap, HashSet};

use serde_json_path::PathElement;

use crate::config::Selector;
use crate::json::Json;
use crate::paths::path::MAX_ID_BYTES;
use crate::text::fold_case;

/// An object is searched once for each value that is found in it.
const MAX_MEMBERS: usize = 10_000;

/// The keys and indexes that lead to a value in the arguments.
pub(crate) type ValuePath = Vec<ValueStep>;
/// The texts that a selector names, each with its place.
type Values = Vec<(ValuePath, String)>;

/// One key or index on the way to a value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum ValueStep {
    Key(String),
    Item(usize),
}

fn places(selector: &Selector, arguments: &Json, most: usize) -> Result<Vec<ValuePath>, String> {
    Ok(match selector.json_path() {
        None => vec![vec![ValueStep::Key(selector.as_str().to_owned())]],
        Some(path) => {
            let step = |element: &PathElement<'_>| match element {
                PathElement::Name(key) if key.len() > MAX_ID_BYTES => {
                    Err(format!("a key on the way to it may have at most {MAX_ID_BYTES} bytes"))
                }
                PathElement::Name(key) => Ok(ValueStep::Key((*key).to_owned())),
                PathElement::Index(position) => Ok(ValueStep::Item(*position)),
            };
            let value = arguments.to_value();
            let nodes = path.query_located(&value);
            if nodes.len() > most {
                return Err(too_many(most));
            }
            nodes.locations().map(|location| location.iter().map(step).collect()).collect::<Result<_, String>>()?
        }
    })
}

/// Each value that is named, as it is.
pub(crate) fn nodes<'a>(selector: &Selector, json: &'a Json, most: usize) -> Result<Vec<&'a Json>, String> {
    let (places, mut ambiguous_keys) = (places(selector, json, most)?, AmbiguousKeys::new());
    places.iter().filter_map(|place| follow(json, place, places.len() > 1, &mut ambiguous_keys).transpose()).collect()
}

/// Each text or number that is named. A list gives its items, and null gives nothing.
/// With `only_texts`, a value that is no text is passed over.
pub(crate) fn values(selector: &Selector, arguments: &Json, most: usize, only_texts: bool) -> Result<Values, String> {
    let places = places(selector, arguments, most)?;
    let (mut found, mut ambiguous_keys, is_one_of_many) = (Vec::new(), AmbiguousKeys::new(), places.len() > 1);
    for mut place in places {
        if let Some(value) = follow(arguments, &place, is_one_of_many, &mut ambiguous_keys)? {
            collect(value, &mut place, &mut found, most, only_texts)?;
        }
    }
    Ok(found)
}

/// The same without their places.
pub(crate) fn selected(selector: &Selector, json: &Json, most: usize) -> Result<Vec<String>, String> {
    Ok(values(selector, json, most, false)?.into_iter().map(|(_, value)| value).collect())
}

pub(crate) fn too_many(most: usize) -> String {
    format!("it may have at most {most} values")
}

/// The keys that an object has in more than one case, folded, for each object that was visited.
type AmbiguousKeys = HashMap<*const Json, HashSet<String>>;

/// Inside an open object no schema says which spelling of a key a server reads, so there may be only one.
fn follow<'a>(
    mut json: &'a Json,
    place: &[ValueStep],
    is_one_of_many: bool,
    ambiguous_keys: &mut AmbiguousKeys,
) -> Result<Option<&'a Json>, String> {
    for (depth, step) in place.iter().enumerate() {
        if is_one_of_many && json.members().len() > MAX_MEMBERS {
            return Err(format!("an object on the way to it may have at most {MAX_MEMBERS} keys"));
        }
        if let ValueStep::Key(key) = step
            && depth > 0
        {
            let ambiguous = ambiguous_keys.entry(std::ptr::from_ref(json)).or_insert_with(|| ambiguous_keys_in(json));
            if ambiguous.contains(&fold_case(key)) {
                return Err("it is given again under a key that differs only in case".to_owned());
            }
        }
        let Some(next) = at(json, std::slice::from_ref(step)) else { return Ok(None) };
        json = next;
    }
    Ok(Some(json))
}

fn ambiguous_keys_in(object: &Json) -> HashSet<String> {
    let mut seen = HashSet::new();
    object.members().iter().filter_map(|(key, _)| seen.replace(fold_case(key))).collect()
}

pub(crate) fn at<'a>(json: &'a Json, place: &[ValueStep]) -> Option<&'a Json> {
    place.iter().try_fold(json, |json, step| match step {
        ValueStep::Item(position) => json.items().get(*position),
        ValueStep::Key(key) => json.get(key),
    })
}

fn collect(json: &Json, path: &mut ValuePath, found: &mut Values, most: usize, only_texts: bool) -> Result<(), String> {
    match json {
        Json::Null => {}
        Json::Bool(_) | Json::Number(_) | Json::Object(_) if only_texts => {}
        _ if found.len() == most => return Err(too_many(most)),
        Json::String(text) => found.push((path.clone(), text.clone())),
        Json::Number(number) => found.push((path.clone(), number.canonical())),
        Json::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                path.push(ValueStep::Item(position));
                collect(item, path, found, most, only_texts)?;
                path.pop();
            }
        }
        Json::Bool(_) | Json::Object(_) => return Err("it must be text, a number or a list of them".to_owned()),
    }
    Ok(())
}

pub(crate) fn replace(arguments: &mut Json, place: &[ValueStep], text: String) {
    let target = place.iter().try_fold(arguments, |json, step| match (json, step) {
        (Json::Array(items), ValueStep::Item(position)) => items.get_mut(*position),
        (json, ValueStep::Key(key)) => json.get_mut(key),
        _ => None,
    });
    if let Some(target) = target {
        *target = Json::String(text);
    }
}
