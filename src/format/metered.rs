//! Collects a schema's errors within a budget of work.
//!
//! `jsonschema` memoizes validity but not errors, so under a recursive schema it reports a nested
//! value once for each path through the branches. It has no limit of its own, so it is given a view
//! of the JSON that has no children once the budget is spent.

use std::borrow::Cow;
use std::cell::Cell;

use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique};
use jsonschema::{JsonType, ValidationError, Validator};
use serde_json::{Map, Number, Value};

/// The budget is counted in visits to one member, element or `STRING_BYTES_PER_VISIT` bytes.
const BASE_BUDGET: usize = 1 << 20;
const BUDGET_PER_BYTE: usize = 16;
const STRING_BYTES_PER_VISIT: usize = 16;
/// An error is kept in memory, so it costs far more than a visit.
const ERROR_COST: usize = 256;

/// The instance of each error that arose after the budget was spent, and so may be spurious.
static OVER_BUDGET: Value = Value::Null;

/// The JSON representation whose nodes are [`Metered`].
pub(super) struct MeteredJson;

/// Maps the errors of `value`, whose text has `size` bytes. `None` if it is valid.
///
/// Validity is exact. Only the errors found within the budget are returned, possibly none.
pub(super) fn map_errors<T>(
    validator: &Validator<MeteredJson>,
    value: &Value,
    size: usize,
    limit: usize,
    map: impl Fn(ValidationError) -> T,
) -> Option<Vec<T>> {
    if validator.is_valid(Metered { value, budget: None }) {
        return None;
    }
    let full_budget = BASE_BUDGET + BUDGET_PER_BYTE * size;
    let budget = Cell::new(full_budget);
    let root = Metered { value, budget: Some(&budget) };
    let is_reliable = |error: &ValidationError| !std::ptr::eq(&**error.instance(), &OVER_BUDGET);
    let mut errors: Vec<_> =
        validator.iter_errors(root).take_while(is_reliable).take(limit).collect();
    if errors.is_empty() {
        // Unlike `iter_errors`, this creates the error of an `anyOf` before those of its branches.
        budget.set(full_budget);
        errors.extend(validator.validate(root).err().filter(is_reliable));
    }
    Some(errors.into_iter().map(map).collect())
}

/// A value, an object or an array, with the budget that is charged for reading it.
#[derive(Clone, Copy)]
pub(super) struct Metered<'a, T = &'a Value> {
    value: T,
    budget: Option<&'a Cell<usize>>,
}

impl<'a, T> Metered<'a, T> {
    /// Subtracts `cost` from the budget. Returns false once the budget is exhausted.
    fn charge(&self, cost: usize) -> bool {
        self.budget.is_none_or(|budget| {
            budget.update(|remaining| remaining.saturating_sub(cost));
            budget.get() > 0
        })
    }

    fn wrap<U>(&self, value: U) -> Metered<'a, U> {
        Metered { value, budget: self.budget }
    }
}

/// The error of a branch owns a copy of its value. One unit of cost is about eight bytes.
fn estimate_copy_cost(value: &Value) -> usize {
    let string_cost = |text: &str| text.len() / 8;
    size_of::<Value>() / 8
        + match value {
            Value::String(text) => string_cost(text),
            Value::Array(elements) => elements.iter().map(estimate_copy_cost).sum(),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| string_cost(key) + estimate_copy_cost(value))
                .sum(),
            _ => 0,
        }
}

impl Json for MeteredJson {
    type Node<'a> = Metered<'a>;
    type PreparedKey = String;
    type StringBuffer = ();
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(Metered) -> T) -> T {
        visit(Metered { value: &string.into(), budget: None })
    }
}

impl<'a> Node<'a, MeteredJson> for Metered<'a> {
    type Object = Metered<'a, &'a Map<String, Value>>;
    type Array = Metered<'a, &'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        let members = self.value.as_object()?;
        self.charge(1 + members.len()).then(|| self.wrap(members))
    }

    fn as_array(&self) -> Option<Self::Array> {
        let elements = self.value.as_array()?.as_slice();
        self.charge(1 + elements.len()).then(|| self.wrap(elements))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.value.as_str()?;
        self.charge(text.len() / STRING_BYTES_PER_VISIT).then_some(text.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.value.as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.value.as_bool()
    }

    fn is_null(&self) -> bool {
        self.value.is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.value)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        cmp::equal(self.value, expected)
    }

    /// Only errors call this.
    fn to_value(&self) -> Cow<'a, Value> {
        let is_affordable = self.charge(ERROR_COST) && self.charge(estimate_copy_cost(self.value));
        Cow::Borrowed(if is_affordable { self.value } else { &OVER_BUDGET })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.value)
    }
}

impl<'a> Object<'a, MeteredJson> for Metered<'a, &'a Map<String, Value>> {
    type Node = Metered<'a>;
    type MemberName = &'a str;
    type MembersIter = Box<dyn Iterator<Item = (&'a str, Metered<'a>)> + 'a>;

    fn len(&self) -> usize {
        self.value.len()
    }

    fn get(&self, key: &String) -> Option<Metered<'a>> {
        self.value.get(key).map(|value| self.wrap(value))
    }

    fn members(&self) -> Self::MembersIter {
        let object = *self;
        Box::new(self.value.iter().map(move |(key, value)| (key.as_str(), object.wrap(value))))
    }
}

impl<'a> Array<'a, MeteredJson> for Metered<'a, &'a [Value]> {
    type Node = Metered<'a>;
    type ElementsIter = Box<dyn Iterator<Item = Metered<'a>> + 'a>;

    fn len(&self) -> usize {
        self.value.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        let array = *self;
        Box::new(self.value.iter().map(move |value| array.wrap(value)))
    }

    fn is_unique(&self) -> bool {
        unique::is_unique(self.value)
    }
}
