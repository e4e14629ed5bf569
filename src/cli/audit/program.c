#include "cli/audit/program.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/embed.h"
#include "base/spool.h"
#include "cli/audit/program_macros.h"
#include "record/convert.h"
#include "record/wrong_defaults.h"

#define FIRST_LINE "/* Written by `atdb audit`. It exits with 1 if the library's result is wrong.\n"

/* Where a template takes the macros and the code for arrays. That is after its headers, whose
 * parameters have some of the macros' names. */
#define PLACE_OF_PROBLEM "@PROBLEM@\n"

ATDB_EMBED_TEXT(atdb_arrays_template, "src/cli/audit/templates/arrays.template");
ATDB_EMBED_TEXT(atdb_gemm_template, "src/cli/audit/templates/gemm.template");
ATDB_EMBED_TEXT(atdb_conv_template, "src/cli/audit/templates/conv.template");

/* Of a convolution: the pick that the first finding describes. Its kind is 0 if none is stored. */
static atdb_recipe wrong_pick_of(const Atdb__Result *result)
{
    for (size_t i = 0; i < result->n_rejected; i++)
        if (strcmp(result->rejected[i]->detail, (*result->wrong_defaults)->detail) == 0)
            return atdb_recipe_decode(result->rejected[i]->recipe);
    return (atdb_recipe){0};
}

bool atdb_program_can_show(const Atdb__Record *record)
{
    atdb_problem problem;
    const atdb_gemm *gemm = &problem.gemm;
    if (!record->result->n_wrong_defaults ||
        atdb_problem_decode(record->key->problem, &problem, NULL) != ATDB_OK)
        return false;
    if (problem.kind == ATDB_KIND_CONV)
        return !problem.conv.epilogue && wrong_pick_of(record->result).kind == ATDB_RECIPE_ENGINE;
    return (*record->result->wrong_defaults)->call && gemm->compute != ATDB_COMPUTE_INT32 &&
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

static void print_program(FILE *to, const Atdb__Record *record, const atdb_problem *problem)
{
    const bool is_conv = problem->kind == ATDB_KIND_CONV;
    const char *template = is_conv ? atdb_conv_template : atdb_gemm_template;
    const char *place = strstr(template, PLACE_OF_PROBLEM);
    fputs(FIRST_LINE " *\n", to);
    print_remark(to, record->device);
    print_remark(to, atdb_phrase_libraries(record->key->problem, record->key->versions).text);
    print_remark(to, atdb_phrase_subject(record->key->problem, NULL).text);
    print_remark(to, atdb_phrase_wrong_default(record).text);
    fprintf(to, " *\n *   nvcc -O2 THIS_FILE.c %s && ./a.out\n */\n%.*s",
            is_conv ? "-lcudnn" : "-lcublas -lcublasLt", (int)(place - template), template);
    if (is_conv) {
        const atdb_recipe pick = wrong_pick_of(record->result);
        atdb_program_define_conv(to, &problem->conv, &pick.engine);
    } else {
        atdb_program_define_gemm(to, &problem->gemm, (*record->result->wrong_defaults)->call);
    }
    fprintf(to, "\n%s\n%s", atdb_arrays_template, place + strlen(PLACE_OF_PROBLEM));
}

atdb_status atdb_program_write(const Atdb__Record *record, const char *path, atdb_error *err)
{
    atdb_problem problem;
    FILE *spool = NULL;
    ATDB_TRY(atdb_problem_decode(record->key->problem, &problem, err));
    ATDB_TRY(atdb_spool_open_in_memory(&spool, err));
    print_program(spool, record, &problem);
    const atdb_status status = atdb_spool_publish(spool, path, err);
    atdb_spool_close(&spool);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "%s", path);
    return status;
}
