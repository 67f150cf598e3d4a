//! Sets of routing keys, written as the patterns of a topic exchange.

/// `*` stands for one word and `#` for any number of words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyPattern(pub String);

impl KeyPattern {
    pub fn any() -> Self {
        Self("#".into())
    }

    pub fn is_literal(&self) -> bool {
        !self.0.split('.').any(|word| word == "*" || word == "#")
    }

    /// Whether some routing key matches both this pattern and `other`.
    pub fn intersects(&self, other: &str) -> bool {
        if !self.0.contains(['*', '#']) && !other.contains(['*', '#']) {
            return self.0 == other;
        }
        let left: Vec<_> = self.0.split('.').collect();
        let right: Vec<_> = other.split('.').collect();
        // `table[i][j]` is whether `left[i..]` and `right[j..]` have a key in common.
        let mut table = vec![vec![false; right.len() + 1]; left.len() + 1];
        for i in (0..=left.len()).rev() {
            for j in (0..=right.len()).rev() {
                table[i][j] = match (left.get(i).copied(), right.get(j).copied()) {
                    (None, None) => true,
                    (Some("#"), None) => table[i + 1][j],
                    (None, Some("#")) => table[i][j + 1],
                    (None, _) | (_, None) => false,
                    (Some("#"), _) | (_, Some("#")) => table[i + 1][j] || table[i][j + 1],
                    (Some("*"), _) | (_, Some("*")) => table[i + 1][j + 1],
                    (left_word, right_word) => left_word == right_word && table[i + 1][j + 1],
                };
            }
        }
        table[0][0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intersects_is_true_if_a_key_matches_both_patterns() {
        let cases = [
            ("a.b", "a.b", true),
            ("a.b", "a.c", false),
            ("a.*", "*.b", true),
            ("a.*", "a", false),
            ("a.#", "a", true),
            ("a.#", "b.#", false),
            ("#.z", "a.#", true),
            ("a.#.z", "a.b.c.y", false),
            ("#", "", true),
        ];
        for (left, right, expected) in cases {
            assert_eq!(KeyPattern(left.into()).intersects(right), expected, "{left} and {right}");
            assert_eq!(KeyPattern(right.into()).intersects(left), expected, "{right} and {left}");
        }
    }
}
