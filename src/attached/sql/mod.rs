//! The shop's own SQL: parsing it, validating it, and running its queries and statements.

mod batching;
pub mod campaigns;
pub mod mapping;
pub mod release;
pub mod validation;
