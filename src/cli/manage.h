/* What the commands that manage a store share: naming records and devices, and calling routes. */
#ifndef ATDB_CLI_MANAGE_H
#define ATDB_CLI_MANAGE_H

#include "cli/filter.h"
#include "cli/output/records.h"
#include "cli/target.h"
#include "manage.pb-c.h"

/* A hash, or digits of one that name no file, as when it was cut short in copying. */
bool atdb_word_is_meant_as_hash(const char *word);
atdb_status atdb_cli_check_hash(atdb_cli *cli, const char *word, atdb_error *err);

/* For a command whose operands are hashes, a problem list, or one problem's flags. In the first
 * case `list` stays empty. */
atdb_status atdb_cli_read_subjects(atdb_cli *cli, atdb_list *list, atdb_error *err);

/* The device that `text` means, as for --device. One that the daemon does not know must be a whole
 * identifier of ours, so that a slip of the hand makes no new device. */
atdb_status atdb_cli_known_device(atdb_cli *cli, const char *text, atdb_identifier *out,
                                  atdb_error *err);

/* POST /v1/explain, for the device of --device if the request names none. In `arena`. */
atdb_status atdb_cli_explain(atdb_cli *cli, atdb_arena *arena, Atdb__ExplainRequest request,
                             Atdb__Explanation **out, atdb_error *err);

/* Checks --from or --to, and adds it to a route's query. */
atdb_status atdb_cli_query_versions(atdb_cli *cli, atdb_option_id flag, atdb_path *route,
                                    atdb_error *err);

/* The JSON line for a ban or an alias that was set or lifted, to be added to and printed. */
atdb_line atdb_line_of_change(const Atdb__RuleChange *change, bool lifted);

/* POSTs to a route, with ?dry_run=1 if the flag was given. The reply is in cli->arena. */
atdb_status atdb_cli_change(atdb_cli *cli, atdb_path route, const ProtobufCMessage *body,
                            const ProtobufCMessageDescriptor *reply_type, void *reply,
                            atdb_error *err);

/* Calls `visit` for each device of a survey, or for that of --device. */
typedef atdb_status atdb_device_visitor(const Atdb__DeviceSummary *device, void *context,
                                        atdb_error *err);
atdb_status atdb_cli_each_device(const atdb_cli *cli, const Atdb__DeviceList *held,
                                 atdb_device_visitor *visit, void *context, atdb_error *err);

/* GETs each page of "/v1/devices/{device}/" and `tail`, which has a query. The page dies when
 * `visit` returns, and `*next` is its field of that name. */
typedef atdb_status atdb_page_visitor(const void *page, const char **next, void *context,
                                      atdb_error *err);
atdb_status atdb_cli_each_page(atdb_cli *cli, const char *device, const atdb_path *tail,
                               const ProtobufCMessageDescriptor *type, atdb_page_visitor *visit,
                               void *context, atdb_error *err);

#endif
