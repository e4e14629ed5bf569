#include "record/convert.h"
#include "problem/normalise.h"
#include "problem/range.h"

#include <string.h>

/* The fields that a struct and its message spell alike. */
// clang-format off
#define VERSIONS_FIELDS(X) X(cuda_major) X(cublaslt) X(cudnn)
#define LT_FIELDS(X)                                                                               \
    X(algorithm) X(tile) X(stages) X(split_k) X(reduction) X(swizzle) X(custom) X(inner) X(cluster)
#define PADDING_FIELDS(X) X(m) X(n) X(k) X(copied)
#define CANDIDATE_FIELDS(X)                                                                        \
    X(time_ns) X(spread_ns) X(workspace_bytes) X(scratch_bytes) X(library_pick)
#define DETAILS_FIELDS(X)                                                                          \
    X(memory_bytes) X(pci_device_id) X(clock_khz) X(memory_clock_khz) X(memory_bus_bits) X(l2_bytes)
// clang-format on

#define COPY(field) to->field = (__typeof__(to->field))from->field;

/* Where a message keeps one of its fields, and the count of a repeated one. */
typedef struct message_member {
    void *value;
    size_t *count;
} message_member;

static message_member member_of(const ProtobufCMessage *message, unsigned number)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    return (message_member){(char *)message + field->offset,
                            (size_t *)((char *)message + field->quantifier_offset)};
}

static size_t bytes_of(const atdb_field *field)
{
    return atdb_field_is_wide(field) ? sizeof(int64_t) : sizeof(uint32_t);
}

/* Leaves out any spans. */
static Atdb__Problem *encode_fields(atdb_arena *arena, const atdb_problem *problem)
{
    const atdb_fields *fields = atdb_problem_kinds[problem->kind]->fields;
    const void *body = atdb_problem_body(problem);
    Atdb__Problem *message = atdb_message_new(arena, &atdb__problem__descriptor);
    ProtobufCMessage *inner = atdb_message_new(
        arena, protobuf_c_message_descriptor_get_field(&atdb__problem__descriptor, problem->kind)
                   ->descriptor);
    if (!message || !inner)
        return NULL;
    message->kind_case = (Atdb__Problem__KindCase)problem->kind;
    *(ProtobufCMessage **)member_of(&message->base, problem->kind).value = inner;
    for (const atdb_field *field = fields->items; field < fields->items + fields->count; field++) {
        if (!field->number)
            continue;
        const message_member to = member_of(inner, field->number);
        if (field->axis) {
            *to.count = *atdb_fields_dims(fields, body);
            *(int64_t **)to.value =
                atdb_arena_copy(arena, atdb_field_in(field, body), *to.count * sizeof(int64_t));
        } else {
            memcpy(to.value, atdb_field_in(field, body), bytes_of(field));
        }
    }
    return arena->exhausted ? NULL : message;
}

Atdb__Problem *atdb_problem_encode(atdb_arena *arena, const atdb_problem *problem)
{
    if (!atdb_range_axes(problem))
        return encode_fields(arena, problem);
    Atdb__Problem *message = atdb_message_new(arena, &atdb__problem__descriptor);
    Atdb__Range *range = atdb_message_new(arena, &atdb__range__descriptor);
    if (!message || !range ||
        !(range->spans = atdb_arena_alloc(arena, ATDB_AXES, sizeof(Atdb__Span *))))
        return NULL;
    message->kind_case = ATDB__PROBLEM__KIND_RANGE;
    message->range = range;
    const Atdb__Problem *first = encode_fields(arena, problem);
    range->first_case = (Atdb__Range__FirstCase)problem->kind;
    range->gemm = first ? first->gemm : NULL; /* all members of the union are pointers */
    for (uint32_t axes = atdb_range_axes(problem); axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        Atdb__Span *span = range->spans[range->n_spans++] =
            atdb_message_new(arena, &atdb__span__descriptor);
        if (!span)
            return NULL;
        span->size = (char *)atdb_range_traits_of(problem)->axis_names[axis];
        span->last = problem->spans[axis].last;
        span->step = problem->spans[axis].step;
    }
    return arena->exhausted ? NULL : message;
}

/* The first list sets the number of dimensions. In later ones, a single number stands for every
 * dimension, and none for the default. */
