//! HTTP request templates with `<name>` placeholders: parsing and expansion.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::json;

/// The characters that are percent-encoded in a value that is substituted into a URL.
const URL_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const REQUEST_SEPARATOR: &str = "###";

/// An invalid line of a template file.
#[derive(Clone, Copy)]
pub struct ParseError {
    /// Starts at 1.
    pub line_number: usize,
}

const NO_REQUEST_ERROR: ParseError = ParseError { line_number: 1 };

struct SourceLine<'a> {
    number: usize,
    text: &'a str,
}

impl SourceLine<'_> {
    fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    fn is_blank_or_comment(&self) -> bool {
        self.is_blank() || self.text.starts_with('#')
    }

    fn parse_header(&self) -> Result<(HeaderName, String), ParseError> {
        let error = ParseError { line_number: self.number };
        let (name, value) = self.text.split_once(':').ok_or(error)?;
        HeaderValue::from_str(value).map_err(|_| error)?;
        Ok((name.trim().parse().map_err(|_| error)?, value.trim().into()))
    }
}

/// An HTTP request whose URL, header values and body may contain `<name>` placeholders.
#[derive(Clone)]
pub struct RequestTemplate {
    method: Method,
    url: String,
    headers: Vec<(HeaderName, String)>,
    body: String,
}

/// Returns whether `url` is an HTTP URL with a literal host. A placeholder in the host would let a
/// response choose the server of the next request. URL parsing rejects one, because `<` is invalid in a host.
fn has_literal_host(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http") && url.has_host())
}

impl RequestTemplate {
    /// Parses a request line, headers, an empty line and a body.
    fn parse(lines: &[SourceLine<'_>]) -> Result<Self, ParseError> {
        let mut lines = lines.iter().skip_while(|line| line.is_blank_or_comment());
        let request_line = lines.next().ok_or(NO_REQUEST_ERROR)?;
        let error = ParseError { line_number: request_line.number };
        let mut words = request_line.text.split_whitespace();
        let method = words.next().ok_or(error)?.to_uppercase().parse().map_err(|_| error)?;
        let url = words.next().filter(|url| has_literal_host(url)).ok_or(error)?.into();
        let header_lines = lines.by_ref().take_while(|line| !line.is_blank());
        let headers = header_lines.map(SourceLine::parse_header).collect::<Result<_, _>>()?;
        let body = lines.map(|line| line.text).collect::<Vec<_>>().join("\n");
        Ok(Self { method, url, headers, body: body.trim_end().into() })
    }

    /// The scheme, host and port of the URL. `parse` has checked that the URL is valid.
    pub fn origin(&self) -> Option<String> {
        Some(url::Url::parse(&self.url).ok()?.origin().ascii_serialization())
    }

    /// Builds the request with the values from `resolve_placeholder`. Values are percent-encoded in the
    /// URL, and escaped in a JSON body.
    pub fn build_request(
        &self,
        client: &Client,
        resolve_placeholder: impl Fn(&str) -> Option<String>,
    ) -> RequestBuilder {
        let url = expand_placeholders(&self.url, |name| {
            resolve_placeholder(name).map(|value| utf8_percent_encode(&value, URL_ENCODE_SET).to_string())
        });
        let mut request = client.request(self.method.clone(), url);
        for (name, value) in &self.headers {
            request = request.header(name, expand_placeholders(value, &resolve_placeholder));
        }
        match self.body.chars().next() {
            None => request,
            Some('{' | '[') => {
                request.body(expand_placeholders(&self.body, |name| escape_json_string(&resolve_placeholder(name)?)))
            }
            Some(_) => request.body(expand_placeholders(&self.body, &resolve_placeholder)),
        }
    }
}

/// Parses one or more requests that are separated by lines starting with `###`.
pub fn parse_templates(source: &str) -> Result<Vec<RequestTemplate>, ParseError> {
    let lines: Vec<_> = (1..).zip(source.lines()).map(|(number, text)| SourceLine { number, text }).collect();
    let templates = lines
        .split(|line| line.text.starts_with(REQUEST_SEPARATOR))
        .filter(|section| !section.iter().all(SourceLine::is_blank_or_comment))
        .map(RequestTemplate::parse)
        .collect::<Result<Vec<_>, _>>()?;
    if templates.is_empty() { Err(NO_REQUEST_ERROR) } else { Ok(templates) }
}

/// Returns `value` as the contents of a JSON string, without the enclosing quotes.
fn escape_json_string(value: &str) -> Option<String> {
    Some(json!(value).to_string().strip_prefix('"')?.strip_suffix('"')?.into())
}

/// Replaces each `<name>` in `template` for which `resolve_placeholder` returns a value. Makes a single
/// pass, so a substituted value is never expanded again.
fn expand_placeholders(template: &str, resolve_placeholder: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut remaining = template;
    while let Some((literal, after_bracket)) = remaining.split_once('<') {
        expanded.push_str(literal);
        if let Some((name, after_placeholder)) = after_bracket.split_once('>')
            && let Some(value) = resolve_placeholder(name)
        {
            expanded.push_str(&value);
            remaining = after_placeholder;
        } else {
            expanded.push('<');
            remaining = after_bracket;
        }
    }
    expanded + remaining
}
