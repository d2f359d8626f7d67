//! Object storage for silverpack.
