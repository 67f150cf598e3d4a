//! Templates for Redis key names, such as `seckill:stock:<id>`.

use std::fmt;

use serde::Deserialize;

use crate::i18n::config as message;

/// The name of the placeholder for a buyer id. Every other placeholder names a column of the `campaigns` query.
const BUYER_PLACEHOLDER: &str = "buyer";

/// A key name with `<name>` placeholders.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyTemplate {
    /// Literal text at the even indexes, and lowercase placeholder names at the odd indexes.
    parts: Vec<String>,
}

/// The text of a key before and after its `<buyer>` placeholder.
#[derive(Debug, Default)]
pub struct KeyAffixes {
    pub prefix: String,
    pub suffix: String,
}

impl KeyTemplate {
    /// Returns the columns of the `campaigns` query that the template refers to.
    pub fn list_columns(&self) -> impl Iterator<Item = &str> {
        self.list_placeholders().filter(|name| *name != BUYER_PLACEHOLDER)
    }

    fn list_placeholders(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().skip(1).step_by(2).map(String::as_str)
    }

    pub(super) fn count_buyer_placeholders(&self) -> usize {
        self.list_placeholders().filter(|name| *name == BUYER_PLACEHOLDER).count()
    }

    /// Replaces each column placeholder with the result of `get_column`, and splits the key at `<buyer>`. Without
    /// `<buyer>`, the prefix is the whole key.
    pub fn render_affixes<E>(&self, mut get_column: impl FnMut(&str) -> Result<String, E>) -> Result<KeyAffixes, E> {
        let mut affixes = KeyAffixes::default();
        let mut output = &mut affixes.prefix;
        for (index, part) in self.parts.iter().enumerate() {
            match part.as_str() {
                literal if index.is_multiple_of(2) => output.push_str(literal),
                BUYER_PLACEHOLDER => output = &mut affixes.suffix,
                name => output.push_str(&get_column(name)?),
            }
        }
        Ok(affixes)
    }

    /// Replaces each placeholder with the result of `get_column`. The template must not contain `<buyer>`.
    pub fn render_key<E>(&self, get_column: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        Ok(self.render_affixes(get_column)?.prefix)
    }
}

impl TryFrom<String> for KeyTemplate {
    type Error = String;

    fn try_from(input: String) -> Result<Self, String> {
        let mut segments = input.split('<');
        let mut parts = vec![segments.next().unwrap_or_default().to_owned()];
        for segment in segments {
            let (name, literal) = segment.split_once('>').ok_or_else(message::bad_template)?;
            // Adjacent placeholders are ambiguous: `<id><buyer>` is `123` for campaign 1 with buyer 23, and for
            // campaign 12 with buyer 3.
            let is_adjacent_to_previous = parts.len() > 1 && parts.last().is_some_and(String::is_empty);
            if name.is_empty() || is_adjacent_to_previous {
                return Err(message::bad_template());
            }
            parts.extend([name.to_lowercase(), literal.to_owned()]);
        }
        Ok(Self { parts })
    }
}

impl fmt::Display for KeyTemplate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().enumerate().try_for_each(|(index, part)| {
            if index.is_multiple_of(2) { formatter.write_str(part) } else { write!(formatter, "<{part}>") }
        })
    }
}
