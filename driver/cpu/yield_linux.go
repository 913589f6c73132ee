package cpu

import "golang.org/x/sys/unix"

// yieldCore lets another thread run, which on a crowded machine may be the one that is waited for.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