static atdb_status decode_list(message_member from, const atdb_field *field, uint32_t *dims,
                               int64_t *to, atdb_error *err)
{
    const size_t count = *from.count;
    if (!*dims && (count < 1 || count > ATDB_MAX_CONV_DIMS))
        return atdb_fail(err, ATDB_ERR_INVALID, "%s has %zu sizes; it must have 1 to 3",
                         field->member, count);
    *dims = *dims ? *dims : (uint32_t)count;
    if (count > 1 && count != *dims)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s has %zu numbers, but input has %u",
                         field->member, count, *dims);
    for (uint32_t dim = 0; count && dim < *dims; dim++)
        to[dim] = (*(int64_t **)from.value)[count == 1 ? 0 : dim];
    return ATDB_OK;
}

/* From a Problem or a Range. */
static atdb_status decode_fields(const ProtobufCMessage *message, atdb_problem *out,
                                 atdb_error *err)
{
    const atdb_fields *fields = atdb_problem_kinds[out->kind]->fields;
    const ProtobufCMessage *inner = *(ProtobufCMessage **)member_of(message, out->kind).value;
    void *body = atdb_problem_body(out);
    for (const atdb_field *field = fields->items; field < fields->items + fields->count; field++) {
        if (field->number && field->axis)
            ATDB_TRY(decode_list(member_of(inner, field->number), field,
                                 atdb_fields_dims(fields, body), atdb_field_in(field, body), err));
        else if (field->number)
            memcpy(atdb_field_in(field, body), member_of(inner, field->number).value,
                   bytes_of(field));
    }
    return ATDB_OK;
}

static atdb_status decode_span(const Atdb__Span *span, atdb_problem *out, atdb_error *err)
{
    const atdb_names names = {atdb_range_traits_of(out)->axis_names, ATDB_AXES};
    uint32_t axis = 0;
    ATDB_TRY(atdb_name_parse(&names, span->size, "a span's size", &axis, err));
    if (out->spans[axis].last)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s has two spans", span->size);
    if (span->last < 1 || span->last > ATDB_MAX_SIZE || span->step < 0 ||
        span->step > ATDB_MAX_SIZE)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "the last size and the step of %s must be 1 to %lld", span->size,
                         (long long)ATDB_MAX_SIZE);
    out->spans[axis] = (atdb_span){(int32_t)span->last, (int32_t)span->step};
    return ATDB_OK;
}

atdb_kind atdb_problem_member_kind(const Atdb__Problem *message)
{
    if (message && message->kind_case == ATDB__PROBLEM__KIND_RANGE)
        return (atdb_kind)message->range->first_case;
    return message ? (atdb_kind)message->kind_case : 0;
}

atdb_status atdb_problem_decode(const Atdb__Problem *message, atdb_problem *out, atdb_error *err)
{
    const Atdb__Range *range =
        message && message->kind_case == ATDB__PROBLEM__KIND_RANGE ? message->range : NULL;
    atdb_problem problem;
    memset(&problem, 0, sizeof problem);
    ATDB_TRY(atdb_refuse_unknown(message, err));
    problem.kind = atdb_problem_member_kind(message);
    if (message && atdb_kind_is_problem(problem.kind)) {
        ATDB_TRY(decode_fields(range ? &range->base : &message->base, &problem, err));
        for (size_t i = 0; range && i < range->n_spans; i++)
            ATDB_TRY(decode_span(range->spans[i], &problem, err));
    }
    ATDB_TRY(atdb_problem_normalise(&problem, err));
    memcpy(out, &problem, sizeof problem);
    return ATDB_OK;
}

Atdb__Versions *atdb_versions_encode(atdb_arena *arena, const atdb_versions *from)
{
    Atdb__Versions *to = atdb_message_new(arena, &atdb__versions__descriptor);
    if (to) {
        VERSIONS_FIELDS(COPY)
    }
    return to;
}

atdb_versions atdb_versions_decode(const Atdb__Versions *from)
{
    atdb_versions versions = {0};
    atdb_versions *to = &versions;
    if (from) {
        VERSIONS_FIELDS(COPY)
    }
    return versions;
}

static Atdb__LtConfig *encode_lt(atdb_arena *arena, const atdb_lt_config *from)
{
    Atdb__LtConfig *to = atdb_message_new(arena, &atdb__lt_config__descriptor);
    if (to) {
        LT_FIELDS(COPY)
    }
    return to;
}

