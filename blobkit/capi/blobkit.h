/* blobkit's C API: compile a kernel, compile a graph, patch a blob and run it, all on memory buffers.
 *
 * `blobkit native -o FOLDER` writes this header and its library. The library does its work in a child
 * process that runs blobkit's Python package, so it gives exactly what the command line gives.
 *
 * - Every type is opaque, and every string is UTF-8 with a NUL at its end.
 * - A call keeps no pointer that it is given. What it gives through its last parameter is the caller's, to be
 *   freed by the matching `_release`, and is NULL after a failure. Releasing NULL does nothing.
 * - A session and its programs serve one thread at a time. Different sessions are independent.
 * - Later versions only add functions, options and status codes.
 */
#ifndef BLOBKIT_H
#define BLOBKIT_H

#include <stddef.h>
#include <stdint.h>

#ifndef BLOBKIT_API
#define BLOBKIT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Grows by one with each release that adds to this header. */
#define BLOBKIT_API_VERSION 2

/* The version of the library that is loaded. */
BLOBKIT_API uint32_t blobkit_api_version(void);

/* ---- Status ---- */

/* Treat a code that you do not know as a failure. */
typedef int32_t blobkit_status;
enum {
    BLOBKIT_OK = 0,
    BLOBKIT_INVALID_ARGUMENT = 1, /* a NULL, a wrong size, an unknown option or a wrong value */
    BLOBKIT_OUT_OF_MEMORY = 2,
    BLOBKIT_UNKNOWN_FORMAT = 3, /* the bytes are not of the kind that the call takes */
    BLOBKIT_DAMAGED = 4,        /* they are of that kind, but cut short or contradictory */
    BLOBKIT_UNSUPPORTED = 5,    /* they are well formed, but beyond what blobkit can do */
    BLOBKIT_COMPILE_FAILED = 6, /* a kernel or a graph has errors */
    BLOBKIT_KERNEL_FAULT = 7,   /* a run did something that would corrupt memory or hang */
    BLOBKIT_MISSING_TOOL = 8,   /* Python, a compiler or the device is absent */
    BLOBKIT_TOOL_FAILED = 9,    /* one of them crashed or passed its deadline */
    BLOBKIT_INTERNAL_ERROR = 10
};

/* Such as "BLOBKIT_DAMAGED". Never NULL. */
BLOBKIT_API const char *blobkit_status_name(blobkit_status status);

/* ---- Sessions ---- */

typedef struct blobkit_session blobkit_session;

/* `python` is the path of an interpreter that has blobkit. NULL means $BLOBKIT_PYTHON, or else the one that
 * built this library. It starts at the first call that needs it, and again after a crash. */
BLOBKIT_API blobkit_status blobkit_session_create(const char *python, blobkit_session **session);

/* The session's programs stay usable: its process ends with the last of them. */
BLOBKIT_API void blobkit_session_release(blobkit_session *session);

/* What the last call on the session, or on one of its programs, had to say: the cause and the next step after
 * a failure, or else its warnings, if any. Never NULL, and valid until the next such call. */
BLOBKIT_API const char *blobkit_session_message(const blobkit_session *session);

/* ---- Buffers ---- */

typedef struct blobkit_buffer blobkit_buffer;

/* A NUL follows the data, outside its size. */
BLOBKIT_API const void *blobkit_buffer_data(const blobkit_buffer *buffer);
BLOBKIT_API size_t blobkit_buffer_size(const blobkit_buffer *buffer);
BLOBKIT_API void blobkit_buffer_release(blobkit_buffer *buffer);

/* ---- Options ---- */

/* Named settings. Each call lists those that it takes, refuses others, and accepts NULL for none.
 * One marked * may be given many times; of any other, the last value counts. */
typedef struct blobkit_options blobkit_options;

BLOBKIT_API blobkit_status blobkit_options_create(blobkit_options **options);
BLOBKIT_API blobkit_status blobkit_options_add(blobkit_options *options, const char *name, const char *value);

/* For blobkit_compile_graph: the nodes that `selector` picks run this C source. */
BLOBKIT_API blobkit_status blobkit_options_add_custom(blobkit_options *options, const char *selector,
                                                      const void *source, size_t source_size);
