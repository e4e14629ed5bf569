/* What the store already holds for a problem that may need tuning. A key is its canonical bytes,
 * and a record that cannot be read counts as none. */
#ifndef ATDB_SERVER_QUEUE_STORED_RESULT_H
#define ATDB_SERVER_QUEUE_STORED_RESULT_H

#include "server/queue/job.h"

/* Whether there is a live record that bans leave something of, and if so what it achieves. */
bool atdb_is_tuned(atdb_txn *txn, const char *device, atdb_bytes key, atdb_outcome *out);

/* Whether such a record of a range answers for it. */
bool atdb_is_in_tuned_range(atdb_txn *txn, atdb_arena *arena, const char *device,
                            const atdb_key *key);

/* As it is stored, in the arena; or NULL. */
const Atdb__Record *atdb_held_record(atdb_store *store, atdb_arena *arena, const char *device,
                                     const atdb_key *key);

/* The generation of a result that replaces whatever is held. */
uint64_t atdb_next_generation(atdb_txn *txn, const char *device, atdb_bytes key);

#endif
