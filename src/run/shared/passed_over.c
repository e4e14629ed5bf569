#include "run/shared/passed_over.h"

#include <unistd.h>

void atdb_passed_over_note_untrusted(atdb_passed_over *all, const atdb_shared_file *file)
{
    atdb_passed_over_merge(
        all, &(atdb_passed_over){.has_untrusted = true, .untrusted_owner = file->owner});
}

void atdb_passed_over_merge(atdb_passed_over *all, const atdb_passed_over *more)
{
    if (!all->has_untrusted) {
        all->has_untrusted = more->has_untrusted;
        all->untrusted_owner = more->untrusted_owner;
    }
    if (!*all->damaged.text)
        all->damaged = more->damaged;
}

atdb_status atdb_passed_over_check_trust(const atdb_passed_over *all, const char *folder,
                                         atdb_error *err)
{
    if (!all->has_untrusted)
        return ATDB_OK;
    if (all->untrusted_owner == geteuid() || all->untrusted_owner == 0)
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "files in %s were passed over, since others can change them; run chmod "
                         "go-w on them",
                         folder);
    return atdb_fail(err, ATDB_ERR_DENIED,
                     "files of others in %s were passed over; make it a team's (chgrp -R GROUP; "
                     "chmod 2770), or add: --trust %u",
                     folder, (unsigned)all->untrusted_owner);
}

atdb_status atdb_passed_over_check_damage(const atdb_passed_over *all, const char *folder,
                                          atdb_error *err)
{
    if (!*all->damaged.text)
        return ATDB_OK;
    return atdb_fail(
        err, ATDB_ERR_DAMAGED,
        "records in %s/%s were passed over, since it is damaged or from a later release", folder,
        all->damaged.text);
}
