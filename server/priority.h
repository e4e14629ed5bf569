/* What lets a lookup have a processor at once while bulk work is under way. Each acts on the
 * calling thread and on whatever that starts, and is only advice to the kernel. */
#ifndef ATDB_SERVER_PRIORITY_H
#define ATDB_SERVER_PRIORITY_H

/* Short turns, which from Linux 6.12 come sooner. Its share of the processors stays the same. */
void atdb_priority_prompt(void);

/* Ten steps nicer, and it interrupts nobody when it wakes. This cannot be undone. */
void atdb_priority_bulk(void);

#endif
