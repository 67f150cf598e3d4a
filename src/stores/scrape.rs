//! Fetches and parses the Prometheus text format. A page with any invalid line is rejected.

use prometheus_parse::{Labels, Scrape, Value};

use super::http::{HttpClient, build_authenticated_get};
use crate::config::Endpoint;
use crate::error::{Error, Result};
use crate::i18n::{self, store as message};

pub struct Sample {
    pub metric: String,
    pub labels: Labels,
    pub value: f64,
}

impl Sample {
    /// The metric name with its labels in alphabetical order.
    pub fn format_series(&self) -> String {
        let mut labels: Vec<_> = self.labels.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        labels.sort();
        format!("{}{{{}}}", self.metric, labels.join(","))
    }
}

#[derive(Default)]
pub struct Metrics(Vec<Sample>);

impl Metrics {
    pub async fn fetch(http: &HttpClient, name: &str, endpoint: &Endpoint) -> Result<Self> {
        let address = endpoint.url.to_string();
        let (status, body) = http
            .send_request(name, &address, |client| {
                build_authenticated_get(client, endpoint.url.expose_url().clone(), endpoint)
            })
            .await?;
        if !status.is_success() {
            return Err(Error::failed(message::http_status(address, status)));
        }
        let parse_task = tokio::task::spawn_blocking(move || Self::parse(&String::from_utf8_lossy(&body), &address));
        parse_task.await.map_err(|cause| Error::failed(i18n::internal(cause)))?
    }

    /// Errors identify the page by `address`.
    pub fn parse(body: &str, address: &str) -> Result<Self> {
        if body.trim_start().starts_with('<') {
            return Err(Error::failed(message::scrape_is_html(address)));
        }
        // A body that is truncated inside a number would otherwise be read as a smaller number.
        if !body.ends_with('\n') && !body.ends_with("# EOF") {
            return Err(Error::failed(message::scrape_is_cut(address)));
        }
        // Without its TYPE lines the parser makes one sample of each line, so dropped lines can be counted.
        let iter_lines = || body.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let strip_exemplar = |line: &str| Ok(line.split_once(" # {").map_or(line, |(sample, _)| sample).to_owned());
        // A parser error yields no samples, and is reported below as dropped lines.
        let parsed = Scrape::parse(iter_lines().map(strip_exemplar)).map(|scrape| scrape.samples).unwrap_or_default();
        let dropped_count = iter_lines().count().saturating_sub(parsed.len());
        if dropped_count > 0 {
            return Err(Error::failed(message::scrape_is_garbled(address, dropped_count)));
        }
        let convert_sample = |sample: prometheus_parse::Sample| match sample.value {
            Value::Untyped(value) => Some(Sample { metric: sample.metric, labels: sample.labels, value }),
            _ => None,
        };
        Ok(Self(parsed.into_iter().filter_map(convert_sample).collect()))
    }

    /// The samples of `metric` whose value is not NaN.
    pub fn select_samples<'a>(&'a self, metric: &str) -> impl Iterator<Item = &'a Sample> {
        self.select_with_nan(metric).filter(|sample| !sample.value.is_nan())
    }

    pub fn select_with_nan<'a>(&'a self, metric: &str) -> impl Iterator<Item = &'a Sample> {
        self.0.iter().filter(move |sample| sample.metric == metric)
    }
}
