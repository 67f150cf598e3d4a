//! Locates and deserializes the config file, and expands `${NAME}` in its strings. An error gives the line number but
//! never quotes the line, which may contain a password.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::error::{Error, Result};
use crate::i18n::config as message;

/// The file that `flashops init --attached` writes.
pub const ATTACHED_STARTER_CONFIG: &str = include_str!("../../config.toml");
/// The file that `flashops init` writes.
pub const NATIVE_STARTER_CONFIG: &str = include_str!("../../examples/native.toml");

/// Looks up an environment variable by name.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Returns `explicit_path`, or else the first that exists of `./config.toml` and `flashops/config.toml` in the user's
/// config directory.
pub fn find_config_file(explicit_path: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = explicit_path {
        return Ok(path.into());
    }
    let user_path = dirs::config_dir().map(|directory| directory.join("flashops/config.toml"));
    let mut default_paths = std::iter::once(PathBuf::from("config.toml")).chain(user_path);
    default_paths.find(|path| path.exists()).ok_or_else(|| Error::invalid_input(message::not_found()))
}

struct ParseError {
    /// The byte range of the error in the source text.
    span: Option<Range<usize>>,
    description: String,
}

impl From<toml::de::Error> for ParseError {
    fn from(error: toml::de::Error) -> Self {
        // These two serde messages quote the value, which may be a password.
        let quotes_value =
            ["invalid type: ", "invalid value: "].iter().any(|prefix| error.message().starts_with(prefix));
        let description = match error.message().rsplit_once(", expected ") {
            Some((_, expected)) if quotes_value => message::wrong_type(expected),
            _ => {
                error.message().replacen("unknown field", "unknown key", 1).replacen("missing field", "missing key", 1)
            }
        };
        Self { span: error.span(), description }
    }
}

/// Deserializes the TOML text `source` after expanding its variables. `path` is used only in error messages.
pub(super) fn parse_toml<T: DeserializeOwned>(source: &str, path: &Path, environment: Environment<'_>) -> Result<T> {
    expand_and_deserialize(source, environment).map_err(|ParseError { span, description }| {
        // The span `0..0` refers to the whole document.
        let preceding_text = span.filter(|span| *span != (0..0)).and_then(|span| source.get(..span.start));
        Error::invalid_input(match preceding_text {
            Some(text) => message::at_line(path.display(), text.matches('\n').count() + 1, description),
            None => message::in_file(path.display(), description),
        })
    })
}

fn expand_and_deserialize<T: DeserializeOwned>(source: &str, environment: Environment<'_>) -> Result<T, ParseError> {
    let mut table = DeTable::parse(source)?;
    table.get_mut().iter_mut().try_for_each(|(_, value)| expand_value(value, environment))?;
    Ok(T::deserialize(Deserializer::from(table))?)
}

/// Expands the variables in every string of `value`, recursively.
fn expand_value(value: &mut Spanned<DeValue<'_>>, environment: Environment<'_>) -> Result<(), ParseError> {
    let span = Some(value.span());
    match value.get_mut() {
        DeValue::String(string) => {
            *string = expand_string(string, environment).map_err(|description| ParseError { span, description })?.into()
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| expand_value(item, environment))?,
        DeValue::Table(table) => {
            for (key, item) in table.iter_mut() {
                // Only `flashops serve` needs `jwt_secret`, so an unset variable in it expands to an empty string.
                // Operators can then share the servers' config file without knowing the secret.
                let get_or_empty = |name: &str| environment(name).or(Some(String::new()));
                expand_value(item, if key.get_ref() == "jwt_secret" { &get_or_empty } else { environment })?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Replaces `${NAME}` with the value of that variable, and `$${` with `${`. Any other `$` is kept, because passwords
/// and SQL contain them.
fn expand_string(mut remaining: &str, environment: Environment<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = remaining.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            remaining = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or_else(message::unclosed_variable)?;
        expanded.push_str(&environment(name).ok_or_else(|| message::unset_variable(name))?);
        remaining = after;
    }
    Ok(expanded + remaining)
}