static Atdb__Padding *encode_padding(atdb_arena *arena, const atdb_padding *from)
{
    static const atdb_lt_config none;
    Atdb__Padding *to = atdb_message_new(arena, &atdb__padding__descriptor);
    if (to) {
        PADDING_FIELDS(COPY)
        to->lt = encode_lt(arena, &from->lt);
        to->edge =
            memcmp(&from->edge, &none, sizeof none) != 0 ? encode_lt(arena, &from->edge) : NULL;
    }
    return to;
}

static Atdb__EngineConfig *encode_engine(atdb_arena *arena, const atdb_engine_config *from)
{
    Atdb__EngineConfig *to = atdb_message_new(arena, &atdb__engine_config__descriptor);
    Atdb__Knob **knobs = atdb_arena_alloc(arena, from->knob_count, sizeof(Atdb__Knob *));
    if (!to || !knobs)
        return NULL;
    to->index = from->index;
    to->knobs = knobs;
    to->n_knobs = from->knob_count;
    for (uint32_t i = 0; i < from->knob_count; i++) {
        knobs[i] = atdb_message_new(arena, &atdb__knob__descriptor);
        if (!knobs[i])
            return NULL;
        knobs[i]->type = from->knobs[i].type;
        knobs[i]->value = from->knobs[i].value;
    }
    return to;
}

static Atdb__Interleaving *encode_interleaving(atdb_arena *arena, const atdb_recipe *from)
{
    Atdb__Interleaving *to = atdb_message_new(arena, &atdb__interleaving__descriptor);
    if (to) {
        to->lt = encode_lt(arena, &from->lt);
        to->edge = encode_lt(arena, &from->edge);
    }
    return to;
}

Atdb__Recipe *atdb_recipe_encode(atdb_arena *arena, const atdb_recipe *recipe)
{
    Atdb__Recipe *message = atdb_message_new(arena, &atdb__recipe__descriptor);
    if (!message)
        return NULL;
    message->kind_case = (Atdb__Recipe__KindCase)recipe->kind;
    if (recipe->kind == ATDB_RECIPE_LT)
        message->lt = encode_lt(arena, &recipe->lt);
    else if (recipe->kind == ATDB_RECIPE_PADDED)
        message->padding = encode_padding(arena, &recipe->padding);
    else if (recipe->kind == ATDB_RECIPE_INTERLEAVED)
        message->interleaving = encode_interleaving(arena, recipe);
    else if (recipe->kind == ATDB_RECIPE_ENGINE)
        message->engine = encode_engine(arena, &recipe->engine);
    else if (recipe->kind == ATDB_RECIPE_LIBRARY)
        message->library = atdb_message_new(arena, &atdb__library_pick__descriptor);
    return arena->exhausted ? NULL : message;
}

static bool decode_lt(const Atdb__LtConfig *from, atdb_lt_config *to)
{
    if (from->inner > UINT16_MAX || from->cluster > UINT16_MAX)
        return false;
    LT_FIELDS(COPY)
    return true;
}

static bool decode_padding(const Atdb__Padding *from, atdb_padding *to)
{
    PADDING_FIELDS(COPY)
    return from->lt && decode_lt(from->lt, &to->lt) &&
           (!from->edge || decode_lt(from->edge, &to->edge));
}

static bool decode_interleaving(const Atdb__Interleaving *from, atdb_recipe *to)
{
    return from->lt && from->edge && decode_lt(from->lt, &to->lt) &&
           decode_lt(from->edge, &to->edge);
}

static bool decode_engine(const Atdb__EngineConfig *from, atdb_engine_config *to)
{
    if (from->n_knobs > ATDB_MAX_KNOBS || from->index != (int32_t)from->index)
        return false;
    to->index = (int32_t)from->index;
    to->knob_count = (uint32_t)from->n_knobs;
    for (size_t i = 0; i < from->n_knobs; i++) {
        const Atdb__Knob *knob = from->knobs[i];
        if (knob->value != (int32_t)knob->value || (i && knob->type <= to->knobs[i - 1].type))
            return false;
        to->knobs[i] = (atdb_knob){knob->type, (int32_t)knob->value};
    }
    return true;
}

