#!/usr/bin/env bash
# Runs the GPU tests, or each benchmark beside its baseline, on a machine with an NVIDIA card.
#
#   scripts/gpu-check.sh [PART...]           build into build/gpu, and run
#   scripts/gpu-check.sh build DIR [PART...] only build, into one archive, for a machine without Go
#   scripts/gpu-check.sh run DIR [PART...]   run what was built, from a copy of the checkout
#
# The default parts test each package that has a GPU path, on CUDA, OpenCL and Vulkan, plain and isolated. They need
# compute-sanitizer, and the loaders of OpenCL and Vulkan:
#
#   kernels    tensor operations, ONNX with the zoo of TROUPE_TESTDATA, text and the filter
#   sanitize   those kernels and the CUDA back end under compute-sanitizer
#   runtime    the back ends, isolation, faults, the server and the demo
#   restarts   two rounds of the soak, and each way to exit once
#
# The parts sanitize-all and restarts-all take far longer, and these give the figures of docs/performance.md:
#
#   launch graph recovery chaos search memory python guest vulkan pocl twins onnx heal assert serve twocores
#
# Their C baselines need cc and the CUDA headers (CUDA_HOME). The parts memory, python, guest, twins, onnx, heal,
# serve and twocores need PyTorch, CuPy, torchvision, timm, transformers, sentence-transformers and ONNX Runtime.
# The part twins leaves its figures for onnx, which runs on DEVICES: cuda:0,cpu:0.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# No test of the first group loses a device, so many can share the card.
kernels=(tensor onnx text cmd/demo/internal/filter examples/sharedlib/scale)
runtime=(
  driver/isolate tests driver/vulkan driver/opencl driver/cuda cmd/demo/internal/chaos cmd/demo
  cmd/demo/internal/measure examples/search serve tests/exit .
)

binary() { echo "$bin/test-${1//[.\/]/-}"; }

build_tests() {
  sh tests/exit/build.sh "$bin/exit" || return
  for package in "${kernels[@]}" "${runtime[@]}"; do
    CGO_ENABLED=0 go test -c -ldflags='-s -w' -o "$(binary "$package")" "./$package" || return
  done
}

build_benchmarks() {
  cc -O2 bench/vulkan/launch.c -ldl -o "$bin/vulkan-launch" || echo "no Vulkan baseline: install libvulkan-dev" >&2
  cc -O2 bench/opencl/launch.c -ldl -o "$bin/opencl-launch" &&
    CGO_ENABLED=1 go build -race=false -buildmode=c-shared -ldflags='-s -w' -o "$bin/libguest.so" ./driver/cuda/testdata/guest &&
    CGO_ENABLED=0 go build -ldflags='-s -w' -o "$bin/" ./cmd/demo ./bench/alloc ./bench/onnx ./bench/serve ./examples/search
}

build() {
  local steps
  steps=$(printf '%s\n' "$@" | sed -E 's/^(kernels|runtime|(sanitize|restarts)(-all)?)$/tests/; t; s/.*/benchmarks/' | sort -u)
  mkdir -p "$bin"
  for step in $steps; do "build_$step" || exit; done
}

failed=0
check() { "$@" || { echo "FAILED: $*" >&2; failed=1; }; }
bench() { check "$bin/demo" bench --json "$@"; }
baseline() {
  local cuda=${CUDA_HOME:-/usr/local/cuda}
  [ -x "$bin/cuda-$1" ] || check cc -O2 -I"$cuda/include" "bench/cuda/$1.c" -L"$cuda/lib64/stubs" -lcuda -o "$bin/cuda-$1"
  check "$bin/cuda-$1" "${@:2}"
}

# job PACKAGE TOOL PATTERN [SKIP] runs some tests, under a tool of compute-sanitizer unless that is "plain".
job() {
  local under=() start=$SECONDS output
  # Some tests make calls that the driver must refuse, so API errors are not findings.
  [ "$2" = plain ] || under=(compute-sanitizer --tool "$2" --error-exitcode 1 --report-api-errors no --target-processes application-only)
  if output=$(env -C "$1" "${under[@]}" "$(binary "$1")" -test.run "$3" -test.skip "${4:-^$}" 2>&1) && [[ $output != *"no tests to run"* ]]; then
    echo "ok $((SECONDS - start))s $1 $2 $3"
  else
    printf 'FAILED %s\n%s\n' "$((SECONDS - start))s $1 $2 $3" "$output"
    return 1
  fi
}
export -f binary job

# together COUNT runs the jobs on its input, so many at a time.
together() { check xargs -L1 -P "$1" bash -c 'job "$@"' job; }

each_test() {
  for package in "$@"; do
    "$(binary "$package")" -test.list '^(Test|Example|Fuzz)' | sed "s|.*|$package plain ^&\$|" || echo "$package plain ."
  done
}

