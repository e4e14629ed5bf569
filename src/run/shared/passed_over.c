#include "run/shared/passed_over.h"

#include <unistd.h>

void atdb_passed_over_note(atdb_passed_over *all, const atdb_shared_file *file)
{
    if (file->trusted || file->stat_failed)
        atdb_passed_over_merge(all, &(atdb_passed_over){.damaged = file->name});
    else
        atdb_passed_over_merge(all, &(atdb_passed_over){.has_untrusted = true, .untrusted = *file});
}

void atdb_passed_over_merge(atdb_passed_over *all, const atdb_passed_over *more)
{
    if (!all->has_untrusted) {
        all->has_untrusted = more->has_untrusted;
        all->untrusted = more->untrusted;
    }
    if (!*all->damaged.text)
        all->damaged = more->damaged;
}

atdb_status atdb_passed_over_check_trust(const atdb_passed_over *all, const char *folder,
                                         atdb_error *err)
{
    if (!all->has_untrusted)
        return ATDB_OK;
    const atdb_shared_file *file = &all->untrusted;
    if (file->is_unreadable && file->is_teams)
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "files in %s were passed over, since its group cannot read them; have "
                         "user %u run chmod g+r on them",
                         folder, (unsigned)file->owner);
    if (file->is_remapped && !file->others_can_change)
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "files in %s were passed over, since its mount gives your files to user "
                         "%u, as NFS does root's; if you trust all who write there as that user, "
                         "add: --trust %u",
                         folder, (unsigned)file->owner, (unsigned)file->owner);
    if (!file->is_unreadable && (file->is_remapped || file->owner == geteuid() || file->owner == 0))
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "files in %s were passed over, since others can change them; run chmod "
                         "go-w on them, or if a mount sets their modes, close the folder to others "
                         "(chmod 2770)",
                         folder);
    return atdb_fail(err, ATDB_ERR_DENIED,
                     "files of others in %s were passed over; %s, or add: --trust %u", folder,
                     file->is_teams ? "join its group"
                                    : "make it a team's (chgrp -R GROUP; chmod -R g+r; chmod 2770)",
                     (unsigned)file->owner);
}

atdb_status atdb_passed_over_check_damage(const atdb_passed_over *all, const char *folder,
                                          atdb_error *err)
{
    if (!*all->damaged.text)
        return ATDB_OK;
    return atdb_fail(err, ATDB_ERR_DAMAGED,
                     "records in %s/%s were passed over, since it is unreadable, damaged or from a "
                     "later release",
                     folder, all->damaged.text);
}
