#include "cli/audit/program_macros.h"

#include <inttypes.h>

#include "gpu/lt_descriptors.h"
#include "problem/conv/conv.h"
#include "problem/gemm/fp8.h"
#include "problem/gemm/gemm.h"

static const struct {
    const char *of_cuda, *of_cudnn;
    int exponent_bits, fraction_bits;
} formats[] = {[ATDB_FP16] = {"CUDA_R_16F", "CUDNN_DATA_HALF", 5, 10},
               [ATDB_BF16] = {"CUDA_R_16BF", "CUDNN_DATA_BFLOAT16", 8, 7},
               [ATDB_FP32] = {"CUDA_R_32F", "CUDNN_DATA_FLOAT", 8, 23},
               [ATDB_FP64] = {"CUDA_R_64F", "CUDNN_DATA_DOUBLE", 11, 52},
               [ATDB_FP8_E4M3] = {"CUDA_R_8F_E4M3", NULL, 4, 3},
               [ATDB_FP8_E5M2] = {"CUDA_R_8F_E5M2", NULL, 5, 2}};

static void define_number(FILE *to, const char *name, int64_t value)
{
    fprintf(to, "#define %s %" PRId64 "\n", name, value);
}

static void print_list(FILE *to, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fprintf(to, "%s%" PRId64, i ? ", " : "", values[i]);
}

static void define_list(FILE *to, const char *name, const int64_t *values, size_t count)
{
    fprintf(to, "#define %s ", name);
    print_list(to, values, count);
    fputc('\n', to);
}

static void define_format(FILE *to, const char *name, atdb_kind kind, atdb_dtype dtype)
{
    fprintf(to, "#define %s %s, %d, %d\n", name,
            kind == ATDB_KIND_CONV ? formats[dtype].of_cudnn : formats[dtype].of_cuda,
            formats[dtype].exponent_bits, formats[dtype].fraction_bits);
}

static void define_matrix(FILE *to, const atdb_gemm *gemm, atdb_operand operand)
{
    const atdb_matrix m = atdb_gemm_matrix(gemm, operand);
    const int64_t layout[] = {m.rows, m.columns, m.ld, m.stride, m.alignment};
    fprintf(to, "#define MATRIX_%c {%s, %d, %d}, ", "ABCD"[operand], formats[m.dtype].of_cuda,
            formats[m.dtype].exponent_bits, formats[m.dtype].fraction_bits);
    print_list(to, layout, ATDB_COUNT(layout));
    fputc('\n', to);
}

static void define_scales(FILE *to, const char *name, const atdb_gemm *gemm, atdb_operand input)
{
    const atdb_scale_grid grid = atdb_fp8_scale_grid(gemm, input);
    const int32_t mode =
        atdb_cublaslt_scale_mode(input == ATDB_A ? gemm->a_scaling : gemm->b_scaling);
    const int64_t fields[] = {mode,      grid.rows, grid.terms, grid.row_stride, grid.term_stride,
                              grid.count};
    define_list(to, name, fields, ATDB_COUNT(fields));
}

