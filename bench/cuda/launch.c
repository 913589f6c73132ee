// The baseline for Troupe's CUDA figures: the driver API from C, on device 0.
// It prints one JSON object. Each figure is the median of 7 rounds.
//
// Launches are timed twice: by cuLaunchKernel, and as Troupe makes them, by a graph
// whose nodes are set anew each time. The keys of the second start with "chained_".
//
//	nvcc -O2 launch.c -lcuda -o launch
//	cc -O2 -I"$CUDA_HOME/include" launch.c -lcuda -o launch
#include "common.h"

enum {
	LAUNCHES = 20000,
	CHAIN = 16,
	TRIPS = 5000,
	ALLOCS = 20000,
	ALLOC_BYTES = 4 << 20,
	COPY_BYTES = 256 << 20,
};

static CUdeviceptr x, block;
static void *host;
static long launched;
static double trips[TRIPS];

static int n = THREADS;
static void *args[] = {&x, &n};

// While exec is set, launch runs a chain of that many kernels.
static CUgraphExec exec;
static int length = 1;
static CUgraphNode nodes[CHAIN];
static CUDA_KERNEL_NODE_PARAMS node = {
	.gridDimX = 1, .gridDimY = 1, .gridDimZ = 1,
	.blockDimX = THREADS, .blockDimY = 1, .blockDimZ = 1,
	.kernelParams = args,
};

static void use_chain(int kernels) {
	CUgraph graph;
	CHECK(cuGraphCreate(&graph, 0));
	node.func = tick;
	length = kernels;
	for (int i = 0; i < length; i++) CHECK(cuGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : NULL, i > 0, &node));
	CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));
}

static void launch(void) {
	launched += length;
	if (!exec) {
		CHECK(cuLaunchKernel(tick, 1, 1, 1, THREADS, 1, 1, 0, stream, args, NULL));
		return;
	}
	for (int i = 0; i < length; i++) CHECK(cuGraphExecKernelNodeSetParams(exec, nodes[i], &node));
	CHECK(cuGraphLaunch(exec, stream));
}

static double launch_us(void) {
	double start = now_us();
	for (int i = 0; i < LAUNCHES; i += length) launch();
	CHECK(cuStreamSynchronize(stream));
	return (now_us() - start) / LAUNCHES;
}

static double round_trip_us(void) {
	double start = now_us(), last = start;
	for (int i = 0; i < TRIPS; i++) {
		launch();
		CHECK(cuStreamSynchronize(stream));
		double end = now_us();
		trips[i] = end - last;
		last = end;
	}
	return (last - start) / TRIPS;
}

static double round_trip_p99_us(void) {
	round_trip_us();
	return percentile(trips, TRIPS, 99);
}

static double alloc_free_us(void) {
	double start = now_us();
	for (int i = 0; i < ALLOCS; i++) {
		CUdeviceptr p;
		CHECK(cuMemAllocAsync(&p, ALLOC_BYTES, stream));
		CHECK(cuMemFreeAsync(p, stream));
	}
	CHECK(cuStreamSynchronize(stream));
	return (now_us() - start) / ALLOCS;
}

static double gbps_since(double start) {
	CHECK(cuStreamSynchronize(stream));
	return COPY_BYTES / (now_us() - start) / 1e3;
}

static double upload_gbps(void) {
	double start = now_us();
	CHECK(cuMemcpyHtoDAsync(block, host, COPY_BYTES, stream));
	return gbps_since(start);
}

static double download_gbps(void) {
	double start = now_us();
	CHECK(cuMemcpyDtoHAsync(host, block, COPY_BYTES, stream));
	return gbps_since(start);
}

static void set_up(void) {
	CUdevice device = open_device();
	CUmemoryPool pool;
	cuuint64_t keep_all = ~(cuuint64_t)0;
	// By default the pool gives its memory back at every synchronization.
	CHECK(cuDeviceGetDefaultMemPool(&pool, device));
	CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
	CHECK(cuMemAlloc(&block, COPY_BYTES));
	CHECK(cuMemAlloc(&x, THREADS * sizeof(float)));
	CHECK(cuMemsetD32Async(x, 0, THREADS, stream));
}

int main(void) {
	set_up();
	double pipelined = median(launch_us);
	double trip = median(round_trip_us);
	double trip_p99 = median(round_trip_p99_us);
	use_chain(CHAIN);
	double chained = median(launch_us);
	use_chain(1);
	double chained_trip = median(round_trip_us);
	double chained_trip_p99 = median(round_trip_p99_us);
	float counts[THREADS];
	CHECK(cuMemcpyDtoH(counts, x, sizeof counts));
	for (int i = 0; i < THREADS; i++)
		if (counts[i] != launched) fail("tick", "wrong result");
	double alloc_free = median(alloc_free_us);

	CHECK(cuMemAllocHost(&host, COPY_BYTES));
	memset(host, 1, COPY_BYTES);
	double up_pinned = median(upload_gbps);
	double down_pinned = median(download_gbps);
	CHECK(cuMemFreeHost(host));

	if (!(host = malloc(COPY_BYTES))) fail("malloc", "out of memory");
	memset(host, 1, COPY_BYTES);
	double up_pageable = median(upload_gbps);
	double down_pageable = median(download_gbps);
	free(host);

	printf("{\"launch_us\": %.3f, \"round_trip_us\": %.3f, \"round_trip_p99_us\": %.3f, \"alloc_free_us\": %.3f, "
	       "\"chained_launch_us\": %.3f, \"chained_round_trip_us\": %.3f, \"chained_round_trip_p99_us\": %.3f, "
	       "\"upload_pinned_gbps\": %.2f, \"download_pinned_gbps\": %.2f, "
	       "\"upload_pageable_gbps\": %.2f, \"download_pageable_gbps\": %.2f}\n",
	       pipelined, trip, trip_p99, alloc_free, chained, chained_trip, chained_trip_p99,
	       up_pinned, down_pinned, up_pageable, down_pageable);
	return 0;
}
