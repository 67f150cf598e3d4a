//! SQL with `:name` parameters. Values are always bound, never spliced into the text.

use std::fmt::Write;

use super::{Dialect, Param};
use crate::error::{Error, Result};
use crate::i18n::{self, store as message};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A keyword, a name or a number.
    Word(String),
    /// A string or a quoted name, with its quotes.
    Quoted(String),
    Parameter(String),
    Symbol(char),
    /// White space or a comment.
    Trivia(String),
}

impl Token {
    pub fn is_word(&self, expected: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(expected))
    }

    pub fn is_parameter(&self, expected: &str) -> bool {
        matches!(self, Self::Parameter(name) if name == expected)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    dialect: Dialect,
    tokens: Vec<Token>,
}

fn measure_word(text: &str) -> usize {
    text.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(text.len())
}

/// The byte length of `text` up to and including the first `end` after `start` bytes; all of it if there is none.
fn measure_through(text: &str, start: usize, end: &str) -> usize {
    text[start..].find(end).map_or(text.len(), |found| start + found + end.len())
}

fn measure_quoted(text: &str, quote: char, backslash_escapes: bool) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((index, character)) = characters.next() {
        if character == quote {
            return index + 1;
        } else if character == '\\' && backslash_escapes {
            characters.next();
        }
    }
    text.len()
}

/// Returns the token at the start of `text`, whose first character is `first`, and its byte length.
fn parse_token(text: &str, first: char, previous: Option<&Token>, dialect: Dialect) -> (Token, usize) {
    let take_prefix = |token: fn(String) -> Token, length: usize| (token(text[..length].into()), length);
    let is_mysql = dialect == Dialect::MySql;
    let remainder = &text[first.len_utf8()..];
    match first {
        '\'' | '"' | '`' => {
            let is_escape_string = dialect == Dialect::Postgres && previous.is_some_and(|token| token.is_word("E"));
            take_prefix(Token::Quoted, measure_quoted(text, first, first != '`' && (is_mysql || is_escape_string)))
        }
        '$' if dialect == Dialect::Postgres && remainder[measure_word(remainder)..].starts_with('$') => {
            let tag = &text[..measure_word(remainder) + 2];
            take_prefix(Token::Quoted, measure_through(text, tag.len(), tag))
        }
        '-' if remainder.starts_with('-') && (!is_mysql || remainder[1..].starts_with(char::is_whitespace)) => {
            take_prefix(Token::Trivia, measure_through(text, 0, "\n"))
        }
        '#' if is_mysql => take_prefix(Token::Trivia, measure_through(text, 0, "\n")),
        '/' if remainder.starts_with('*') => take_prefix(Token::Trivia, measure_through(text, 2, "*/")),
        // After another colon it is a PostgreSQL cast.
        ':' if remainder.starts_with(|next: char| next.is_ascii_alphabetic())
            && previous != Some(&Token::Symbol(':')) =>
        {
            (Token::Parameter(remainder[..measure_word(remainder)].into()), measure_word(remainder) + 1)
        }
        _ if first.is_whitespace() => take_prefix(Token::Trivia, text.len() - text.trim_start().len()),
        _ if measure_word(text) > 0 => take_prefix(Token::Word, measure_word(text)),
        _ => (Token::Symbol(first), first.len_utf8()),
    }
}

impl Statement {
    pub fn parse(mut text: &str, dialect: Dialect) -> Self {
        let mut tokens = Vec::new();
        while let Some(first) = text.chars().next() {
            let (token, length) = parse_token(text, first, tokens.last(), dialect);
            tokens.push(token);
            text = &text[length..];
        }
        // A trailing semicolon or comment would break this statement as a subquery.
        while matches!(tokens.last(), Some(Token::Trivia(_) | Token::Symbol(';'))) {
            tokens.pop();
        }
        Self { dialect, tokens }
    }

    /// Returns this statement between the SQL fragments `prefix` and `suffix`.
    pub fn wrap_with(&self, prefix: &str, suffix: &str) -> Self {
        let tokenize = |text| Self::parse(text, self.dialect).tokens;
        let build_separator = || vec![Token::Trivia(" ".into())];
        Self {
            dialect: self.dialect,
            tokens: [tokenize(prefix), build_separator(), self.tokens.clone(), build_separator(), tokenize(suffix)]
                .concat(),
        }
    }

    /// The tokens other than white space and comments.
    pub fn list_significant_tokens(&self) -> Vec<&Token> {
        self.tokens.iter().filter(|token| !matches!(token, Token::Trivia(_))).collect()
    }