void atdb_program_define_gemm(FILE *to, const atdb_gemm *gemm, const Atdb__DefaultCall *call)
{
    static const char *const computes[] = {[ATDB_COMPUTE_FP32] = "32F",
                                           [ATDB_COMPUTE_TF32] = "32F_FAST_TF32",
                                           [ATDB_COMPUTE_FP64] = "64F",
                                           [ATDB_COMPUTE_FP16] = "16F"};
    define_number(to, "K", gemm->k);
    define_number(to, "BATCH", gemm->batch);
    define_number(to, "TRANS_A", gemm->trans_a);
    define_number(to, "TRANS_B", gemm->trans_b);
    define_number(to, "BETA", gemm->beta_nonzero);
    define_number(to, "OUT_OF_PLACE", gemm->out_of_place);
    define_number(to, "DEVICE_SCALARS", gemm->device_scalars);
    define_number(to, "BIAS_ALIGNMENT", gemm->align_bias);
    define_number(to, "SM_TARGET", gemm->sm_target);
    define_number(to, "FAST_ACCUM", gemm->fast_accum);
    define_number(to, "SCALED", gemm->scaled);
    define_number(to, "D_SCALED", gemm->d_scaled);
    define_number(to, "AMAX", gemm->amax);
    define_number(to, "CLASSIC", call->classic);
    define_number(to, "OWN_WORKSPACE", call->own_workspace);
    define_number(to, "WORKSPACE_BYTES", call->workspace_bytes);
    define_number(to, "FULL_PRECISION_SUMS", call->full_precision_sums);
    fprintf(to, "#define COMPUTE CUBLAS_COMPUTE_%s\n", computes[gemm->compute]);
    define_format(to, "SCALAR", ATDB_KIND_GEMM, atdb_gemm_scale_type(gemm));
    for (int operand = ATDB_A; operand < ATDB_OPERANDS; operand++)
        define_matrix(to, gemm, operand);
    define_scales(to, "SCALES_A", gemm, ATDB_A);
    define_scales(to, "SCALES_B", gemm, ATDB_B);
}

static void define_tensor(FILE *to, const char *name, atdb_tensor tensor)
{
    fprintf(to, "#define TENSOR_%s {", name);
    print_list(to, tensor.sizes, tensor.rank);
    fputs("}, {", to);
    print_list(to, tensor.strides, tensor.rank);
    fprintf(to, "}, %" PRIu32 "\n", tensor.alignment);
}

static void define_direction(FILE *to, atdb_direction direction)
{
    static const struct {
        const char *name, *in_attributes, *x, *w, *y;
    } names[] = {[ATDB_FWD] = {"FORWARD", "FORWARD", "X", "W", "Y"},
                 [ATDB_DGRAD] = {"BACKWARD_DATA", "BWD_DATA", "DX", "W", "DY"},
                 [ATDB_WGRAD] = {"BACKWARD_FILTER", "BWD_FILTER", "X", "DW", "DY"}};
    fprintf(to,
            "#define DIRECTION %s\n"
            "#define OPERATION CUDNN_BACKEND_OPERATION_CONVOLUTION_%s_DESCRIPTOR\n"
            "#define ATTRIBUTE(name) CUDNN_ATTR_OPERATION_CONVOLUTION_%s_##name\n"
            "#define OPERANDS ATTRIBUTE(%s), ATTRIBUTE(%s), ATTRIBUTE(%s)\n",
            names[direction].name, names[direction].name, names[direction].in_attributes,
            names[direction].x, names[direction].w, names[direction].y);
}

void atdb_program_define_conv(FILE *to, const atdb_conv *conv, const atdb_engine_config *pick)
{
    define_direction(to, conv->direction);
    define_number(to, "RANK", 2 + conv->dims);
    define_number(to, "GROUPS", conv->groups);
    define_list(to, "PADDINGS", conv->pad, conv->dims);
    define_list(to, "STEPS", conv->stride, conv->dims);
    define_list(to, "DILATIONS", conv->dilation, conv->dims);
    define_format(to, "FORMAT", ATDB_KIND_CONV, conv->dtype);
    define_format(to, "COMPUTE", ATDB_KIND_CONV, conv->dtype == ATDB_FP64 ? ATDB_FP64 : ATDB_FP32);
    define_tensor(to, "X", atdb_conv_tensor(conv, ATDB_X));
    define_tensor(to, "W", atdb_conv_tensor(conv, ATDB_W));
    define_tensor(to, "Y", atdb_conv_tensor(conv, ATDB_Y));
    define_number(to, "ENGINE_INDEX", pick->index);
    fputs("#define KNOBS", to);
    for (const atdb_knob *knob = pick->knobs; knob < pick->knobs + pick->knob_count; knob++)
        fprintf(to, " {%" PRId32 ", %" PRId32 "},", knob->type, knob->value);
    fputc('\n', to);
}
