#!/usr/bin/env bash
# Runs the GPU tests, and each benchmark beside its baseline, on a machine with CUDA.
#
#   scripts/gpu-check.sh [PART...]         build into build/gpu, and run
#   scripts/gpu-check.sh build DIR         only build, for a machine without Go
#   scripts/gpu-check.sh run DIR [PART...] run what was built, from a copy of the checkout
#
# The parts are: tests sanitize launch graph recovery chaos search memory python guest vulkan pocl twins onnx heal twocores exit.
# The default is all. The C baselines need cc and the CUDA headers (CUDA_HOME), and the
# parts memory, python, guest, twins, onnx, heal and twocores need PyTorch, CuPy, torchvision, timm, transformers and
# ONNX Runtime. The part twins leaves its figures for onnx, which runs on DEVICES: cuda:0,cpu:0.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

tested=(
  tests driver/cuda driver/opencl driver/vulkan driver/isolate onnx tests/exit
  tensor cmd/demo/internal/filter cmd/demo/internal/chaos cmd/demo/internal/measure cmd/demo examples/search
  examples/sharedlib/scale
)

build() (
  set -e
  mkdir -p "$bin"
  sh tests/exit/build.sh "$bin/exit"
  cc -O2 bench/opencl/launch.c -ldl -o "$bin/opencl-launch"
  cc -O2 bench/vulkan/launch.c -ldl -o "$bin/vulkan-launch" || echo "no Vulkan baseline: install libvulkan-dev" >&2
  CGO_ENABLED=1 go build -race=false -buildmode=c-shared -ldflags='-s -w' -o "$bin/libguest.so" ./driver/cuda/testdata/guest
  export CGO_ENABLED=0
  go build -ldflags='-s -w' -o "$bin/" ./cmd/demo ./bench/alloc ./bench/onnx ./examples/search
  for package in "${tested[@]}"; do
    go test -c -ldflags='-s -w' -o "$bin/${package##*/}.test" "./$package"
  done
)

failed=0
check() { "$@" || { echo "FAILED: $*" >&2; failed=1; }; }
bench() { check "$bin/demo" bench --json "$@"; }
baseline() {
  local cuda=${CUDA_HOME:-/usr/local/cuda}
  [ -x "$bin/cuda-$1" ] || check cc -O2 -I"$cuda/include" "bench/cuda/$1.c" -L"$cuda/lib64/stubs" -lcuda -o "$bin/cuda-$1"
  check "$bin/cuda-$1"
}

# Some tests make calls that the driver must refuse, so API errors are not findings.
sanitize() {
  check env -C "$1" TROUPE_REQUIRE=cuda compute-sanitizer --tool "$2" --error-exitcode 1 --report-api-errors no \
    --target-processes application-only "$bin/${1##*/}.test" "${@:3}"
}

part() {
  case $1 in
  tests)
    for package in "${tested[@]}"; do
      [ "$package" = tests/exit ] || check env -C "$package" TROUPE_REQUIRE="${TROUPE_REQUIRE:-cuda}" "$bin/${package##*/}.test"
    done
    ;;
  sanitize)
    sanitize driver/cuda memcheck -test.skip 'TestFault|4GiB'
    for package in tensor cmd/demo/internal/filter onnx; do
      sanitize "$package" memcheck -test.run '/^cuda$'
      # Under racecheck the largest cases would hold the card for many minutes.
      sanitize "$package" racecheck -test.run '/^cuda$' -test.skip 'Past32Bits|Past2GiB|LargestPicture|FullHD|LargeTensors|HugeWindow'
    done
    ;;
  launch) baseline launch && bench --device cuda:0 --only launch,memory,transfer && bench --device cuda:0 --isolate --only launch,transfer ;;
  graph) baseline graph && bench --device cuda:0 --only graph ;;
  recovery) bench --device cuda:0 --only recovery ;;
  chaos) check "$bin/demo" chaos --device cuda:0 --faults 50 --json ;;
  search) check "$bin/search" -device cuda:0 -n 1000000 ;;
  memory) check "$bin/alloc" --device cuda:0 "$bin/traces" && check python3 bench/alloc/torch_twin.py "$bin/traces" ;;
  python) check python3 bench/cuda/cupy_twin.py && check python3 bench/cuda/torch_twin.py ;;
  guest) check python3 driver/cuda/testdata/guest/host.py "$bin/libguest.so" ;;
  vulkan) check "$bin/vulkan-launch" cmd/demo/internal/measure/kernels.spv && bench --device vulkan:0 --only launch ;;
  pocl) check "$bin/opencl-launch" cpu && bench --device "${POCL_ID:-opencl:1}" --only launch ;;
  twins) check python3 bench/onnx/torch_twin.py "$nets" ;;
  onnx)
    # With an empty cache of compiled kernels, the time to build is a first start's.
    check python3 bench/onnx/torch_twin.py "$nets" --steps export &&
      check env CUDA_CACHE_PATH="$(mktemp -d "$bin/cache.XXXX")" "$bin/onnx" -devices "${DEVICES:-cuda:0,cpu:0}" -isolate "$nets"/*/ &&
      check "$bin/onnx" -devices cuda:0 -precision f16 -batch 32 -overlap -shapes 200 "$nets/bert"
    ;;
  heal)
    check python3 bench/onnx/torch_twin.py "$nets" bert --steps export &&
      check "$bin/onnx" -devices cuda:0 -faults 7 -gib 8 "$nets/bert" &&
      check "$bin/onnx" -devices cuda:0 -precision f16 -faults "${FAULTS:-1010}" -pause 550ms -limit 20m "$nets/bert"
    ;;
  twocores)
    check taskset -c 0,1 python3 bench/onnx/torch_twin.py "$nets" --steps export,cpu &&
      check taskset -c 0,1 "$bin/onnx" -devices cpu:0 "$nets"/*/
    ;;
  exit) check env -C tests/exit TROUPE_EXIT_PREBUILT="$bin/exit" "$bin/exit.test" ;;
  *) echo "there is no part \"$1\"" >&2 && failed=1 ;;
  esac
}

mode=both bin=$PWD/build/gpu
if [ "${1:-}" = build ] || [ "${1:-}" = run ]; then
  mode=$1 bin=$(realpath -m "${2:?a folder must follow $1}")
  shift 2
fi
if [ "$mode" != run ]; then
  build
  built=$?
  [ "$built" = 0 ] && [ "$mode" = both ] || exit "$built"
fi
[ $# -gt 0 ] || set -- tests sanitize launch graph recovery chaos search memory python guest vulkan pocl twins onnx heal twocores exit
nets=$bin/nets
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
for name in "$@"; do
  printf '\n== %s (%ds)\n' "$name" "$SECONDS"
  part "$name"
done
exit "$failed"
