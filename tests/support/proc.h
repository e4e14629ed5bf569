/* What /proc says of a process. */
#ifndef ATDB_TESTS_PROC_H
#define ATDB_TESTS_PROC_H

#include <stdint.h>
#include <sys/types.h>

/* The number after `name` on the line that starts with it; UINT64_MAX if there is none. */
uint64_t test_proc_number(const char *folder, const char *file, const char *name);

/* Resident memory that no file backs: the heap and the stacks, but not the store's map. It is 0
 * once the process has exited. */
long test_heap_kib(pid_t pid);

/* Sends SIGSTOP, and waits for it to take effect. Until then other threads go on answering. */
void test_suspend(pid_t pid);

#endif
