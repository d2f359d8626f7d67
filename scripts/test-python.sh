#!/usr/bin/env bash
# Tests the Python package against an unoptimised extension, which shares its dependencies with `cargo test`.
# Arguments go to pytest: `-m "not spark"` leaves out the tests that need Java.
set -euo pipefail
cd "$(dirname "$0")/.."

PYO3_BUILD_EXTENSION_MODULE=1 cargo build --workspace --lib
target=$(realpath "${CARGO_TARGET_DIR:-target}")
rm -rf "$target/python"
cp -R crates/silverpack-python/python "$target/python"
ln -s "$target/debug/libsilverpack_python.so" "$target/python/silverpack/_native.abi3.so"
PYTHONPATH="$target/python" python -m pytest "$@"
