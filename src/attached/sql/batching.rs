//! Detects the two forms of `release` statement that can be batched with the same effect as one
//! execution per order. Any other statement runs once for each order.

use crate::stores::sql::{Statement, Token};

/// A configured `release` statement, and how it is batched.
pub struct ReleaseStatement {
    pub statement: Statement,
    pub batch_strategy: BatchStrategy,
}

#[derive(Debug, PartialEq)]
pub enum BatchStrategy {
    /// `… WHERE id = :order AND …`, rewritten to take a list.
    OrderList(Statement),
    /// `UPDATE t SET c = c + :quantity WHERE …`, which takes the sum.
    QuantitySum,
    PerOrder,
}

impl ReleaseStatement {
    pub fn new(statement: Statement) -> Self {
        let tokens = statement.list_significant_tokens();
        let batch_strategy = match statement.with_list_parameter("order") {
            _ if !is_simple_statement(&tokens) || statement.has_parameter("buyer") => BatchStrategy::PerOrder,
            Some(list) if selects_by_order(&tokens) && !statement.has_parameter("quantity") => {
                BatchStrategy::OrderList(list)
            }
            None if only_adds_quantity(&tokens) => BatchStrategy::QuantitySum,
            _ => BatchStrategy::PerOrder,
        };
        Self { statement, batch_strategy }
    }

    /// Whether the statement applies to the whole campaign, as one that returns units to the stock row does.
    pub fn is_restock(&self) -> bool {
        !self.statement.has_parameter("order") && !self.statement.has_parameter("buyer")
    }
}

/// Whether `tokens` are an UPDATE or DELETE of one table, with conditions joined only by AND.
fn is_simple_statement(tokens: &[&Token]) -> bool {
    const UNSUPPORTED_KEYWORDS: [&str; 11] =
        ["OR", "XOR", "NOT", "SELECT", "JOIN", "USING", "LIMIT", "CASE", "BETWEEN", "RETURNING", "WITH"];
    let is_unsupported =
        |token: &&Token| UNSUPPORTED_KEYWORDS.iter().any(|word| token.is_word(word)) || **token == Token::Symbol('|');
    let find_keyword = |word| tokens.iter().position(|token| token.is_word(word));
    let has_single_table = match (tokens.first(), find_keyword("SET"), find_keyword("WHERE")) {
        (Some(verb), Some(set), Some(_)) if verb.is_word("UPDATE") => {
            !tokens[..set].contains(&&Token::Symbol(',')) && find_keyword("FROM").is_none()
        }
        (Some(verb), None, Some(filter)) if verb.is_word("DELETE") => !tokens[..filter].contains(&&Token::Symbol(',')),
        _ => false,
    };
    has_single_table && !tokens.iter().any(is_unsupported)
}

fn is_identifier_part(token: &Token) -> bool {
    matches!(token, Token::Word(_) | Token::Quoted(_) | Token::Symbol('.'))
}

/// Returns the tokens before and after `WHERE`.
fn split_at_where<'a, 'b>(tokens: &'a [&'b Token]) -> (&'a [&'b Token], &'a [&'b Token]) {
    let index = tokens.iter().position(|token| token.is_word("WHERE")).unwrap_or(tokens.len());
    (&tokens[..index], tokens.get(index + 1..).unwrap_or_default())
}

/// Whether the only use of `:order` is a condition `column = :order`.
fn selects_by_order(tokens: &[&Token]) -> bool {
    let is_order_condition = |condition: &[&Token]| match condition {
        [column @ .., Token::Symbol('='), value] => {
            value.is_parameter("order") && column.iter().all(|token| is_identifier_part(token))
        }
        _ => false,
    };
    tokens.iter().filter(|token| token.is_parameter("order")).count() == 1
        && split_at_where(tokens).1.split(|token| token.is_word("AND")).any(is_order_condition)
}

/// Whether every assignment is `column = column ± :quantity`, and no condition depends on either.
fn only_adds_quantity(tokens: &[&Token]) -> bool {
    let (head, conditions) = split_at_where(tokens);
    let Some(assignments) = head.splitn(2, |token| token.is_word("SET")).nth(1) else { return false };
    let normalize_identifier = |token: &Token| match token {
        Token::Word(name) | Token::Quoted(name) => Some(name.trim_matches(['`', '"']).to_lowercase()),
        _ => None,
    };
    // A condition on the column, or on the quantity, could hold for one order and not for the sum.
    let is_quantity_increment = |assignment: &[&Token]| match assignment {
        [column, Token::Symbol('='), operand, Token::Symbol('+' | '-'), amount] => {
            column == operand
                && amount.is_parameter("quantity")
                && conditions.iter().all(|token| normalize_identifier(token) != normalize_identifier(column))
        }
        _ => false,
    };
    assignments.split(|token| **token == Token::Symbol(',')).all(is_quantity_increment)
        && !conditions.iter().any(|token| token.is_parameter("quantity"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stores::sql::Dialect;

    fn detect_strategy(sql: &str) -> BatchStrategy {
        ReleaseStatement::new(Statement::parse(sql, Dialect::MySql)).batch_strategy
    }

    #[test]
    fn new_batches_order_filters_and_quantity_increments() {
        assert!(matches!(
            detect_strategy("UPDATE o SET status = 4 WHERE id = :order AND status = 1"),
            BatchStrategy::OrderList(_)
        ));
        assert!(matches!(
            detect_strategy("DELETE FROM o WHERE sale = :campaign AND o.id=:order"),
            BatchStrategy::OrderList(_)
        ));
        assert_eq!(
            detect_strategy("UPDATE s SET stock = stock + :quantity, sold = sold - :quantity WHERE id = :campaign"),
            BatchStrategy::QuantitySum
        );
    }

    #[test]
    fn new_does_not_batch_when_effect_could_differ() {
        for sql in [
            "UPDATE o SET status = 4 WHERE id = :order OR parent = 1",
            "UPDATE o SET status = 4 WHERE id >= :order",
            "UPDATE o SET status = 4 WHERE id = :order + 1",
            "UPDATE o SET note = :order WHERE id = 1",
            "UPDATE o SET status = 4 WHERE id = :order LIMIT 1",
            "UPDATE o, s SET o.status = 4, s.stock = s.stock + 1 WHERE o.id = :order",
            "UPDATE o SET refund = :quantity WHERE id = :order",
            "UPDATE s SET stock = stock + 1 WHERE id = :campaign",
            "UPDATE s SET stock = stock + :quantity, cancels = cancels + 1 WHERE id = :campaign",
            "UPDATE s SET stock = stock + :quantity WHERE id = :campaign AND `Stock` < total",
            "UPDATE s SET sold = sold - :quantity WHERE id = :campaign AND quota >= :quantity",
            "INSERT INTO log VALUES (:campaign, :quantity)",
        ] {
            assert_eq!(detect_strategy(sql), BatchStrategy::PerOrder, "{sql}");
        }
    }
}
