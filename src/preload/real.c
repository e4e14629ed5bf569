#include "preload/real.h"

#include "preload/guarantees.h"
#include "preload/settings.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>

enum { MAX_CALLERS = 64 };

#define FUNCTION_ROW(library, name) {ATDB_LIB_##library, #name},
static const struct {
    atdb_library_id library;
    const char *name;
} functions[ATDB_FUNCTIONS] = {ATDB_INTERCEPTED(FUNCTION_ROW)};

/* The code of one loaded object. Entries are only added, so reading takes no lock. */
typedef struct caller {
    atomic_uintptr_t end; /* set last */
    uintptr_t start;
    void *handle; /* keeps the object, and so its addresses, in place */
    _Atomic(void *) real[ATDB_FUNCTIONS];
    atomic_bool ours[ATDB_FUNCTIONS];
} caller;

static caller callers[MAX_CALLERS];
static caller unplaced; /* generated code, and objects past the limit */
static atomic_size_t caller_count;
static _Thread_local unsigned depth;

typedef struct placing {
    uintptr_t address, start, end;
    const char *name;
} placing;

static int place(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    placing *search = context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        uintptr_t start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
        uintptr_t end = start + object->dlpi_phdr[i].p_memsz;
        if (object->dlpi_phdr[i].p_type == PT_LOAD && search->address >= start &&
            search->address < end) {
            *search = (placing){search->address, start, end, object->dlpi_name};
            return 1;
        }
    }
    return 0;
}

static caller *find_caller(uintptr_t address)
{
    size_t count = caller_count;
    for (size_t i = 0; i < count && i < MAX_CALLERS; i++)
        if (address < callers[i].end && address >= callers[i].start)
            return &callers[i];

    placing search = {.address = address};
    if (count >= MAX_CALLERS || !dl_iterate_phdr(place, &search))
        return &unplaced;
    size_t index = caller_count++;
    if (index >= MAX_CALLERS)
        return &unplaced;
    callers[index].handle = *search.name ? dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    callers[index].start = search.start;
    callers[index].end = search.end;
    return &callers[index];
}

static bool is_our_own(const void *address)
{
    Dl_info theirs;
    Dl_info ours;
    return dladdr(address, &theirs) && dladdr(callers, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

static void resolve(caller *from, atdb_function function)
{
    atdb_library_id id = functions[function].library;
    const char *name = functions[function].name;
    void *library = NULL;
    void *tabled = atdb_library_open(id, &library, NULL) == ATDB_OK ? dlsym(library, name) : NULL;
    void *real = from->handle ? dlsym(from->handle, name) : NULL;
    if (!real || is_our_own(real))
        real = dlsym(RTLD_NEXT, name);
    if (!real)
        real = tabled;
    from->ours[function] = real && real == tabled && atdb_symbols_load(id, NULL) == ATDB_OK;
    if (atdb_settings()->on)
        atdb_guarantees_refresh();
    from->real[function] = real;
    dlerror(); /* the job may be about to ask for its own */
}

atdb_interception atdb_enter(atdb_function function, const void *return_address)
{
    bool on = atdb_settings()->on;
    caller *from = find_caller((uintptr_t)return_address);
    if (!from->real[function])
        resolve(from, function);
    bool outermost = depth++ == 0;
    return (atdb_interception){from->real[function], on && outermost && from->ours[function]};
}

void atdb_leave(void)
{
    depth--;
}
