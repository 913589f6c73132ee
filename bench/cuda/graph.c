// The baseline for Troupe's graph figures: 128 small kernels from C, on device 0,
// in one chain and in 8 independent chains, each replayed as a CUDA graph and
// launched one by one on one stream. It prints one JSON object. A figure is the
// time to run all 128 and wait for them, and the median of 7 rounds.
//
//	nvcc -O2 graph.c -lcuda -o graph
//	cc -O2 -I"$CUDA_HOME/include" graph.c -lcuda -o graph
#include "common.h"

enum { KERNELS = 128, BRANCHES = 8, RUNS = 200 };

static CUdeviceptr buffers[BRANCHES];
static int n = THREADS;
// Kernel i works on buffer i % chains.
static int chains;
static CUgraphExec exec;
static long runs;
static double times[RUNS];

static void record(void) {
	CUgraph graph;
	CUgraphNode nodes[KERNELS];
	CHECK(cuGraphCreate(&graph, 0));
	for (int i = 0; i < KERNELS; i++) {
		void *args[] = {&buffers[i % chains], &n};
		CUDA_KERNEL_NODE_PARAMS params = {
			.func = tick,
			.gridDimX = 1, .gridDimY = 1, .gridDimZ = 1,
			.blockDimX = THREADS, .blockDimY = 1, .blockDimZ = 1,
			.kernelParams = args,
		};
		int follows = i >= chains;
		CHECK(cuGraphAddKernelNode(&nodes[i], graph, follows ? &nodes[i - chains] : NULL, follows, &params));
	}
	CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));
	CHECK(cuGraphUpload(exec, stream));
	CHECK(cuGraphDestroy(graph));
}

static double replay_us(void) {
	double start = now_us(), last = start;
	for (int run = 0; run < RUNS; run++, runs++) {
		CHECK(cuGraphLaunch(exec, stream));
		CHECK(cuStreamSynchronize(stream));
		double end = now_us();
		times[run] = end - last;
		last = end;
	}
	return (last - start) / RUNS;
}

static double replay_p99_us(void) {
	replay_us();
	return percentile(times, RUNS, 99);
}

static double launch_us(void) {
	double start = now_us();
	for (int run = 0; run < RUNS; run++, runs++) {
		for (int i = 0; i < KERNELS; i++) {
			void *args[] = {&buffers[i % chains], &n};
			CHECK(cuLaunchKernel(tick, 1, 1, 1, THREADS, 1, 1, 0, stream, args, NULL));
		}
		CHECK(cuStreamSynchronize(stream));
	}
	return (now_us() - start) / RUNS;
}

// Prints the figures of one shape, with keys that start with its name.
static void measure(const char *name, int width) {
	chains = width;
	runs = 0;
	for (int i = 0; i < chains; i++) CHECK(cuMemsetD32Async(buffers[i], 0, THREADS, stream));
	record();
	double replay = median(replay_us);
	double replay_p99 = median(replay_p99_us);
	double launch = median(launch_us);
	CHECK(cuGraphExecDestroy(exec));
	for (int i = 0; i < chains; i++) {
		float counts[THREADS];
		CHECK(cuMemcpyDtoH(counts, buffers[i], sizeof counts));
		for (int j = 0; j < THREADS; j++)
			if (counts[j] != runs * KERNELS / chains) fail("tick", "wrong result");
	}
	printf("\"%s_replay_us\": %.2f, \"%s_replay_p99_us\": %.2f, \"%s_launch_us\": %.2f", name, replay, name, replay_p99, name, launch);
}

int main(void) {
	open_device();
	for (int i = 0; i < BRANCHES; i++) CHECK(cuMemAlloc(&buffers[i], THREADS * sizeof(float)));
	printf("{");
	measure("chain", 1);
	printf(", ");
	measure("branches", BRANCHES);
	printf("}\n");
	return 0;
}
