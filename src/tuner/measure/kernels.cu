/* The tuner's own kernels. NVRTC compiles them, after kernel_args.h, once for each data type, which
 * -DTYPE names. A bare host has no CUDA headers, so the narrow types are converted by hand. */

#define EACH(i, count)                                                                             \
    for (atdb_index i = blockIdx.x * (atdb_index)blockDim.x + threadIdx.x; i < (count);            \
         i += gridDim.x * (atdb_index)blockDim.x)

/* A binary floating-point format narrower than float. Encoding rounds towards zero. */
template <typename Bits, int EXPONENT, int FRACTION> struct narrow {
    typedef Bits bits;
    enum { BIAS = (1 << (EXPONENT - 1)) - 1, TOP = (1 << EXPONENT) - 1 };

    static __device__ __forceinline__ float unit()
    {
        return __uint_as_float((unsigned)(254 - BIAS) << 23);
    }
    static __device__ __forceinline__ double decode(bits raw)
    {
        unsigned magnitude = raw & ((1u << (EXPONENT + FRACTION)) - 1);
        float value = __uint_as_float(magnitude << (23 - FRACTION)) * unit();
        if (magnitude >> FRACTION == TOP)
            value = __uint_as_float(0x7f800000u | magnitude << (23 - FRACTION));
        return raw >> (EXPONENT + FRACTION) ? -value : value;
    }
    static __device__ __forceinline__ bits encode(double value)
    {
        unsigned magnitude = __float_as_uint((float)fabs(value) * (1 / unit())) >> (23 - FRACTION);
        return (bits)(magnitude | (value < 0) << (EXPONENT + FRACTION));
    }
};

typedef narrow<unsigned short, 5, 10> fp16;
typedef narrow<unsigned short, 8, 7> bf16;
typedef narrow<unsigned char, 4, 3> fp8_e4m3; /* true below 256, which is all that we use */
typedef narrow<unsigned char, 5, 2> fp8_e5m2;

struct fp32 {
    typedef unsigned bits;
    static __device__ __forceinline__ double decode(bits raw)
    {
        return __uint_as_float(raw);
    }
    static __device__ __forceinline__ bits encode(double value)
    {
        return __float_as_uint((float)value);
    }
};

struct fp64 {
    typedef unsigned long long bits;
    static __device__ __forceinline__ double decode(bits raw)
    {
        return __longlong_as_double((long long)raw);
    }
    static __device__ __forceinline__ bits encode(double value)
    {
        return (bits)__double_as_longlong(value);
    }
};

template <typename Number, typename Bits> struct whole {
    typedef Bits bits;
    static __device__ __forceinline__ double decode(bits raw)
    {
        return (Number)raw;
    }
    static __device__ __forceinline__ bits encode(double value)
    {
        return (bits)(Number)value;
    }
};

typedef whole<signed char, unsigned char> int8;
typedef whole<int, unsigned> int32;

typedef TYPE::bits element;

static __device__ __forceinline__ double load(const void *data, atdb_index offset)
{
    return TYPE::decode(((const element *)data)[offset]);
}

static __device__ __forceinline__ atdb_counter64 mix(atdb_counter64 value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15ull;
    value = (value ^ value >> 29) * 0xd6e8feb86659fd93ull;
    return value ^ value >> 32;
}

/* Takes the lowest digit off a mixed-radix number. 32-bit division is several times faster. */
static __device__ __forceinline__ atdb_index take(atdb_index &number, atdb_index radix)
{
    atdb_index rest = (number | radix) >> 32 ? number / radix : (unsigned)number / (unsigned)radix;
    atdb_index digit = number - rest * radix;
    number = rest;
    return digit;
}

static __device__ __forceinline__ atdb_index locate(const atdb_region &region, atdb_index i)
{
    if (region.columns == 1 && region.batch == 1)
        return i;
    atdb_index row = take(i, region.rows);
    atdb_index column = take(i, region.columns);
    return row + column * region.ld + i * region.stride;
}

/* A value depends on its address alone, so matrices that overlap agree. */
extern "C" __global__ void fill(fill_args args)
{
    EACH (i, args.region.rows * args.region.columns * args.region.batch) {
        atdb_index offset = locate(args.region, i);
        atdb_index pick = offset + args.random_offset;
        unsigned random = args.random[(pick + (pick >> 16) * 40503) & args.random_mask];
        atdb_index position = 1;
        if (args.axis.extent) {
            atdb_index wraps = offset;
            atdb_index rest = take(wraps, args.axis.wrap);
            take(rest, args.axis.period);
            position = take(rest, args.axis.extent) + (args.axis.continues ? wraps * args.axis.extent : 0);
        }

        /* Dividing by an odd number fills the whole significand, of a double too. */
        double value = (int)random * (1.0 / 2147483649.0);
        if (args.form == ATDB_FILL_CONSTANT)
            value = 1;
        else if (args.form == ATDB_FILL_SAWTOOTH)
            value = take(position, ATDB_SAWTOOTH) == ATDB_SAWTOOTH - 1 ? 1 - ATDB_SAWTOOTH : 1;
        else if (args.form == ATDB_FILL_SCALES)
            value = 0.5 + value / 4;
        else if (args.level)
            value = (args.level - (int)(random >> 8) % (args.level > 4 ? 4 : args.level + 1)) *
                    (position & 1 ? 1 : -1);
        else if (position == 0 || position == args.axis.extent - 1)
            value *= args.edge_gain;
        ((element *)args.data)[offset] = TYPE::encode(value * args.scale);
    }
}

