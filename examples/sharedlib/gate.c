//go:build cgo && linux

// A Go program ends without running C's exit handlers, but a C program runs them, and
// those of a vendor's driver pull its compiler down under whichever thread is using it.
// So before any of them runs, the gate waits for the calls in progress and refuses new
// ones. It calls neither Go nor a driver, and releases nothing.
#define _GNU_SOURCE
#include "gate.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// A kernel that never ends must not keep the process from ending.
enum { PATIENCE_SECONDS = 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t idle = PTHREAD_COND_INITIALIZER;
static int calls;
static bool shut;
static pid_t owner;
static _Thread_local bool inside;

static void shut_gate(void) {
	// A child of fork has none of the other threads, and a thread that exits from a
	// signal handler in mid-call cannot wait for itself.
	if (getpid() != owner || inside) return;
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	pthread_mutex_lock(&lock);
	if (!shut) {
		shut = true;
		while (calls > 0 && pthread_cond_timedwait(&idle, &lock, &deadline) == 0) {}
	}
	pthread_mutex_unlock(&lock);
}

// Exit handlers run newest first, and a compiler adds its own while it works, so no
// handler can be sure to run before them. The destructors of the exiting thread do,
// and glibc runs those of the main thread at no other time.
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
extern void *__dso_handle;

static void main_thread_exits(void *unused) {
	(void)unused;
	shut_gate();
}

static void watch_main_thread(void) {
	static _Thread_local bool seen;
	if (!seen && gettid() == getpid()) __cxa_thread_atexit_impl(main_thread_exits, NULL, &__dso_handle);
	seen = true;
}

// In Python the main thread need never come here, but it runs Py_AtExit's functions.
extern int Py_IsInitialized(void) __attribute__((weak));
extern int Py_AtExit(void (*)(void)) __attribute__((weak));

static void watch_python(void) {
	if (gettid() != getpid() && Py_AtExit && Py_IsInitialized()) Py_AtExit(watch_main_thread);
}

// For an exit from an unwatched thread, the best there is: be newer than all but the
// handlers that are being added at that very time. Drivers add theirs early on.
void gate_renew(void) {
	static _Atomic int renewals;
	if (renewals < 1000) {
		renewals++;
		atexit(shut_gate);
	}
}

__attribute__((constructor)) static void open_gate(void) {
	owner = getpid();
	watch_main_thread();
	watch_python();
	gate_renew();
}

bool gate_enter(void) {
	watch_main_thread();
	inside = true;
	pthread_mutex_lock(&lock);
	bool open = !shut;
	calls += open;
	pthread_mutex_unlock(&lock);
	return inside = open;
}

void gate_leave(void) {
	pthread_mutex_lock(&lock);
	if (--calls == 0) pthread_cond_broadcast(&idle);
	pthread_mutex_unlock(&lock);
	inside = false;
}
