#!/bin/sh
# Makes a folder that installs permway on a computer without a network. Run it where there is one.
# Usage: bundle.sh OUT [PYTHON_VERSION] [MACHINE]      The defaults are 3.11 and aarch64.
# pip picks some dependencies by the Python that runs it, so use Linux and the train's version (set PYTHON).
set -eu

out=${1:?usage: bundle.sh OUT [PYTHON_VERSION] [MACHINE]}
version=${2:-3.11}
machine=${3:-aarch64}
python=${PYTHON:-python3}
deploy=$(cd "$(dirname "$0")/.." && pwd)

[ ! -e "$out" ] || { echo "bundle.sh: $out exists already" >&2; exit 1; }
mkdir -p "$out/wheels"
trap '[ -f "$out/SHA256SUMS" ] || rm -rf "$out"' EXIT
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$out/wheels" "$deploy/.."
set -- "$out"/wheels/permway-*.whl
# These wheels need glibc 2.28, as in Debian 10 and later.
"$python" -m pip download --quiet --only-binary :all: --python-version "$version" --dest "$out/wheels" \
    --platform "manylinux_2_28_$machine" --platform "manylinux_2_27_$machine" \
    --platform "manylinux_2_24_$machine" --platform "manylinux2014_$machine" "$1[can]"
"$python" -m pip download --quiet --only-binary :all: --python-version "$version" --dest "$out" pip
cp "$deploy/offline/install.sh" "$deploy/systemd/permway.service" "$deploy/systemd/permway.sysusers" "$out"
# These are edited for each vehicle, so they have no hash.
cp -R "$deploy/udev" "$deploy/can" "$out"
(cd "$out" && sha256sum wheels/* pip-*.whl install.sh permway.service permway.sysusers >SHA256SUMS)
echo "Copy $out to the train, and run there as root: sh $(basename "$out")/install.sh"
