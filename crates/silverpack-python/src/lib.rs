//! Python bindings for silverpack.