atdb_recipe atdb_recipe_decode(const Atdb__Recipe *message)
{
    const atdb_recipe unknown = {0};
    atdb_recipe recipe = {0};
    if (!message || atdb_message_find_unknown(&message->base))
        return unknown;
    recipe.kind = message->kind_case;
    if (recipe.kind == ATDB_RECIPE_LT && decode_lt(message->lt, &recipe.lt))
        return recipe;
    if (recipe.kind == ATDB_RECIPE_PADDED && decode_padding(message->padding, &recipe.padding))
        return recipe;
    if (recipe.kind == ATDB_RECIPE_INTERLEAVED &&
        decode_interleaving(message->interleaving, &recipe))
        return recipe;
    if (recipe.kind == ATDB_RECIPE_ENGINE && decode_engine(message->engine, &recipe.engine))
        return recipe;
    return recipe.kind == ATDB_RECIPE_LIBRARY ? recipe : unknown;
}

static Atdb__Note *encode_notes(atdb_arena *arena, atdb_notes notes, size_t *count)
{
    Atdb__Note *list = atdb_arena_alloc(arena, (size_t)__builtin_popcount(notes), sizeof *list);
    for (unsigned bit = 0; list && bit < 32; bit++)
        if (notes >> bit & 1)
            list[(*count)++] = (Atdb__Note)bit;
    return list;
}

static atdb_notes decode_notes(const Atdb__Note *list, size_t count)
{
    atdb_notes notes = 0;
    for (size_t i = 0; i < count; i++)
        notes |= atdb_note_bit((unsigned)list[i]);
    return notes;
}

Atdb__Candidate *atdb_candidate_encode(atdb_arena *arena, const atdb_candidate *from)
{
    Atdb__Candidate *to = atdb_message_new(arena, &atdb__candidate__descriptor);
    if (!to)
        return NULL;
    CANDIDATE_FIELDS(COPY)
    to->recipe = atdb_recipe_encode(arena, &from->recipe);
    to->notes = encode_notes(arena, from->notes, &to->n_notes);
    return arena->exhausted ? NULL : to;
}

atdb_candidate atdb_candidate_decode(const Atdb__Candidate *from)
{
    atdb_candidate candidate = {0};
    atdb_candidate *to = &candidate;
    if (from) {
        CANDIDATE_FIELDS(COPY)
        to->recipe = atdb_recipe_decode(from->recipe);
        to->notes = decode_notes(from->notes, from->n_notes);
    }
    return candidate;
}

Atdb__Limits *atdb_limits_encode(atdb_arena *arena, const atdb_limits *limits)
{
    Atdb__Limits *message = atdb_message_new(arena, &atdb__limits__descriptor);
    if (!message)
        return NULL;
    if (limits->limit_workspace) {
        message->workspace_case = ATDB__LIMITS__WORKSPACE_WORKSPACE_BYTES;
        message->workspace_bytes = limits->workspace_bytes;
    }
    if (limits->limit_scratch) {
        message->scratch_case = ATDB__LIMITS__SCRATCH_SCRATCH_BYTES;
        message->scratch_bytes = limits->scratch_bytes;
    }
    message->allow = encode_notes(arena, limits->allow, &message->n_allow);
    message->forbid = encode_notes(arena, limits->forbid, &message->n_forbid);
    return arena->exhausted ? NULL : message;
}

atdb_status atdb_limits_decode(const Atdb__Limits *message, atdb_limits *out, atdb_error *err)
{
    atdb_limits limits = {.struct_size = sizeof limits};
    ATDB_TRY(atdb_refuse_unknown(message, err));
    if (message) {
        limits.limit_workspace = message->workspace_case != ATDB__LIMITS__WORKSPACE__NOT_SET;
        limits.workspace_bytes = limits.limit_workspace ? message->workspace_bytes : 0;
        limits.limit_scratch = message->scratch_case != ATDB__LIMITS__SCRATCH__NOT_SET;
        limits.scratch_bytes = limits.limit_scratch ? message->scratch_bytes : 0;
        limits.allow = decode_notes(message->allow, message->n_allow);
        limits.forbid = decode_notes(message->forbid, message->n_forbid);
    }
    *out = limits;
    return ATDB_OK;
}

Atdb__DeviceDetails *atdb_details_encode(atdb_arena *arena, const atdb_device *from)
{
    Atdb__DeviceDetails *to = atdb_message_new(arena, &atdb__device_details__descriptor);
    if (to) {
        DETAILS_FIELDS(COPY)
    }
    return to;
}

void atdb_details_decode(const Atdb__DeviceDetails *from, atdb_device *to)
{
    if (from) {
        DETAILS_FIELDS(COPY)
    }
}
