//! The record that `--json` prints: the envelope form, with `priority` and `delivery` always there.

use std::borrow::Cow;
use std::fmt::Write;

use super::StoredMessage;
use crate::message::{Json, JsonKind, Object, ToJson};
use crate::post::draft::DELIVERY_FIELD;

impl StoredMessage {
    /// Appends the message's record, as JSON on one line.
    pub fn write_record(&self, handle: &str, output: &mut String) {
        self.write_record_with(handle, &Object::new(), output);
    }

    /// [`write_record`](Self::write_record), with more fields in `delivery`.
    pub fn write_record_with(&self, handle: &str, extra_fields: &Object, output: &mut String) {
        let mut fields = Cow::Borrowed(self.message.fields());
        if fields.get(DELIVERY_FIELD).is_some() {
            fields.to_mut().remove(DELIVERY_FIELD);
        }
        let priority = fields.get("priority").map(Json::kind);
        if priority == Some(JsonKind::Null) {
            fields.to_mut().remove("priority");
        }
        output.push('{');
        fields.write_members(output);
        if priority.is_none_or(|kind| kind == JsonKind::Null) {
            output.push_str(r#""priority":"normal","#);
        }
        self.write_delivery(handle, extra_fields, output);
        output.push('}');
    }

    fn write_delivery(&self, handle: &str, extra_fields: &Object, output: &mut String) {
        let (location, path) = (&self.location, self.location.path());
        output.push_str(r#""delivery":{"handle":"#);
        handle.write_json(output);
        output.extend([
            r#","state":""#,
            location.state_name(),
            r#"","format":""#,
            self.format.into(),
            r#"","path":"#,
        ]);
        path.to_str().map_or_else(|| path.to_string_lossy(), Into::into).write_json(output);
        output.push(',');
        extra_fields.write_members(output);
        if extra_fields.get("attempts").is_none() {
            let attempts = location.read_failure().map_or(location.attempts(), |it| it.attempts);
            let _ = write!(output, r#""attempts":{attempts},"#);
        }
        if let Some(worker) = location.worker().filter(|_| extra_fields.get("worker").is_none()) {
            let _ = write!(output, r#""worker":"{worker}","#);
        }
        output.push_str(r#""problems":"#);
        match &*self.problems {
            [] => output.push_str("[]"),
            problems => output.push_str(&serde_json::to_string(problems).unwrap_or_default()),
        }
        output.push('}');
    }
}
