#!/usr/bin/env bash
# `orders run` in an empty folder, installed from a wheel and from a git URL.
# Not part of `make test`, because it needs the package index.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
uv=$repo/.tools/uv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$uv" build --quiet --wheel --out-dir "$work/dist" "$repo"
for source in "$work"/dist/*.whl "git+file://$repo"; do
    folder=$(mktemp -d "$work/try.XXXX")
    "$uv" venv --quiet --python "$repo/.venv/bin/python" "$folder/venv"
    "$uv" pip install --quiet --python "$folder/venv" "$source"
    mkdir "$folder/empty"
    (cd "$folder/empty" && ../venv/bin/orders run >/dev/null && ../venv/bin/orders verify >/dev/null)
    echo "installed from ${source##*/}: the day is published and verified"
done
