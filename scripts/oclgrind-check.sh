#!/usr/bin/env bash
# Runs the tests of the OpenCL kernels under Oclgrind, and fails on any bad access or data
# race that it reports. It takes several minutes, as Oclgrind interprets each thread.
#
#   scripts/oclgrind-check.sh [PACKAGE...]
set -euo pipefail
cd "$(dirname "$0")/.."

export TROUPE_OPENCL_LIBRARY=${TROUPE_OPENCL_LIBRARY:-/usr/lib/oclgrind/liboclgrind-rt.so}
export TROUPE_REQUIRE=opencl OCLGRIND_DATA_RACES=1 RAPID_CHECKS=10
too_large='Past32Bits|Sweep|FullHD|LargeTensors|HugeWindow|Networks|Sorting//n=600001'

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
[ $# -gt 0 ] || set -- tensor cmd/demo/internal/filter onnx
for package in "$@"; do
  echo "== $package"
  go test -c -o "$scratch/test" "./$package"
  # Oclgrind reports on standard error, and carries on.
  if ! env -C "$package" "$scratch/test" -test.run '/^opencl$' -test.skip "$too_large" 2>"$scratch/findings" ||
    [ -s "$scratch/findings" ]; then
    head -100 "$scratch/findings" >&2
    exit 1
  fi
done
