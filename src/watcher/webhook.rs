//! Posts notifications to a webhook, in the format and within the limits of its service.

use std::time::Duration;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Address, WebhookFormat};
use crate::domain::{TimeZone, Timestamp};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, alert as message};
use crate::stores::http::HttpClient;

/// DingTalk and Feishu accept 20 KB in a request. Escaping can triple the size of the text.
const MAX_TEXT_BYTES: usize = 6000;
/// A chat message that is posted later than this states when its event occurred.
const MAX_UNMARKED_DELAY: Duration = Duration::from_secs(60);
/// The codes with which DingTalk (two) and Feishu report their rate limit.
const RATE_LIMIT_CODES: [i64; 3] = [130101, 410100, 11232];
/// Statuses that reject one request's body rather than the sender.
const INVALID_BODY_STATUSES: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];

/// One event to post. Its JSON is stored in the outbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    /// The body in the `json` format.
    pub event: Value,
    /// The line in a chat message.
    pub text: String,
    pub created_at_ms: i64,
}

/// The body of one request.
pub struct WebhookBatch {
    body: Value,
    /// How many of the first notifications it contains.
    pub notification_count: usize,
}

pub struct Webhook {
    http: HttpClient,
    url: Address,
    format: WebhookFormat,
    zone: TimeZone,
}

impl Webhook {
    pub fn new(url: Address, format: WebhookFormat, zone: TimeZone) -> Self {
        Self { http: HttpClient::with_system_proxy(), url, format, zone }
    }

    /// Returns the delay after a request that keeps within the service's rate limit: 20 a minute for DingTalk, 100 a
    /// minute for Feishu, and one a second for Slack.
    pub fn get_post_interval(&self) -> Duration {
        match self.format {
            WebhookFormat::Json => Duration::ZERO,
            WebhookFormat::Slack | WebhookFormat::Feishu => Duration::from_secs(1),
            WebhookFormat::DingTalk => Duration::from_secs(4),
        }
    }

    fn format_line(&self, notification: &Notification, now: Timestamp) -> String {
        let line = &notification.text[..notification.text.floor_char_boundary(MAX_TEXT_BYTES / 2)];
        match Timestamp::checked_from_millis(notification.created_at_ms) {
            Some(created_at) if now.duration_since(created_at) > MAX_UNMARKED_DELAY => {
                message::delayed_notice(line, i18n::format_zoned_date_time(created_at, self.zone))
            }
            _ => line.into(),
        }
    }

    /// Merges as many of the first `notifications` as fit into one chat message. The `json` format takes one event.
    pub fn build_batch(&self, notifications: &[Notification], now: Timestamp) -> Option<WebhookBatch> {
        let first = notifications.first()?;
        let mut byte_count = 0;
        let lines: Vec<_> = notifications
            .iter()
            .map(|notification| self.format_line(notification, now))
            .take_while(|line| {
                byte_count += line.len() + 1;
                byte_count <= MAX_TEXT_BYTES
            })
            .collect();
        let text = lines.join("\n");
        let body = match self.format {
            WebhookFormat::Json => return Some(WebhookBatch { body: first.event.clone(), notification_count: 1 }),
            // Slack reads these three as markup, with which a campaign's name could mention a whole channel.
            WebhookFormat::Slack => {
                json!({ "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false })
            }
            WebhookFormat::DingTalk => json!({ "msgtype": "text", "text": { "content": text } }),
            // Feishu reads `<at>` in plain text, and has no escape for it.
            WebhookFormat::Feishu => json!({ "msg_type": "text", "content": { "text": text.replace('<', "＜") } }),
        };
        Some(WebhookBatch { body, notification_count: lines.len() })
    }

    /// Sends one request. The error's kind is `Rejected` if a `json` receiver finds this event invalid.
    pub async fn post_batch(&self, batch: &WebhookBatch) -> Result<()> {
        // The path and query of a webhook are its secret, so errors name only the host.
        let request = |client: &reqwest::Client| client.post(self.url.expose_url().clone()).json(&batch.body);
        let (status, reply) = self.http.send_request("the webhook", &self.url.origin(), request).await?;
        // DingTalk and Feishu answer 200 to a message that they reject.
        let read_code = |field: &str| serde_json::from_slice::<Value>(&reply).ok()?.get(field)?.as_i64();
        let code = match self.format {
            WebhookFormat::DingTalk => read_code("errcode"),
            WebhookFormat::Feishu => read_code("code"),
            WebhookFormat::Json | WebhookFormat::Slack => None,
        };
        let reason = match code.filter(|code| *code != 0) {
            Some(code) => i18n::labelled("code", code),
            None if status.is_success() => return Ok(()),
            None => status.to_string(),
        };
        if status == StatusCode::TOO_MANY_REQUESTS || code.is_some_and(|code| RATE_LIMIT_CODES.contains(&code)) {
            return Err(Error::failed(message::webhook_rate_limited(reason)));
        }
        let is_invalid = self.format == WebhookFormat::Json && INVALID_BODY_STATUSES.contains(&status);
        let kind = if is_invalid { ErrorKind::StatementRejected } else { ErrorKind::Failed };
        Err(Error::new(kind, i18n::store::webhook_refused(reason)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batch_fits_request_limit_and_marks_delayed_events() {
        let url = Address::try_from("http://127.0.0.1:1/".to_owned()).unwrap();
        let webhook = Webhook::new(url, WebhookFormat::Feishu, TimeZone::UTC);
        let now = Timestamp::from_millis(600_000);
        for (text_length, expected_count) in [(10, 50), (999, 6), (100_000, 1)] {
            let notification =
                Notification { event: Value::Null, text: "<".repeat(text_length), created_at_ms: now.as_millis() };
            let batch = webhook.build_batch(&vec![notification; 50], now).unwrap();
            assert_eq!(batch.notification_count, expected_count);
            assert!(batch.body.to_string().len() < 20_000);
        }
        let delayed = Notification { event: Value::Null, text: "alert".into(), created_at_ms: 0 };
        assert!(webhook.build_batch(&[delayed], now).unwrap().body.to_string().contains("1970-01-01 00:00:00"));
    }
}
