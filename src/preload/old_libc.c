/* A job may start programs under an older glibc than ours, as in a container, and the loader ends
 * any whose preloaded library asks for a symbol version that it lacks. The link therefore sends
 * each call of a function with a recent version here (--wrap), and these ask for none. */
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)

/* Weak, since before glibc 2.34 some are in libraries that a shell lacks. One that uses CUDA has
 * them.
 */
#define ANY_VERSION(name)                                                                          \
    __attribute__((weak)) extern __typeof__(name) any_##name;                                      \
    __asm__(".symver any_" #name "," #name "@")

#define FORWARD(type, name, to, parameters, arguments)                                             \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return to arguments;                                                                       \
    }

ANY_VERSION(dladdr);
ANY_VERSION(dlerror);
ANY_VERSION(dlinfo);
ANY_VERSION(dlopen);
ANY_VERSION(dlsym);
ANY_VERSION(glob64);
ANY_VERSION(pthread_getspecific);
ANY_VERSION(pthread_key_create);
ANY_VERSION(pthread_once);
ANY_VERSION(pthread_setspecific);
ANY_VERSION(strtoul);
ANY_VERSION(strtoull);

/* A process without the function has no other threads. */
static int run_once(pthread_once_t *once, void (*function)(void))
{
    enum { DONE = 2 }; /* glibc's own value, should its function be loaded later */
    if (any_pthread_once)
        return any_pthread_once(once, function);
    if (*once != DONE)
        function();
    *once = DONE;
    return 0;
}

/* musl lacks this. Its programs cannot use CUDA, but must still start. */
typedef void handler(void);
__attribute__((weak)) int __register_atfork(handler *before, handler *parent, handler *child,
                                            void *library);

static int note_fork_handlers(handler *before, handler *parent, handler *child)
{
    return __register_atfork ? __register_atfork(before, parent, child, NULL) : 0;
}

// clang-format off
FORWARD(int, dladdr, any_dladdr, (const void *at, Dl_info *info), (at, info))
FORWARD(char *, dlerror, any_dlerror, (void), ())
FORWARD(int, dlinfo, any_dlinfo, (void *handle, int request, void *out), (handle, request, out))
FORWARD(void *, dlopen, any_dlopen, (const char *path, int mode), (path, mode))
FORWARD(void *, dlsym, any_dlsym, (void *handle, const char *name), (handle, name))
FORWARD(int, glob64, any_glob64, (const char *pattern, int flags, int (*fail)(const char *, int), glob64_t *out),
        (pattern, flags, fail, out))
FORWARD(int, pthread_atfork, note_fork_handlers, (handler *before, handler *parent, handler *child), (before, parent, child))
FORWARD(void *, pthread_getspecific, any_pthread_getspecific, (pthread_key_t key), (key))
FORWARD(int, pthread_key_create, any_pthread_key_create, (pthread_key_t *key, void (*end)(void *)), (key, end))
FORWARD(int, pthread_setspecific, any_pthread_setspecific, (pthread_key_t key, const void *value), (key, value))
FORWARD(int, pthread_once, run_once, (pthread_once_t *once, void (*function)(void)), (once, function))
FORWARD(unsigned long, __isoc23_strtoul, any_strtoul, (const char *text, char **end, int base), (text, end, base))
FORWARD(unsigned long long, __isoc23_strtoull, any_strtoull, (const char *text, char **end, int base), (text, end, base))
FORWARD(long, fcntl64, syscall, (int fd, int command, long argument), (SYS_fcntl, fd, command, argument))
FORWARD(long, fstat64, syscall, (int fd, struct stat64 *out), (SYS_fstat, fd, out))
FORWARD(long, stat64, syscall, (const char *path, struct stat64 *out), (SYS_newfstatat, AT_FDCWD, path, out, 0))
// clang-format on

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
