// libscale multiplies arrays on a device. It opens a device on first use, and needs
// no clean-up call: a program may end while other threads are inside these functions.
// A driver that is starting, or running its compiler for the first time, survives that
// only if it is the main thread that exits, and that thread has loaded the library or
// called it once; scale_free(0) will do. Python programs need not see to either.
// As with any Go library, a child of fork must not call it.
//
// Any thread may call any function. One that returns a string returns NULL on success,
// and otherwise a message that lasts until the same thread's next call.
#ifndef SCALE_H
#define SCALE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t scale_handle;

// Compiles a kernel that multiplies by factor, on a device such as "cuda:0".
const char *scale_new(const char *device, int32_t factor, scale_handle *handle);

// Multiplies n numbers in place.
const char *scale_apply(scale_handle handle, float *x, size_t n);

// Optional: releases one kernel.
const char *scale_free(scale_handle handle);

// Optional: releases every device. Handles that are still alive then give errors,
// and scale_new starts afresh.
const char *scale_close(void);

#ifdef __cplusplus
}
#endif
#endif
