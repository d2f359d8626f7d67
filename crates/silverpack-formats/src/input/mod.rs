//! Reading tables and text protocols.