BLOBKIT_API void blobkit_options_release(blobkit_options *options);

/* ---- Compiling and patching ---- */

/* The C options are define*, include_dir*, toolchain, optimization, fast_math and movi_dll_dir. */

/* C source to a linked kernel ELF.
 * Options: chip, descriptor_size, name, and the C options. */
BLOBKIT_API blobkit_status blobkit_compile_kernel(blobkit_session *session, const void *source, size_t source_size,
                                                  const blobkit_options *options, blobkit_buffer **elf);

/* A model to a blob. `model` is OpenVINO IR's XML, with its .bin in `weights`; or ONNX, with NULL and 0.
 * Options: chip, compiler, build_flags, shape*, custom nodes, and for those the C options. */
BLOBKIT_API blobkit_status blobkit_compile_graph(blobkit_session *session, const void *model, size_t model_size,
                                                 const void *weights, size_t weights_size,
                                                 const blobkit_options *options, blobkit_buffer **blob);

/* A copy of `blob` in which one group runs `kernel`: C source, a kernel ELF or another blob.
 * Options: group, kernel_group, kernel_chip, and the C options. */
BLOBKIT_API blobkit_status blobkit_patch(blobkit_session *session, const void *blob, size_t blob_size,
                                         const void *kernel, size_t kernel_size, const blobkit_options *options,
                                         blobkit_buffer **patched);

/* The JSON of `blobkit inspect --json`, which lists the groups. It takes no options yet. */
BLOBKIT_API blobkit_status blobkit_inspect(blobkit_session *session, const void *blob, size_t blob_size,
                                           const blobkit_options *options, blobkit_buffer **json);

/* ---- Running ---- */

typedef struct blobkit_program blobkit_program;
typedef struct blobkit_port blobkit_port; /* an input or an output; it belongs to its program */

/* Options: backend, cycle_budget, allow_unwritten, keep_subnormals, carry_state.
 * With carry_state, a model's variables pass from each run to the next. Without it, they are further ports. */
BLOBKIT_API blobkit_status blobkit_program_load(blobkit_session *session, const void *blob, size_t blob_size,
                                                const blobkit_options *options, blobkit_program **program);
BLOBKIT_API void blobkit_program_release(blobkit_program *program);

/* What runs it: "emulator" or "npu". */
BLOBKIT_API const char *blobkit_program_backend(const blobkit_program *program);

BLOBKIT_API size_t blobkit_program_input_count(const blobkit_program *program);
BLOBKIT_API size_t blobkit_program_output_count(const blobkit_program *program);

/* NULL past the last one. */
BLOBKIT_API const blobkit_port *blobkit_program_input(const blobkit_program *program, size_t index);
BLOBKIT_API const blobkit_port *blobkit_program_output(const blobkit_program *program, size_t index);

BLOBKIT_API const char *blobkit_port_name(const blobkit_port *port);
BLOBKIT_API const char *blobkit_port_dtype(const blobkit_port *port); /* "f16", "f32", "i32" and so on */
BLOBKIT_API size_t blobkit_port_size(const blobkit_port *port);       /* in bytes */
BLOBKIT_API size_t blobkit_port_rank(const blobkit_port *port);

/* Axis 0 is the outermost. 0 past the rank. */
BLOBKIT_API size_t blobkit_port_dimension(const blobkit_port *port, size_t axis);

/* One inference. Tensors are dense, row-major and in port order, and each size is exactly its port's.
 * A failure leaves the outputs as they were, unless it is BLOBKIT_TOOL_FAILED. */
BLOBKIT_API blobkit_status blobkit_program_run(blobkit_program *program, const void *const *inputs,
                                               const size_t *input_sizes, size_t input_count,
                                               void *const *outputs, const size_t *output_sizes,
                                               size_t output_count);

/* With carry_state: the next run is a first one again. Since version 2. */
BLOBKIT_API blobkit_status blobkit_program_reset_state(blobkit_program *program);

#ifdef __cplusplus
}
#endif

#endif
