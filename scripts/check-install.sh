#!/usr/bin/env bash
# Installs the last commit in each way that a user would, and runs the main job outside the checkout.
# The three builds share one target directory, so only the first compiles the dependencies.
#
# Usage: scripts/check-install.sh [wheel] [pip] [cargo]    (all three by default)
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$checkout" rev-parse HEAD)
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
export CARGO_TARGET_DIR
unset PYTHONPATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$checkout/examples/blocks" "$scratch/blocks"
cd "$scratch"

# Installs the given package into a new environment, then packs, scans and queries with it.
check_package() {
    python3 -m venv --clear environment
    environment/bin/pip install --quiet "$1"
    environment/bin/python - <<'PYTHON'
import importlib.resources
import importlib.util

import silverpack

assert importlib.resources.files(silverpack).joinpath("py.typed").is_file()
assert importlib.util.find_spec("pyspark_silverpack")
assert silverpack.pack("blocks", "python.svp", force=True).samples == 241_740
source = silverpack.open("python.svp")
tables = (it.scan("node_load1").to_arrow().to_pydict() for it in (source, silverpack.open("blocks")))
assert next(tables) == next(tables)
count = source.sql("select count(*) as n from samples where __name__ = 'node_load1'").to_arrow()
assert count.to_pylist() == [{"n": 278}]
PYTHON
}

check_wheel() {
    python3 -m venv builder
    builder/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
    check_package wheels/silverpack-*-abi3-*.whl
}

check_pip() {
    check_package "git+file://$checkout@$commit"
}

check_cargo() {
    cargo install --locked --root cargo --git "file://$checkout" --rev "$commit" silverpack-cli
    local silverpack=cargo/bin/silverpack
    $silverpack pack blocks -o command.svp
    $silverpack verify command.svp
    $silverpack scan blocks -o blocks.csv
    $silverpack scan command.svp | cmp - blocks.csv
    $silverpack sql command.svp -c "select count(*) from samples where __name__ = 'node_load1'" | grep -x 278
}

[ $# -gt 0 ] || set -- wheel pip cargo
for way in "$@"; do
    # Cargo takes what it once built from a git checkout as current, even for another commit.
    cargo clean --quiet --release --workspace --manifest-path "$checkout/Cargo.toml"
    "check_$way"
    echo "$way: installed, and ran the job"
done
