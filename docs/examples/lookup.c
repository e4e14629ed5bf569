/* Asks the daemon at $ATDB_SERVER how best to run a product and a convolution on a named device.
 * Needs neither a GPU nor CUDA.
 *
 *   cc lookup.c $(pkg-config --cflags --libs atdb) -o lookup
 *   ./lookup 'NVIDIA H100 80GB HBM3 sm_9.0 80GiB 132SM' 130100 91900 */
#include <atdb/atdb.h>

#include <stdio.h>
#include <stdlib.h>

static const atdb_gemm product = {
    .struct_size = sizeof product, .m = 1024, .n = 1024, .k = 1024, .a_type = ATDB_BF16};

static const atdb_conv convolution = {.struct_size = sizeof convolution,
                                      .n = 128,
                                      .c = 64,
                                      .k = 64,
                                      .input = {56, 56},
                                      .filter = {3, 3},
                                      .pad = {1, 1},
                                      .layout = ATDB_NHWC,
                                      .dtype = ATDB_BF16};

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: %s DEVICE CUBLASLT_VERSION CUDNN_VERSION\n", argv[0]);
        return 2;
    }
    atdb_client_options options = {.struct_size = sizeof options,
                                   .timeout_ms = 10000,
                                   .device = argv[1],
                                   .cublaslt_version = (uint32_t)strtoul(argv[2], NULL, 10),
                                   .cudnn_version = (uint32_t)strtoul(argv[3], NULL, 10)};
    const atdb_query queries[2] = {{.struct_size = sizeof *queries, .gemm = &product},
                                   {.struct_size = sizeof *queries, .conv = &convolution}};
    atdb_answer answers[2] = {{.struct_size = sizeof *answers}};
    atdb_client *client = NULL;
    atdb_error err;

    atdb_status status = atdb_client_open(&options, &client, &err);
    if (status == ATDB_OK)
        status = atdb_client_lookup_batch(client, queries, 2, NULL, answers, &err);
    atdb_client_close(client);
    if (status != ATDB_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }

    for (int i = 0; i < 2; i++) {
        const atdb_answer *answer = &answers[i];
        printf("%s: ", queries[i].gemm ? "product" : "convolution");
        if (answer->miss == ATDB_HIT)
            printf("%.1f us, against %.1f us untuned, with %s\n", (double)answer->time_ns / 1e3,
                   (double)answer->default_time_ns / 1e3, answer->recipe);
        else
            printf("no answer (%s)\n", atdb_miss_name((atdb_miss)answer->miss));
    }
    return 0;
}