# restarts ROUNDS lists the jobs that open devices again and again.
restarts() {
  echo 'tests/exit plain ^TestExit$'
  for name in {,isolated-}{cuda,opencl,vulkan}; do echo "tests plain ^TestSoak\$/^$name\$/$1"; done
}

part() {
  case $1 in
  kernels) together 12 < <(each_test "${kernels[@]}") ;;
  # NVIDIA's driver opens one context at a time, and most of these tests open several.
  runtime) together 6 < <(each_test "${runtime[@]}" | grep -vE 'Test(Soak|Exit)\$') ;;
  # These rounds restart a device about ten times each, and some others do so two hundred times.
  restarts) TROUPE_SOAK_ROUNDS=5 TROUPE_EXIT_REPEAT=1 together 7 < <(restarts '^[14]$') ;;
  restarts-all) together 7 < <(restarts .) ;;
  sanitize)
    together 12 <<'END'
tensor memcheck EveryVariant/^cuda$/sm_90/^f16$
tensor memcheck EveryVariant/^cuda$/sm_90/^(bf16|f32)$
tensor memcheck EveryVariant/^cuda$/sm_90/^tf32$
tensor memcheck EveryVariant/^cuda$/sm_(86|75)/^f16$
tensor memcheck AttentionAndLayers/^cuda$/sm_90
tensor racecheck AttentionAndLayers/^cuda$/sm_90
onnx memcheck PublishedNetworks/^cuda$
onnx memcheck ZooInHalf/^cuda$
text memcheck (EveryPooling|DoesNotDepend)/^cuda$
cmd/demo/internal/filter memcheck TestSweep$/^cuda$
cmd/demo/internal/filter racecheck TestSweep$/^cuda$
driver/cuda memcheck . TestFault|4GiB
END
    ;;
  sanitize-all)
    for package in tensor cmd/demo/internal/filter onnx text; do
      check job "$package" memcheck '/^cuda$'
      # Under racecheck the largest cases would hold the card for many minutes.
      check job "$package" racecheck '/^cuda$' 'Past32Bits|Past2GiB|LargestPicture|FullHD|LargeTensors|HugeWindow'
    done
    ;;
  launch) baseline launch && bench --device cuda:0 --only launch,memory,transfer && bench --device cuda:0 --isolate --only launch,transfer ;;
  graph) baseline graph && bench --device cuda:0 --only graph ;;
  recovery) bench --device cuda:0 --only recovery ;;
  chaos) check "$bin/demo" chaos --device cuda:0 --faults 100 --json ;;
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
      check "$bin/onnx" -devices cuda:0 -precision f16 -faults "${FAULTS:-1010}" -pause 500ms -limit 20m "$nets/bert"
    ;;
  assert) baseline assert 7 0 0 && baseline assert 7 1 0 && CUDA_DEVICE_MAX_COPY_CONNECTIONS=1 baseline assert 7 1 0 && baseline assert 60 2 1 ;;
  serve) check python3 bench/serve/twin.py "$bin/text" && check "$bin/serve" -faults 5m "$bin/text" ;;
  twocores)
    check taskset -c 0,1 python3 bench/onnx/torch_twin.py "$nets" --steps export,cpu &&
      check taskset -c 0,1 "$bin/onnx" -devices cpu:0 "$nets"/*/
    ;;
  *) echo "there is no part \"$1\"" >&2 && failed=1 ;;
  esac
}

mode=both bin=$PWD/build/gpu
if [ "${1:-}" = build ] || [ "${1:-}" = run ]; then
  mode=$1 archive=${2:?a folder must follow $1}/binaries.tar.xz bin=$(mktemp -d)
  trap 'rm -rf "$bin"' EXIT
  shift 2
fi
[ $# -gt 0 ] || set -- kernels sanitize runtime restarts
case $mode in
both) build "$@" ;;
run) python3 -W ignore -m tarfile -e "$archive" "$bin" || exit ;;
build)
  build "$@"
  # The binaries share most of their bytes, which a window wider than any of them holds once.
  mkdir -p "${archive%/*}" && tar -C "$bin" --sort=name -c . | xz --lzma2=preset=0,dict=64MiB >"$archive"
  exit
  ;;
esac
nets=$bin/nets
export bin TROUPE_REQUIRE=${TROUPE_REQUIRE:-cuda,opencl,vulkan} TROUPE_EXIT_PREBUILT=$bin/exit
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
for name in "$@"; do
  printf '\n== %s (%ds)\n' "$name" "$SECONDS"
  part "$name"
done
printf '\n== %s (%ds)\n' "$([ "$failed" = 0 ] && echo passed || echo FAILED)" "$SECONDS"
exit "$failed"
