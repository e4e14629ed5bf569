/* Surviving a file that changes under its map. A read past its end or from a failed disk is a
 * signal, and so is much that LMDB does with a damaged page. Within a guard either becomes an
 * error. */
#include "store/internal.h"

#include <setjmp.h>
#include <signal.h>

static _Thread_local sigjmp_buf *volatile escape;

static const int signals[] = {SIGBUS, SIGSEGV};
static struct sigaction earlier[ATDB_COUNT(signals)];

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    const bool is_fault = info->si_code > 0;
    if (escape && is_fault)
        siglongjmp(*escape, number);
    sigaction(number, &earlier[number == SIGSEGV], NULL);
    if (!is_fault) /* a fault happens again by itself */
        raise(number);
}

static void on_assertion(MDB_env *env, const char *message)
{
    (void)env;
    (void)message;
    if (escape)
        siglongjmp(*escape, SIGABRT);
}

void atdb_store_guard_prepare(atdb_store *store)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    const struct sigaction ours = {.sa_sigaction = on_signal,
                                   .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < ATDB_COUNT(signals); i++) {
        struct sigaction now;
        if (sigaction(signals[i], NULL, &now) == 0 && now.sa_sigaction != on_signal)
            sigaction(signals[i], &ours, &earlier[i]);
    }
    pthread_mutex_unlock(&mutex);
    mdb_env_set_assert(store->env, on_assertion);
}

static atdb_status run(atdb_access_step *work, void *context, atdb_error *err)
{
    sigjmp_buf here;
    switch (sigsetjmp(here, 0)) {
    case 0:
        escape = &here;
        return work(context, err);
    case SIGBUS:
        return atdb_fail(err, ATDB_ERR_DAMAGED,
                         "data.mdb has been cut short, or its disk has failed" ATDB_DAMAGE_ADVICE);
    default:
        return atdb_fail(err, ATDB_ERR_DAMAGED,
                         "data.mdb is damaged: LMDB could not follow a page" ATDB_DAMAGE_ADVICE);
    }
}

atdb_status atdb_store_guard(atdb_store *store, atdb_access_step *work, void *context,
                             atdb_error *err)
{
    atdb_error unwanted;
    err = err ? err : &unwanted;
    if (store->failed) {
        *err = store->failure;
        return ATDB_ERR_DAMAGED;
    }
    atdb_status status = run(work, context, err);
    escape = NULL;
    if (status == ATDB_ERR_DAMAGED && !atomic_exchange(&store->failing, true)) {
        store->failure = *err;
        store->failed = true;
    }
    return status;
}
