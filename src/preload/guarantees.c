#include "preload/guarantees.h"

#include "base/variable.h"
#include "preload/settings.h"
#include "preload/torch.h"

#include <dlfcn.h>
#include <link.h>

static atomic_bool asked_for[ATDB_GUARANTEES];

typedef bool flag_getter(const void *context);

static struct {
    _Atomic(flag_getter *) algorithms, cudnn;
    _Atomic(const void *) context; /* set last */
} torch;

void atdb_guarantees_note(atdb_guarantee asked)
{
    asked_for[asked] = true;
}

/* A PyTorch whose flags we cannot read may have them set. */
static void find_torch(void)
{
    void *library = dlopen(ATDB_TORCH_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (library) {
        const void *(*context)(void) = dlsym(library, ATDB_TORCH_CONTEXT);
        torch.algorithms = dlsym(library, ATDB_TORCH_DETERMINISTIC_ALGORITHMS);
        torch.cudnn = dlsym(library, ATDB_TORCH_DETERMINISTIC_CUDNN);
        if (context && torch.algorithms && torch.cudnn)
            torch.context = context();
        else
            atdb_guarantees_note(ATDB_GUARANTEE_DETERMINISM);
    }
    dlerror(); /* the job may be about to ask for its own */
}

static int read_load_count(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = object->dlpi_adds;
    return 1; /* every object gives the same */
}

/* Asked for a library that is not loaded, the loader tries each of its folders, which takes tens of
 * microseconds. So we ask again only once the process has loaded something more. */
static void find_torch_if_newly_loaded(void)
{
    static atomic_ullong searched_at;
    unsigned long long load_count = 0;
    dl_iterate_phdr(read_load_count, &load_count);
    if (load_count == searched_at)
        return;
    find_torch();
    searched_at = load_count; /* last, so that no other thread goes on without the answer */
}

void atdb_guarantees_refresh(void)
{
    static const struct {
        const char *name;
        atdb_guarantee asks_for;
    } variables[] = {
        {"CUBLAS_WORKSPACE_CONFIG", ATDB_GUARANTEE_DETERMINISM},
        {"CUBLAS_BATCH_INVARIANCE_FLAGS", ATDB_GUARANTEE_BATCH_INVARIANCE},
        {"VLLM_BATCH_INVARIANT", ATDB_GUARANTEE_BATCH_INVARIANCE},
        {"TORCHINDUCTOR_BATCH_INVARIANT", ATDB_GUARANTEE_BATCH_INVARIANCE},
    };
    for (size_t i = 0; i < ATDB_COUNT(variables); i++)
        if (atdb_variable_is_on(variables[i].name))
            atdb_guarantees_note(variables[i].asks_for);
    if (!torch.context && !asked_for[ATDB_GUARANTEE_DETERMINISM])
        find_torch_if_newly_loaded();
}

bool atdb_torch_is_deterministic_now(void)
{
    const void *context = torch.context;
    return context && (torch.algorithms(context) || torch.cudnn(context));
}

bool atdb_job_is_deterministic(void)
{
    if (!asked_for[ATDB_GUARANTEE_DETERMINISM] && atdb_torch_is_deterministic_now())
        atdb_guarantees_note(ATDB_GUARANTEE_DETERMINISM);
    return asked_for[ATDB_GUARANTEE_DETERMINISM];
}

atdb_guarantee atdb_guarantee_needing_stock(void)
{
    if (asked_for[ATDB_GUARANTEE_BATCH_INVARIANCE])
        return ATDB_GUARANTEE_BATCH_INVARIANCE;
    return atdb_job_is_deterministic() && !atdb_settings()->frozen ? ATDB_GUARANTEE_DETERMINISM
                                                                   : ATDB_GUARANTEE_NONE;
}
