//! Reading people's files.

mod corpus;
mod csv;
mod formats;
mod protocols;
mod support;
mod times;
