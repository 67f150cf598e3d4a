//! Finds credentials that are in a URL, but outside its `user:password@` part.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::Url;

/// The characters that start a parameter in JDBC, ODBC and similar connection strings.
const PARAMETER_SEPARATORS: [char; 7] = ['&', ';', '?', '#', ',', '(', ' '];

pub(super) fn decode_percent_escapes(part: &str) -> Cow<'_, str> {
    percent_decode_str(part).decode_utf8_lossy()
}

/// Decodes `part` until it stops changing, because a template may have encoded it more than once.
fn decode_fully(part: &str) -> String {
    let mut text = part.to_owned();
    loop {
        let decoded = decode_percent_escapes(&text).into_owned();
        if decoded == text {
            return text;
        }
        text = decoded;
    }
}

/// Returns whether a parameter with this `name` holds a secret. `sslkey` is the path of a file.
pub(super) fn is_credential_name(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    let suffixes = ["pass", "pw", "key", "auth", "sig", "sign", "signature"];
    ["passw", "passphrase", "pwd", "secret", "token", "credential", "密码"].iter().any(|word| name.contains(word))
        || (suffixes.iter().any(|suffix| name.ends_with(suffix)) && !matches!(name.as_str(), "sslkey" | "ssl-key"))
}

/// Returns whether `text` has `NAME=` with the name of a credential, or `password:`.
pub(super) fn has_credential_assignment(text: &str) -> bool {
    let text = decode_fully(text).to_lowercase();
    let is_name_character = |character: char| character.is_alphanumeric() || matches!(character, '_' | '-');
    text.match_indices(['=', ':']).any(|(index, operator)| {
        let name = text[..index].trim_end().rsplit(|character| !is_name_character(character)).next();
        name.is_some_and(|name| match operator {
            "=" => is_credential_name(name),
            _ => matches!(name, "password" | "passwd" | "pwd"),
        })
    })
}

/// Returns whether `text` has `=` after a separator, as in `shop&name=value`.
fn has_parameter(text: &str) -> bool {
    decode_fully(text).split_once(PARAMETER_SEPARATORS).is_some_and(|(_, parameters)| parameters.contains('='))
}

/// Names the part of `url` that has a misplaced parameter. Messages, plans and servers' errors quote these parts.
pub(super) fn find_misplaced_parameter(url: &Url) -> Option<&'static str> {
    if url.host_str().is_some_and(|host| decode_fully(host).contains(['=', '&', ';', '@'])) {
        Some("host")
    } else if url.scheme().starts_with("http") {
        // Any path or query is valid in HTTP. Neither is printed beyond `get_printable_path`.
        None
    } else if has_credential_assignment(url.username()) {
        Some("user")
    } else if has_parameter(url.path()) || has_credential_assignment(url.path()) {
        Some("path")
    } else if url.query_pairs().any(|(name, value)| !is_credential_name(&name) && has_credential_assignment(&value)) {
        Some("query")
    } else {
        None
    }
}

/// Returns the path of `url`, up to its first segment with a parameter.
pub(super) fn get_printable_path(url: &Url) -> String {
    let is_printable = |segment: &&str| !decode_fully(segment).contains('=') && !has_credential_assignment(segment);
    let path = url.path().trim_end_matches('/');
    let prefix = path.split('/').take_while(is_printable).collect::<Vec<_>>().join("/");
    if prefix == path { prefix } else { format!("{prefix}/***") }
}

/// Returns each secret in `url`, both as written and decoded.
pub(super) fn find_secrets(url: &Url) -> Vec<String> {
    let parameters = [url.query(), url.fragment()].into_iter().flatten().flat_map(|part| part.split('&'));
    let values = parameters
        .filter_map(|parameter| parameter.split_once('='))
        .filter(|(name, _)| is_credential_name(&decode_fully(name)))
        .map(|(_, value)| value);
    let encoded_login = url.username().to_ascii_lowercase().find("%3a").map(|index| &url.username()[index + 3..]);
    let secrets = url.password().into_iter().chain(encoded_login).chain(values);
    secrets.flat_map(|secret| [secret.to_owned(), decode_percent_escapes(secret).into_owned()]).collect()
}
