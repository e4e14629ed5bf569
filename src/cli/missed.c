#include "cli/missed.h"

#include "cli/output/output.h"
#include "record/miss.h"
#include "record/plan_block.h"

#include <string.h>
#include <unistd.h>

/* A worker here may load the folders that the list names, so they count only from our own socket.
 */
static atdb_status fetch_all(atdb_cli *cli, const char *path, Atdb__MissList **out, atdb_error *err)
{
    ATDB_TRY(atdb_cli_connect(cli, err));
    atdb_http_request request = {.path = path,
                                 .reply_type = &atdb__miss_list__descriptor,
                                 .needs_trust = *atdb_http_endpoint(cli->http)->socket};
    atdb_status status = atdb_cli_call(cli, &cli->arena, request, out, err);
    if (status == ATDB_ERR_DENIED && request.needs_trust) {
        request.needs_trust = false;
        status = atdb_cli_call(cli, &cli->arena, request, out, err);
    }
    for (size_t i = 0; status == ATDB_OK && !request.needs_trust && i < (*out)->n_misses; i++)
        (*out)->misses[i]->libs = "";
    return status;
}

static atdb_status fetch(atdb_cli *cli, const char *path, Atdb__MissList **out, atdb_error *err)
{
    ATDB_TRY(fetch_all(cli, path, out, err));
    const char *device = cli->given[ATDB_OPT_DEVICE];
    size_t kept = 0;
    for (size_t i = 0; i < (*out)->n_misses; i++)
        if (!device || strcasestr((*out)->misses[i]->device, device))
            (*out)->misses[kept++] = (*out)->misses[i];
    (*out)->n_misses = kept;
    return ATDB_OK;
}

atdb_status atdb_missed_fetch(atdb_cli *cli, Atdb__MissList **out, atdb_error *err)
{
    return fetch(cli, "/v1/misses", out, err);
}

atdb_status atdb_missed_fetch_singly(atdb_cli *cli, Atdb__MissList **out, atdb_error *err)
{
    return fetch(cli, "/v1/misses?singly=1", out, err);
}

void atdb_missed_say_none_are_shared(const atdb_cli *cli)
{
    if (cli->given[ATDB_OPT_SHARED_DIR] && cli->daemon_is_private)
        atdb_say(stderr, "atdb: the shared folder keeps no misses; `atdb run --tune` checks and "
                         "tunes a job's own");
}

atdb_status atdb_missed_item(const Atdb__MissedProblem *miss, atdb_list_item *out, atdb_error *err)
{
    *out = (atdb_list_item){.name = "", .count = (int64_t)miss->count};
    return atdb_problem_decode(miss->problem, &out->problem, err);
}

static bool is_own(const Atdb__MissedProblem *miss)
{
    bool own = !miss->n_users;
    for (size_t i = 0; i < miss->n_users; i++)
        own |= miss->users[i] == getuid();
    return own;
}

static size_t keep_if(Atdb__MissList *misses, bool (*wanted)(const Atdb__MissedProblem *))
{
    const size_t all = misses->n_misses;
    misses->n_misses = 0;
    for (size_t i = 0; i < all; i++)
        if (wanted(misses->misses[i]))
            misses->misses[misses->n_misses++] = misses->misses[i];
    return all - misses->n_misses;
}

size_t atdb_missed_keep_own(Atdb__MissList *misses)
{
    return keep_if(misses, is_own);
}

static bool recurs(const Atdb__MissedProblem *miss)
{
    return !miss->one_off;
}

size_t atdb_missed_drop_one_offs(Atdb__MissList *misses)
{
    return keep_if(misses, recurs);
}

Atdb__Problem *atdb_group_problem(atdb_arena *arena, const atdb_group *group, size_t index)
{
    return group->misses ? group->misses[index]->problem
                         : atdb_problem_encode(arena, &group->list.items[index].problem);
}

static bool go_together(const Atdb__MissedProblem *a, const Atdb__MissedProblem *b)
{
    return atdb_misses_are_alike(a, b) &&
           atdb_is_plan_block(a->problem) == atdb_is_plan_block(b->problem);
}

atdb_status atdb_missed_take_group(atdb_arena *arena, Atdb__MissList *misses, atdb_group *out,
                                   atdb_error *err)
{
    const Atdb__MissedProblem *first = misses->misses[0];
    size_t alike = 0;
    for (size_t i = 0; i < misses->n_misses; i++)
        alike += go_together(misses->misses[i], first);
    if (!(out->misses = atdb_arena_alloc(arena, alike, sizeof(Atdb__MissedProblem *))))
        return atdb_fail_nomem(err);
    size_t left = 0;
    for (size_t i = 0; i < misses->n_misses; i++) {
        atdb_list_item item;
        if (!go_together(misses->misses[i], first)) {
            misses->misses[left++] = misses->misses[i];
            continue;
        }
        out->misses[atdb_group_size(out)] = misses->misses[i];
        if (atdb_is_plan_block(first->problem)) {
            out->block_count++;
            continue;
        }
        ATDB_TRY(atdb_missed_item(misses->misses[i], &item, err));
        ATDB_TRY(atdb_list_add(&out->list, &item, err));
    }
    misses->n_misses = left;
    return ATDB_OK;
}
