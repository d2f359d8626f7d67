//! The append log.
