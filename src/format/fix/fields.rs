//! Finds the keys and values of a JSON message that have an unambiguous standard spelling.

use super::edit::Edit;
use super::time::respell_time;
use crate::format::json_keys::{BODY, ID, SENDER, TYPE, count_aliases, find_core, is_team_message};
use crate::format::problem::{Code, offset_in};
use crate::format::rules::Rule;
use crate::format::spec::{Format, content_fields};
use crate::message::json::{Member, Members};
use crate::message::{Json, Kind, Priority, Status};

/// Lists the possible repairs of the message `text`, each with the kind of problem that it removes.
pub(super) fn list_repairs(text: &str, format: Format) -> Vec<(Code, Edit)> {
    let Some((spec, members)) = format.spec().zip(Members::parse(text)) else { return Vec::new() };
    let core = find_core(spec, &members);
    let kind = core[TYPE].and_then(|member| member.value.as_str()?.parse::<Kind>().ok());
    // Log records have a `message` and a `type` too, and migrations a `from` and a `to`.
    let has_content = kind.is_some() && members.find(spec.core[BODY].name).is_some();
    let has_header = count_aliases(SENDER, &members) > 0 && core[TYPE].or(core[ID]).is_some();
    if !(has_header || has_content) || is_team_message(&members) {
        return Vec::new();
    }
    let mut repairs = Vec::new();
    let mut add = |code, old: Json, new: String| {
        let start = offset_in(text, old.text());
        if new != old.text() {
            repairs.push((code, Edit { range: start..start + old.text().len(), text: new }));
        }
    };
    for (index, (field, member)) in spec.core.iter().zip(core).enumerate() {
        if let Some(member) = member.filter(|member| member.key != field.name)
            && count_aliases(index, &members) == 1
        {
            add(Code::MisnamedField, member.quoted_key, format!("\"{}\"", field.name));
        }
    }
    if let (Format::Envelope, Some(kind), Some(member)) = (format, kind, core[TYPE]) {
        add(Code::UnknownType, member.value, format!("\"{kind}\""));
    }
    // The body of a mailbox message is free-form. Only that of a task status is checked.
    let kind = kind.filter(|kind| format == Format::Envelope || *kind == Kind::TaskStatus);
    let content = core[BODY].and_then(|body| body.value.members());
    let content_members = kind.zip(content.as_ref()).into_iter().flat_map(|(kind, content)| {
        content_fields(kind).iter().map(|field| (field, content.find(field.name)))
    });
    let non_core = spec.non_core_fields().map(|field| (field, members.find(field.name)));
    for (field, member) in spec.core.iter().zip(core).chain(non_core).chain(content_members) {
        if let Some(Member { value, .. }) = member
            && let Some((code, new)) = respell_value(field.rule, *value)
        {
            add(code, *value, new);
        }
    }
    repairs
}

/// Returns the JSON text of the standard spelling of `value`.
fn respell_value(rule: Rule, value: Json) -> Option<(Code, String)> {
    if let Rule::Time | Rule::UtcTime = rule {
        let time = respell_time(value, rule == Rule::UtcTime)?;
        return Some((Code::InvalidTime, format!("\"{time}\"")));
    }
    let text = value.as_str()?;
    let name = match rule {
        Rule::Number | Rule::Percent | Rule::Boolean => {
            let unquoted = Json::parse(&text).ok()?;
            return (unquoted.kind() == rule.json_kind())
                .then(|| (Code::WrongType, unquoted.text().to_owned()));
        }
        Rule::Status => text.parse::<Status>().ok()?.to_string(),
        Rule::Priority => text.parse::<Priority>().ok()?.to_string(),
        Rule::LenientPriority => text.parse::<Priority>().ok()?.mailbox_name().to_owned(),
        _ => return None,
    };
    let differs_in_case = name != text && name.eq_ignore_ascii_case(&text);
    differs_in_case.then(|| (Code::InvalidValue, format!("\"{name}\"")))
}