static __device__ __forceinline__ void add_up(atdb_counter64 *total, atdb_counter64 value)
{
    for (int distance = warpSize / 2; distance; distance /= 2)
        value += __shfl_down_sync(~0u, value, distance);
    if (threadIdx.x % warpSize == 0 && value)
        atomicAdd(total, value);
}

static __device__ __forceinline__ void raise_to(atdb_counter64 *most, atdb_counter64 value)
{
    for (int distance = warpSize / 2; distance; distance /= 2) {
        atdb_counter64 other = __shfl_down_sync(~0u, value, distance);
        value = other > value ? other : value;
    }
    if (threadIdx.x % warpSize == 0 && value)
        atomicMax(most, value);
}

extern "C" __global__ void scan(scan_args args)
{
    atdb_scan found = {};
    EACH (i, args.region.rows * args.region.columns * args.region.batch) {
        element raw = ((const element *)args.data)[locate(args.region, i)];
        if (raw != (element)~0ull) {
            double value = TYPE::decode(raw);
            found.written++;
            found.not_finite += !isfinite(value);
            found.as_expected += value == args.expected;
            found.largest = isfinite(value) ? fmax(found.largest, fabs(value)) : found.largest;
            found.digest += mix(raw + i * 0x2545f4914f6cdd1dull);
        }
    }
    add_up(&args.out->written, found.written);
    add_up(&args.out->not_finite, found.not_finite);
    add_up(&args.out->as_expected, found.as_expected);
    add_up(&args.out->digest, found.digest);
    raise_to(&args.out->largest_bits, (atdb_counter64)__double_as_longlong(found.largest));
}

/* The first samples are the corners. In every second one after them, each coordinate has an even
 * chance of lying on an edge. */
static __device__ void place_sample(const atdb_geometry &g, const atdb_sampling &sampling,
                                    atdb_index sample, atdb_index at[ATDB_RANK])
{
    atdb_index rest = sample;
    for (int axis = 0; axis < ATDB_RANK; axis++) {
        atdb_counter64 random = mix(sample * ATDB_RANK + axis + 1);
        atdb_index last = g.sizes[axis] - 1;
        if (sampling.whole)
            at[axis] = take(rest, g.sizes[axis]);
        else if (sample < 1 << ATDB_RANK)
            at[axis] = sample >> axis & 1 ? last : 0;
        else if (sample & 1 && random & 1)
            at[axis] = random & 2 ? last : 0;
        else
            at[axis] = (atdb_index)((random >> 2) % (atdb_counter64)g.sizes[axis]);
    }
}

/* Where the two factors of a convolution's term lie; false if one is in the padding.
 * Forward: x and w. Data gradient: y and w. Filter gradient: x and y. */
static __device__ bool conv_factors(const atdb_geometry &g, const atdb_index at[ATDB_RANK],
                                    atdb_index term, atdb_index &first, atdb_index &second)
{
    first = second = 0;
    for (int dim = 2; dim >= 0; dim--) {
        int axis = dim + 2;
        atdb_index in_second = take(term, g.second_sizes[axis]);
        atdb_index in_first;
        if (g.kind == ATDB_SUM_FWD) {
            in_first = at[axis] * g.step[dim] + in_second * g.dilation[dim] - g.pad[dim];
        } else if (g.kind == ATDB_SUM_WGRAD) {
            in_first = in_second * g.step[dim] + at[axis] * g.dilation[dim] - g.pad[dim];
        } else {
            in_first = at[axis] + g.pad[dim] - in_second * g.dilation[dim];
            if (in_first < 0 || take(in_first, g.step[dim]))
                return false;
        }
        if (in_first < 0 || in_first >= g.first_sizes[axis])
            return false;
        first += in_first * g.first_strides[axis];
        second += in_second * g.second_strides[axis];
    }

    /* What is left of `term` is a channel within the group, or an image. */
    if (g.kind == ATDB_SUM_FWD) {
        atdb_index channel = at[1] / (g.sizes[1] / g.groups) * g.second_sizes[1] + term;
        first += at[0] * g.first_strides[0] + channel * g.first_strides[1];
        second += at[1] * g.second_strides[0] + term * g.second_strides[1];
    } else if (g.kind == ATDB_SUM_DGRAD) {
        atdb_index filter = at[1] / g.second_sizes[1] * (g.second_sizes[0] / g.groups) + term;
        first += at[0] * g.first_strides[0] + filter * g.first_strides[1];
        second += filter * g.second_strides[0] + at[1] % g.second_sizes[1] * g.second_strides[1];
    } else {
        atdb_index channel = at[0] / (g.sizes[0] / g.groups) * g.sizes[1] + at[1];
        first += term * g.first_strides[0] + channel * g.first_strides[1];
        second += term * g.second_strides[0] + at[0] * g.second_strides[1];
    }
    return true;
}

