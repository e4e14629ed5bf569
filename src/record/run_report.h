/* The limits on reports of runs, in a daemon and in a shared folder alike. */
#ifndef ATDB_RECORD_RUN_REPORT_H
#define ATDB_RECORD_RUN_REPORT_H

#define ATDB_KEPT_RUNS 200
#define ATDB_MAX_RUN_REPORT_BYTES 8192

#endif
