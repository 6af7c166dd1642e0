#!/bin/sh
# Makes a folder that installs permway on a computer without a network. Run it where there is one.
# Usage: bundle.sh OUT [PYTHON_VERSION] [MACHINE]      The defaults are 3.11 and aarch64.
set -eu

out=${1:?usage: bundle.sh OUT [PYTHON_VERSION] [MACHINE]}
version=${2:-3.11}
machine=${3:-aarch64}
python=${PYTHON:-python3}
deploy=$(cd "$(dirname "$0")/.." && pwd)

[ ! -e "$out" ] || { echo "bundle.sh: $out exists already" >&2; exit 1; }
mkdir -p "$out/wheels"
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$out/wheels" "$deploy/.."
set -- "$out"/wheels/permway-*.whl
# These wheels need glibc 2.28, as in Debian 10 and later.
"$python" -m pip download --quiet --only-binary :all: --python-version "$version" --dest "$out/wheels" \
    --platform "manylinux_2_28_$machine" --platform "manylinux_2_27_$machine" \
    --platform "manylinux_2_24_$machine" --platform "manylinux2014_$machine" "$1[can]"
"$python" -m pip download --quiet --only-binary :all: --python-version "$version" --dest "$out" pip
cp "$deploy/offline/install.sh" "$deploy/systemd/permway.service" "$deploy/systemd/permway.sysusers" "$out"
(cd "$out" && sha256sum wheels/* pip-*.whl install.sh permway.service permway.sysusers >SHA256SUMS)
echo "Copy $out to the train, and run install.sh in it as root."