/* Compensated, so that it is more precise than an FP64 candidate too. Needs --fmad=false. */
static __device__ __forceinline__ void add_term(atdb_partial &sum, double left, double right)
{
    double term = left * right;
    double high = sum.high + term;
    double taken = high - sum.high;
    sum.low += (sum.high - (high - taken)) + (term - taken) + fma(left, right, -term);
    sum.high = high;
    sum.magnitudes += fabs(term);
    sum.squares += term * term;
}

static __device__ __forceinline__ double load_second(const reference_args &args, atdb_index offset)
{
    if (args.second_form == ATDB_SECOND_E4M3)
        return fp8_e4m3::decode(((const unsigned char *)args.second)[offset]);
    if (args.second_form == ATDB_SECOND_E5M2)
        return fp8_e5m2::decode(((const unsigned char *)args.second)[offset]);
    return args.second_form == ATDB_SECOND_ONES ? 1 : load(args.second, offset);
}

static __device__ __forceinline__ double scale_at(const float *scales, const atdb_scale_places &places,
                                                  atdb_index row, atdb_index term)
{
    if (!scales)
        return 1;
    take(row, places.rows);
    take(term, places.terms);
    return scales[row * places.row_stride + term * places.term_stride];
}

extern "C" __global__ void reference(reference_args args)
{
    const atdb_geometry &g = args.geometry;
    EACH (i, args.sampling.samples * args.sampling.parts) {
        atdb_index at[ATDB_RANK];
        atdb_partial sum = {0, 0, 0, 0};
        place_sample(g, args.sampling, i / args.sampling.parts, at);
        for (atdb_index term = i % args.sampling.parts; term < g.terms;
             term += args.sampling.parts) {
            atdb_index first =
                at[0] * g.first_strides[0] + at[1] * g.first_strides[1] + term * g.first_strides[2];
            atdb_index second = at[0] * g.second_strides[0] + at[2] * g.second_strides[1] +
                                term * g.second_strides[2];
            if (g.kind == ATDB_SUM_GEMM || conv_factors(g, at, term, first, second))
                add_term(sum,
                         load(args.first, first) * scale_at(args.first_scales, g.first_scales, at[1], term),
                         load_second(args, second) * scale_at(args.second_scales, g.second_scales, at[2], term));
        }
        args.partials[i] = sum;
    }
}

static __device__ __forceinline__ double load_bias(const gather_args &args, atdb_index row)
{
    if (sizeof(element) > 1)
        return load(args.bias, row);
    unsigned short raw = ((const unsigned short *)args.bias)[row];
    return args.bias_is_fp16 ? fp16::decode(raw) : bf16::decode(raw);
}

extern "C" __global__ void gather(gather_args args)
{
    EACH (i, args.sampling.samples) {
        atdb_index at[ATDB_RANK];
        atdb_index addend = 0;
        atdb_sample sample = {0, 0, 0, 0};
        place_sample(args.geometry, args.sampling, i, at);
        for (int axis = 0; axis < ATDB_RANK; axis++) {
            sample.offset += at[axis] * args.geometry.strides[axis];
            addend += at[axis] * args.geometry.addend_strides[axis];
        }
        if (args.output)
            sample.got = load(args.output, sample.offset);
        if (args.addend)
            sample.addend = load(args.addend, addend);
        if (args.bias)
            sample.bias = load_bias(args, at[1]);
        args.samples[i] = sample;
    }
}

/* Keeps the stream busy while the host queues the work to be timed behind it. */
extern "C" __global__ void spin(spin_args args)
{
    for (atdb_index start = clock64(); clock64() - start < args.cycles;)
        continue;
}

/* Moves memory for so long, as a job's element-wise kernels do. The bits are scrambled, since those
 * that never change draw less power. Every block must fit on the GPU at once. */
extern "C" __global__ void churn(churn_args args)
{
    struct alignas(16) pair {
        atdb_counter64 low, high;
    } *const pairs = (pair *)args.data;
    const atdb_counter64 scramble = 0x9e3779b97f4a7c15;

    for (const atdb_index start = clock64(); clock64() - start < args.cycles;) {
        EACH(i, args.bytes / (atdb_index)sizeof(pair)) {
            const pair old = pairs[i];
            pairs[i] = pair{old.high * scramble + i, old.low * scramble + 1};
            if (clock64() - start >= args.cycles)
                return;
        }
    }
}
