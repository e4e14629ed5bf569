#include "cli/audit/program.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/spool.h"
#include "gpu/lt_descriptors.h"
#include "problem/gemm/gemm.h"
#include "record/wrong_defaults.h"

#define FIRST_LINE "/* Written by `atdb audit`. It exits with 1 if the library's result is wrong.\n"

__asm__(".pushsection .rodata\n"
        "atdb_program_template:\n"
        ".incbin \"src/cli/audit/program.template\"\n"
        ".byte 0\n"
        ".popsection");
extern const char atdb_program_template[] __attribute__((visibility("hidden")));

static const char *const formats[] = {[ATDB_FP16] = ".type = CUDA_R_16F, 5, 10",
                                      [ATDB_BF16] = ".type = CUDA_R_16BF, 8, 7",
                                      [ATDB_FP32] = ".type = CUDA_R_32F, 8, 23",
                                      [ATDB_FP64] = ".type = CUDA_R_64F, 11, 52",
                                      [ATDB_FP8_E4M3] = ".type = CUDA_R_8F_E4M3, 4, 3",
                                      [ATDB_FP8_E5M2] = ".type = CUDA_R_8F_E5M2, 5, 2"};

static const char *const computes[] = {[ATDB_COMPUTE_FP32] = "32F",
                                       [ATDB_COMPUTE_TF32] = "32F_FAST_TF32",
                                       [ATDB_COMPUTE_FP64] = "64F",
                                       [ATDB_COMPUTE_FP16] = "16F"};

bool atdb_program_can_show(const Atdb__Record *record)
{
    atdb_problem problem;
    const atdb_gemm *gemm = &problem.gemm;
    return record->result->n_wrong_defaults && (*record->result->wrong_defaults)->call &&
           atdb_problem_decode(record->key->problem, &problem, NULL) == ATDB_OK &&
           problem.kind == ATDB_KIND_GEMM && gemm->compute != ATDB_COMPUTE_INT32 &&
           !gemm->device_scalars && !gemm->a_scaling && !gemm->c_type &&
           (gemm->epilogue == ATDB_EPILOGUE_NONE || gemm->epilogue == ATDB_EPILOGUE_BIAS);
}

atdb_status atdb_program_check_path(const char *path, atdb_error *err)
{
    struct stat info;
    char start[sizeof FIRST_LINE] = "";
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size)
        return ATDB_OK;
    FILE *file = fopen(path, "re");
    const bool is_ours = file && fgets(start, sizeof start, file) && strcmp(start, FIRST_LINE) == 0;
    if (file)
        fclose(file);
    return is_ours
               ? ATDB_OK
               : atdb_fail(err, ATDB_ERR_INVALID,
                           "%s holds something else; name another file, or pass --overwrite", path);
}

/* Text from a record must not end the comment, or continue a line. */
static void print_remark(FILE *to, const char *text)
{
    fputs(" * ", to);
    for (; *text; text++)
        fputc(isprint((unsigned char)*text) && !strchr("/\\?", *text) ? *text : ' ', to);
    fputc('\n', to);
}

static void print_problem(FILE *to, const atdb_gemm *gemm, const Atdb__DefaultCall *call)
{
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {{"K", gemm->k},
                   {"BATCH", gemm->batch},
                   {"TRANS_A", gemm->trans_a},
                   {"TRANS_B", gemm->trans_b},
                   {"BETA", gemm->beta_nonzero},
                   {"OUT_OF_PLACE", gemm->out_of_place},
                   {"BIAS_ALIGNMENT", gemm->align_bias},
                   {"SM_TARGET", gemm->sm_target},
                   {"FAST_ACCUM", gemm->fast_accum},
                   {"CLASSIC", call->classic},
                   {"OWN_WORKSPACE", call->own_workspace},
                   {"WORKSPACE_BYTES", call->workspace_bytes},
                   {"FULL_PRECISION_SUMS", call->full_precision_sums}};
    for (size_t i = 0; i < ATDB_COUNT(numbers); i++)
        fprintf(to, "#define %s %" PRId64 "\n", numbers[i].name, numbers[i].value);
    fprintf(to, "#define COMPUTE CUBLAS_COMPUTE_%s\n#define SCALE %s\n", computes[gemm->compute],
            formats[atdb_gemm_scale_type(gemm)]);
    for (int operand = ATDB_A; operand < ATDB_OPERANDS; operand++) {
        const atdb_matrix m = atdb_gemm_matrix(gemm, operand);
        fprintf(to,
                "#define MATRIX_%c %s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRIu32
                "\n",
                "ABCD"[operand], formats[m.dtype], m.rows, m.columns, m.ld, m.stride, m.alignment);
    }
}

/* The macros come after the headers, whose parameters have some of the same names. */
static void print_program(FILE *to, const Atdb__Record *record, const atdb_gemm *gemm)
{
    const char *body = strstr(atdb_program_template, "#define CHECK");
    fputs(FIRST_LINE " *\n", to);
    print_remark(to, record->device);
    print_remark(to, atdb_phrase_libraries(record->key->problem, record->key->versions).text);
    print_remark(to, atdb_phrase_subject(record->key->problem, NULL).text);
    print_remark(to, atdb_phrase_wrong_default(record).text);
    fprintf(to, " *\n *   nvcc THIS_FILE.c -lcublas -lcublasLt && ./a.out\n */\n%.*s",
            (int)(body - atdb_program_template), atdb_program_template);
    print_problem(to, gemm, (*record->result->wrong_defaults)->call);
    fprintf(to, "\n%s", body);
}

atdb_status atdb_program_write(const Atdb__Record *record, const char *path, atdb_error *err)
{
    atdb_problem problem;
    FILE *spool = NULL;
    ATDB_TRY(atdb_problem_decode(record->key->problem, &problem, err));
    ATDB_TRY(atdb_spool_open_in_memory(&spool, err));
    print_program(spool, record, &problem.gemm);
    const atdb_status status = atdb_spool_publish(spool, path, err);
    atdb_spool_close(&spool);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "%s", path);
    return status;
}
