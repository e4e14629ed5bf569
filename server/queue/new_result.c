#include "server/queue/new_result.h"

#include "record/plan_block.h"
#include "record/wrong_defaults.h"
#include "server/log.h"
#include "server/queue/misses.h"
#include "store/view.h"

static bool is_all_banned(atdb_txn *txn, atdb_arena *arena, const atdb_record *held)
{
    atdb_view view;
    atdb_record served;
    bool banned = atdb_view_open(txn, held->message->device, &view, NULL) == ATDB_OK &&
                  view.resolver.bans.count && atdb_kind_has(held->key.kind, ATDB_IS_TUNED) &&
                  atdb_resolve(&view.resolver, arena, &held->key, &served, NULL) == ATDB_OK &&
                  atdb_record_is_banned(served.message);
    atdb_view_close(&view);
    return banned;
}

atdb_status atdb_store_new_result(atdb_txn *txn, atdb_arena *arena, const atdb_record *record,
                                  bool again, atdb_kept *out, atdb_error *err)
{
    Atdb__Record *message = atdb_message_new(arena, &atdb__record__descriptor);
    if (!message)
        return atdb_fail_nomem(err);
    *message = *record->message;
    atdb_record held;
    atdb_record sealed;
    bool is_held =
        atdb_store_get(txn, arena, message->device, &record->key, &held, NULL) == ATDB_OK;
    bool replaces = is_held && (again || !atdb_record_is_live(held.message) ||
                                is_all_banned(txn, arena, &held));
    if ((record->key.member_kind == ATDB_KIND_CONV ||
         atdb_is_plan_block(record->key.message->problem)) &&
        !message->stock_setup_us)
        message->stock_setup_us = is_held && held.message->stock_setup_us
                                      ? held.message->stock_setup_us
                                      : atdb_misses_setup_us(txn, message->device, &record->key);
    message->generation = replaces ? held.message->generation + 1 : 0;
    ATDB_TRY(atdb_record_seal(arena, message, &sealed, err));
    ATDB_TRY(atdb_store_merge(txn, arena, &sealed, &out->merged, err));
    out->record = is_held && out->merged == ATDB_KEPT ? held.message : message;
    return ATDB_OK;
}

void atdb_log_if_default_is_wrong(const Atdb__Record *record)
{
    if (atdb_default_is_wrong(record))
        atdb_log(ATDB_ERROR, "wrong_default", "%s: %s %s", record->device,
                 atdb_wrong_default_notice_of(record).text, atdb_wrong_default_remedy(record));
}