    pub fn iter_parameters(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().filter_map(|token| match token {
            Token::Parameter(name) => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.iter_parameters().any(|parameter| parameter == name)
    }

    /// Whether `name` occurs as a word or a quoted name, in any letter case.
    pub fn has_identifier(&self, name: &str) -> bool {
        self.tokens.iter().any(|token| match token {
            Token::Word(word) | Token::Quoted(word) => word.trim_matches(['`', '"']).eq_ignore_ascii_case(name),
            _ => false,
        })
    }

    /// Returns `column` from the first `column = :name`.
    pub fn find_compared_column(&self, name: &str) -> Option<String> {
        self.list_significant_tokens().windows(3).find_map(|tokens| match tokens {
            [Token::Word(column) | Token::Quoted(column), Token::Symbol('='), value] if value.is_parameter(name) => {
                Some(column.clone())
            }
            _ => None,
        })
    }

    /// Returns the table whose alias is `name`, or `name` itself if it is not an alias.
    pub fn resolve_table_alias(&self, name: &str) -> String {
        let mut tokens = self.list_significant_tokens();
        tokens.retain(|token| !token.is_word("AS"));
        let table = tokens.windows(3).find_map(|tokens| match tokens {
            [from, Token::Word(table) | Token::Quoted(table), alias]
                if alias.is_word(name) && (from.is_word("FROM") || from.is_word("JOIN")) =>
            {
                Some(table.clone())
            }
            _ => None,
        });
        table.unwrap_or_else(|| name.into())
    }

    /// Turns the `=` before `:name` into `IN`, so that the parameter can take a list.
    pub fn with_list_parameter(&self, name: &str) -> Option<Self> {
        let mut tokens = self.tokens.clone();
        let parameter = tokens.iter().position(|token| token.is_parameter(name))?;
        let equals_index = tokens[..parameter].iter().rposition(|token| *token == Token::Symbol('='))?;
        tokens[equals_index] = Token::Word(" IN ".into());
        Some(Self { dialect: self.dialect, tokens })
    }

    /// Returns the SQL with the dialect's placeholders, and the `values` in placeholder order.
    pub fn bind<'a>(&self, values: &'a [(&str, Param)]) -> Result<(String, Vec<&'a Param>)> {
        let mut sql = String::new();
        let mut arguments = Vec::new();
        for token in &self.tokens {
            match token {
                Token::Word(part) | Token::Quoted(part) | Token::Trivia(part) => sql.push_str(part),
                Token::Symbol(symbol) => sql.push(*symbol),
                Token::Parameter(name) => {
                    let value = values.iter().find(|(value_name, _)| value_name == name).map(|(_, value)| value);
                    let value = value.ok_or_else(|| Error::failed(i18n::internal(message::unbound(name))))?;
                    self.push_placeholder(value, &mut sql, &mut arguments);
                }
            }
        }
        Ok((sql, arguments))
    }

    fn push_placeholder<'a>(&self, value: &'a Param, sql: &mut String, arguments: &mut Vec<&'a Param>) {
        if let Param::List(items) = value {
            sql.push('(');
            for (index, item) in items.iter().enumerate() {
                sql.push_str(if index > 0 { "," } else { "" });
                self.push_placeholder(item, sql, arguments);
            }
            sql.push(')');
            return;
        }
        arguments.push(value);
        match self.dialect {
            // Writing to a `String` cannot fail.
            Dialect::Postgres => _ = write!(sql, "${}", arguments.len()),
            Dialect::MySql | Dialect::Sqlite => sql.push('?'),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_sql(text: &str, dialect: Dialect) -> String {
        let values = [("a", Param::Int(1)), ("list", Param::List(vec![Param::Int(2), Param::Int(3)]))];
        Statement::parse(text, dialect).bind(&values).unwrap().0
    }

    #[test]
    fn bind_ignores_colons_in_strings_comments_and_casts() {
        assert_eq!(
            render_sql(
                "SELECT ':a', x::text, $q$:a$q$, E'\\':a' /* :a */ FROM t WHERE y = :a::int AND z IN :list; -- :a",
                Dialect::Postgres
            ),
            "SELECT ':a', x::text, $q$:a$q$, E'\\':a' /* :a */ FROM t WHERE y = $1::int AND z IN ($2,$3)"
        );
        assert_eq!(
            render_sql("SELECT 'it\\'s :a', `:a`, @v := :a # :a\n, 1--:a", Dialect::MySql),
            "SELECT 'it\\'s :a', `:a`, @v := ? # :a\n, 1--?"
        );
        assert_eq!(render_sql("SELECT '\\', '12:30', :a", Dialect::Sqlite), "SELECT '\\', '12:30', ?");
    }
}
