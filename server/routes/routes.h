/* The table of routes, and the handlers in it. Each handler's file is in routes/. */
#ifndef ATDB_SERVER_ROUTES_ROUTES_H
#define ATDB_SERVER_ROUTES_ROUTES_H

#include "server/http/request.h"

extern const atdb_route atdb_routes[]; /* ends with a row of zeroes */

/* Sets the request's route, and its captures as they stand in the path. */
atdb_status atdb_route_find(atdb_request *request, const char *method, const char *path,
                            atdb_error *err);

atdb_handler atdb_handle_lookup;
atdb_handler atdb_handle_find_artifact, atdb_handle_chunk;
atdb_handler atdb_handle_devices;
atdb_handler atdb_handle_results, atdb_handle_result, atdb_handle_ranges;
atdb_handler atdb_handle_search;
atdb_handler atdb_handle_tune, atdb_handle_job, atdb_handle_cancel;
atdb_handler atdb_handle_miss_report, atdb_handle_misses, atdb_handle_clear_misses;
atdb_handler atdb_handle_upload;
atdb_handler atdb_handle_export, atdb_handle_import;
atdb_handler atdb_handle_health, atdb_handle_metrics, atdb_handle_queue, atdb_handle_wrong_defaults;
atdb_handler atdb_handle_run_report, atdb_handle_runs;
atdb_handler atdb_handle_open_dashboard;
atdb_handler atdb_handle_page, atdb_handle_page_file;
atdb_handler atdb_handle_openapi;
atdb_handler atdb_handle_delete, atdb_handle_prune;
atdb_handler atdb_handle_deny, atdb_handle_alias;
atdb_handler atdb_handle_diff, atdb_handle_retune;
atdb_handler atdb_handle_explain;
atdb_handler atdb_handle_verify;
atdb_handler atdb_handle_fleet, atdb_handle_shared_folder;

/* What GET /v1/devices would say now, in the request's arena. */
atdb_status atdb_list_devices(atdb_request *request, Atdb__DeviceList *list, atdb_error *err);

/* ATDB_MISS, with a message, if the device is neither in the store nor one of the daemon's. */
atdb_status atdb_require_device(const atdb_request *request, atdb_txn *txn, const char *device,
                                atdb_error *err);

/* Fills in an empty device and versions with the daemon's own. May wait for a probe. */
atdb_status atdb_lookup_defaults(const atdb_request *request, const char **device,
                                 atdb_versions *versions, atdb_error *err);

/* The steps of POST /v1/tune: the GPU and libraries that the caller asks for, if it may; queueing;
 * and a 202 that has the job's address and any body. */
atdb_status atdb_tune_requirements(atdb_request *request, const Atdb__TuneRequest *body,
                                   atdb_requirements *out, atdb_error *err);
atdb_status atdb_tune_submit(atdb_request *request, const Atdb__TuneRequest *body, Atdb__Job **out,
                             atdb_error *err);
atdb_status atdb_reply_job(atdb_request *request, const Atdb__Job *job,
                           const ProtobufCMessage *body, atdb_error *err);

#endif
