//! Whether the mapped queues are all the locations in which a broker can keep a claim.

/// A location that can hold claims of a mapped queue, and that `[[queues]]` does not cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CoverageGap {
    /// The location was read and holds messages. The text names it, its depth and the next step.
    Occupied(String),
    /// The location cannot be read. The text names it, the cause and the next step.
    Unreadable(String),
}

/// The result of reading the retry, delayed and dead-letter locations behind one mapped queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The names of unmapped locations that were read and are empty.
    pub empty_locations: Vec<String>,
    pub gaps: Vec<CoverageGap>,
    /// The maximum age of the readings behind this result.
    pub max_staleness: std::time::Duration,
}
