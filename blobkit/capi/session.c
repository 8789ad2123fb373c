/* Sessions, and the calls that turn buffers into a buffer. */
#include "session.h"

#include "config.h" /* written by build.py: BUILDING_PYTHON, and the code that starts the server */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8, "numbers are sent as they are");

blobkit_status blobkit_session_create(const char *python, blobkit_session **session) {
    if (!session) return BLOBKIT_INVALID_ARGUMENT;
    *session = NULL;
    if (python && !*python) return BLOBKIT_INVALID_ARGUMENT;
    blobkit_session *made = host_allocate(sizeof *made);
    if (!made) return BLOBKIT_OUT_OF_MEMORY;
    size_t size = python ? text_view(python).size : 0;
    *made = (blobkit_session){
        .owners = 1, .message = "", .python = python ? host_allocate(size + 1) : host_variable("BLOBKIT_PYTHON")};
    if (python && !made->python) {
        host_free(made);
        return BLOBKIT_OUT_OF_MEMORY;
    }
    if (python) __builtin_memcpy(made->python, python, size);
    *session = made;
    return BLOBKIT_OK;
}

static void stop_child(blobkit_session *session) {
    if (session->child) child_stop(session->child);
    session->child = NULL;
    session->generation++;
}

void blobkit_session_release(blobkit_session *session) {
    if (!session || --session->owners) return;
    stop_child(session);
    host_free(session->reply_message);
    host_free(session->python);
    host_free(session);
}

const char *blobkit_session_message(const blobkit_session *session) { return session ? session->message : ""; }

blobkit_status session_fail(blobkit_session *session, blobkit_status status, const char *message) {
    session->message = message;
    return status;
}

void session_keep_message(blobkit_session *session, blobkit_buffer *message) {
    host_free(session->reply_message);
    session->reply_message = message;
    session->message = message ? message->data : "";
}

blobkit_status session_abandon(blobkit_session *session, blobkit_status status) {
    stop_child(session);
    if (status == BLOBKIT_OUT_OF_MEMORY) return session_fail(session, status, "there is no memory for the result");
    return session_fail(session, status,
                        "blobkit's Python process ended unexpectedly\n"
                        "It may have said why on stderr. The next call starts another; load programs again.");
}

blobkit_status session_receive(blobkit_session *session, void *data, size_t size) {
    return child_receive(session->child, data, size) ? BLOBKIT_OK : session_abandon(session, BLOBKIT_TOOL_FAILED);
}

blobkit_status session_receive_buffer(blobkit_session *session, blobkit_buffer **buffer) {
    size_t size;
    blobkit_status status = session_receive(session, &size, sizeof size);
    if (status) return status;
    blobkit_buffer *made = buffer_join((View){NULL, size}, (View){0});
    if (!made) return session_abandon(session, BLOBKIT_OUT_OF_MEMORY);
    if ((status = session_receive(session, made->data, size))) host_free(made);
    else *buffer = made;
    return status;
}

static bool greets(Child *child) {
    char greeting[sizeof GREETING - 1];
    if (!child_receive(child, greeting, sizeof greeting)) return false;
    for (size_t i = 0; i < sizeof greeting; i++)
        if (greeting[i] != GREETING[i]) return false;
    return true;
}

static blobkit_status start_child(blobkit_session *session) {
    const char *python = session->python ? session->python : BUILDING_PYTHON;
    session->child = child_start(python, session->python ? START_SERVER : START_BUILDING_SERVER);
    if (session->child && greets(session->child)) return BLOBKIT_OK;
    stop_child(session);
    const char *rest = ": this Python does not start, or lacks a blobkit that fits the library\n"
                       "Set BLOBKIT_PYTHON to one that has blobkit, or run `blobkit native` again.";
    session_keep_message(session, buffer_join(text_view(python), text_view(rest)));
    return BLOBKIT_MISSING_TOOL;
}

static bool send_field(Child *child, View field) {
    return child_send(child, &field.size, sizeof field.size) && child_send(child, field.data, field.size);
}

blobkit_status session_call(blobkit_session *session, const char *operation, const View *arguments, size_t count,
                            const blobkit_options *options) {
    for (size_t i = 0; i < count; i++)
        if (!arguments[i].data && arguments[i].size)
            return session_fail(session, BLOBKIT_INVALID_ARGUMENT, "a buffer is NULL, but its size is not 0");
    blobkit_status status = session->child ? BLOBKIT_OK : start_child(session);
    if (status) return status;

    Child *child = session->child;
    size_t counts[] = {count, options ? options->count : 0};
    bool sent = send_field(child, text_view(operation)) && child_send(child, counts, sizeof counts);
    for (size_t i = 0; sent && i < count; i++) sent = send_field(child, arguments[i]);
    for (const blobkit_buffer *field = options ? options->first : NULL; sent && field; field = field->next)
        sent = send_field(child, (View){field->data, field->size});
    if (!sent) return session_abandon(session, BLOBKIT_TOOL_FAILED);

    uint64_t outcome;
    blobkit_buffer *message = NULL;
    if ((status = session_receive(session, &outcome, sizeof outcome))) return status;
    if ((status = session_receive_buffer(session, &message))) return status;
    session_keep_message(session, message);
    return (blobkit_status)outcome;
}

static blobkit_status transform(blobkit_session *session, const char *operation, const View *arguments, size_t count,
                                const blobkit_options *options, blobkit_buffer **result) {
    if (result) *result = NULL;
    if (!session) return BLOBKIT_INVALID_ARGUMENT;
    if (!result) return session_fail(session, BLOBKIT_INVALID_ARGUMENT, "the place for the result is NULL");
    blobkit_status status = session_call(session, operation, arguments, count, options);
    return status ? status : session_receive_buffer(session, result);
}

blobkit_status blobkit_compile_kernel(blobkit_session *session, const void *source, size_t source_size,
                                      const blobkit_options *options, blobkit_buffer **elf) {
    return transform(session, "compile_kernel", &(View){source, source_size}, 1, options, elf);
}

blobkit_status blobkit_compile_graph(blobkit_session *session, const void *model, size_t model_size,
                                     const void *weights, size_t weights_size, const blobkit_options *options,
                                     blobkit_buffer **blob) {
    return transform(session, "compile_graph", (View[]){{model, model_size}, {weights, weights_size}}, 2, options, blob);
}

blobkit_status blobkit_patch(blobkit_session *session, const void *blob, size_t blob_size, const void *kernel,
                             size_t kernel_size, const blobkit_options *options, blobkit_buffer **patched) {
    return transform(session, "patch", (View[]){{blob, blob_size}, {kernel, kernel_size}}, 2, options, patched);
}

blobkit_status blobkit_inspect(blobkit_session *session, const void *blob, size_t blob_size,
                               const blobkit_options *options, blobkit_buffer **json) {
    return transform(session, "inspect", &(View){blob, blob_size}, 1, options, json);
}
