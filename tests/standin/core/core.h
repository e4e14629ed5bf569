/* The stand-in GPU: what its fake vendor libraries share. Device memory is host memory, work runs
 * on the CPU as it is submitted, and time is simulated. Its switches are in ../README.md.
 * STANDIN_LOG gets a line for each of these, ending `gpu=N pid=N`:
 *
 *     suggest m= n= k=                  cuBLASLt's heuristic
 *     classic call= m= n= k= batch=     a cuBLAS product, before the `matmul` that it makes
 *     matmul algo= tile= splits= reduction= m= n= k= batch= compute= workspace= stream=
 *     heuristic mode=                   cuDNN's, when its results are read
 *     build engine=, compile engine=, restore engine=      the three ways to finalise a plan
 *     execute engine= steps= stream=
 *     refuse algo=, refuse engine=, refuse json
 *     load form=                        the copy kernel, as `fatbin` or `ptx`
 *     scratch place= bytes=             from a pool, on the `gpu` or the `host`
 *     free scratch */
#ifndef STANDIN_CORE_H
#define STANDIN_CORE_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define STANDIN_MEMORY_BYTES ((size_t)2 << 30)
enum { STANDIN_CUDA_VERSION = 13000, STANDIN_CLOCK_MHZ = 1000, STANDIN_UUID_TEXT_BYTES = 41 };

/* Says why on standard error and aborts: for a test that is set up wrongly. */
_Noreturn void standin_abort(const char *why, const char *detail);

__attribute__((format(printf, 1, 2))) void standin_log(const char *format, ...);
const char *standin_stream_name(cudaStream_t stream); /* default, own or capturing */

/* Zeroed host memory, to free(). Never NULL. */
void *standin_new(size_t bytes);
void *standin_copy(const void *data, size_t bytes);

/* Devices. An index counts all GPUs, and an ordinal those that CUDA_VISIBLE_DEVICES leaves. */
int standin_gpu_count(void);
int standin_visible_count(void);
int standin_index_of(int ordinal); /* -1 if there is none */
void standin_uuid(int index, unsigned char bytes[16], char text[STANDIN_UUID_TEXT_BYTES]);

/* The calling thread's context. Entering makes one on GPU 0 if the thread has none, and gives the
 * error, if any, that has ruined the process. */
cudaError_t standin_select(int ordinal);
cudaError_t standin_enter(void);
int standin_current(void); /* -1 if there is none */
void standin_leave(void);
bool standin_has_context(int index);
void standin_ruin(void); /* with an illegal address, for good */

const char *standin_error_text(int code, bool name_only); /* NULL if unknown */

/* Memory. */
cudaError_t standin_allocate(size_t bytes, void **out);
cudaError_t standin_allocate_on_host(size_t bytes, void **out); /* which kernels can reach too */
cudaError_t standin_release(void *pointer);
size_t standin_free_bytes(void);
bool standin_on_device(const void *pointer, size_t bytes); /* all within one allocation */

/* Work. */
typedef struct standin_work {
    void (*run)(const void *arguments);
    const void *arguments; /* copied if the work is captured */
    size_t argument_bytes;
    uint64_t time_ns;
    bool once; /* a graph that is launched again only spends its time */
} standin_work;

/* Destroyed when the last graph or caller that holds it lets go. */
struct CUuserObject_st {
    void (*destroy)(void *data);
    void *data;
    _Atomic unsigned holders;
};

enum { STANDIN_MAX_USER_OBJECTS = 16 };

struct CUgraph_st {
    standin_work *nodes;
    size_t count;
    bool launched;
    cudaUserObject_t objects[STANDIN_MAX_USER_OBJECTS];
    size_t object_count;
};

struct CUstream_st {
    cudaGraph_t capture; /* NULL unless capturing */
    uint64_t capture_id;
    _Atomic bool invalidated;
};

/* Graph capture (capture.c). A capture that is not relaxed forbids unsafe calls to its own thread,
 * and one in the global mode to every thread that is itself in that mode. */
void standin_capture_begin(cudaStream_t stream, enum cudaStreamCaptureMode mode);
void standin_capture_end(cudaStream_t stream);
enum cudaStreamCaptureMode standin_capture_exchange_mode(enum cudaStreamCaptureMode mode);

/* As standin_enter(), for a call that is forbidden, and ends the capture, while that stream is
 * captured; or, for an unsafe call, while any capture forbids it. */
cudaError_t standin_enter_outside(cudaStream_t stream);
cudaError_t standin_enter_outside_capture(void);

/* Runs the work now, or records it if the stream is capturing. */
cudaError_t standin_submit(cudaStream_t stream, standin_work work);
uint64_t standin_now_ns(void);

void standin_graph_add(cudaGraph_t graph, standin_work work);
void standin_graph_hold(cudaGraph_t graph, cudaUserObject_t object);
void standin_object_release(cudaUserObject_t object);
void standin_graph_free(cudaGraph_t graph);

#endif
