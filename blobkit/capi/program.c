/* Loaded blobs. */
#include "session.h"

struct blobkit_port {
    blobkit_buffer *name, *dtype, *numbers; /* the size in bytes, then the dimensions */
};

/* The first result of "load". The backend's name follows, then the three fields of each port. */
typedef struct {
    uint64_t number, input_count, output_count;
} Loaded;

struct blobkit_program {
    blobkit_session *session;
    uint64_t generation;
    Loaded loaded;
    blobkit_buffer *backend;
    blobkit_port ports[]; /* the inputs, then the outputs */
};

static size_t port_count(const Loaded *loaded) { return loaded->input_count + loaded->output_count; }

static bool is_alive(const blobkit_program *program) { return program->generation == program->session->generation; }

static View number_of(const blobkit_program *program) {
    return (View){&program->loaded.number, sizeof program->loaded.number};
}

static blobkit_status receive_program(blobkit_session *session, blobkit_program **result) {
    blobkit_buffer *header = NULL;
    blobkit_status status = session_receive_buffer(session, &header);
    if (status) return status;
    Loaded loaded = *(const Loaded *)header->data;
    host_free(header);
    blobkit_program *program = host_allocate(sizeof *program + port_count(&loaded) * sizeof(blobkit_port));
    if (!program) return session_abandon(session, BLOBKIT_OUT_OF_MEMORY);
    *program = (blobkit_program){.session = session, .generation = session->generation, .loaded = loaded};
    session->owners++;
    status = session_receive_buffer(session, &program->backend);
    for (blobkit_port *port = program->ports; port < program->ports + port_count(&loaded); port++) {
        if (!status) status = session_receive_buffer(session, &port->name);
        if (!status) status = session_receive_buffer(session, &port->dtype);
        if (!status) status = session_receive_buffer(session, &port->numbers);
    }
    if (status) blobkit_program_release(program);
    else *result = program;
    return status;
}

blobkit_status blobkit_program_load(blobkit_session *session, const void *blob, size_t blob_size,
                                    const blobkit_options *options, blobkit_program **program) {
    if (program) *program = NULL;
    if (!session) return BLOBKIT_INVALID_ARGUMENT;
    if (!program) return session_fail(session, BLOBKIT_INVALID_ARGUMENT, "the place for the result is NULL");
    blobkit_status status = session_call(session, "load", &(View){blob, blob_size}, 1, options);
    return status ? status : receive_program(session, program);
}

void blobkit_program_release(blobkit_program *program) {
    if (!program) return;
    blobkit_session *session = program->session;
    if (is_alive(program)) {
        /* Cleaning up after a failure must not wipe out its message. */
        const char *message = session->message;
        blobkit_buffer *kept = session->reply_message;
        View number = number_of(program);
        session->reply_message = NULL;
        session_call(session, "release", &number, 1, NULL);
        host_free(session->reply_message);
        session->message = message, session->reply_message = kept;
    }
    for (size_t i = 0; i < port_count(&program->loaded); i++) {
        host_free(program->ports[i].name);
        host_free(program->ports[i].dtype);
        host_free(program->ports[i].numbers);
    }
    host_free(program->backend);
    host_free(program);
    blobkit_session_release(session);
}

const char *blobkit_program_backend(const blobkit_program *program) { return program ? program->backend->data : ""; }

size_t blobkit_program_input_count(const blobkit_program *program) { return program ? program->loaded.input_count : 0; }

size_t blobkit_program_output_count(const blobkit_program *program) {
    return program ? program->loaded.output_count : 0;
}

const blobkit_port *blobkit_program_input(const blobkit_program *program, size_t index) {
    return index < blobkit_program_input_count(program) ? &program->ports[index] : NULL;
}

const blobkit_port *blobkit_program_output(const blobkit_program *program, size_t index) {
    return index < blobkit_program_output_count(program) ? &program->ports[program->loaded.input_count + index] : NULL;
}

const char *blobkit_port_name(const blobkit_port *port) { return port ? port->name->data : ""; }

const char *blobkit_port_dtype(const blobkit_port *port) { return port ? port->dtype->data : ""; }

static const uint64_t *numbers(const blobkit_port *port) { return (const uint64_t *)port->numbers->data; }

size_t blobkit_port_size(const blobkit_port *port) { return port ? numbers(port)[0] : 0; }

size_t blobkit_port_rank(const blobkit_port *port) { return port ? port->numbers->size / sizeof(uint64_t) - 1 : 0; }

size_t blobkit_port_dimension(const blobkit_port *port, size_t axis) {
    return axis < blobkit_port_rank(port) ? numbers(port)[1 + axis] : 0;
}

static blobkit_status fail_as_ended(blobkit_program *program) {
    return session_fail(program->session, BLOBKIT_TOOL_FAILED,
                        "the process that held this program has ended\nLoad it again.");
}

blobkit_status blobkit_program_reset_state(blobkit_program *program) {
    if (!program) return BLOBKIT_INVALID_ARGUMENT;
    if (!is_alive(program)) return fail_as_ended(program);
    View number = number_of(program);
    return session_call(program->session, "reset_state", &number, 1, NULL);
}

/* Checked here, before any of the caller's memory is touched. */
static blobkit_status check(blobkit_session *session, const blobkit_port *ports, size_t count,
                            const void *const *tensors, const size_t *sizes) {
    if (count && (!tensors || !sizes))
        return session_fail(session, BLOBKIT_INVALID_ARGUMENT, "an array of tensors or of sizes is NULL");
    for (size_t i = 0; i < count; i++) {
        if (tensors[i] && sizes[i] == blobkit_port_size(&ports[i])) continue;
        View rest = text_view(": this tensor is NULL, or its size is not blobkit_port_size()");
        session_keep_message(session, buffer_join(text_view(ports[i].name->data), rest));
        return BLOBKIT_INVALID_ARGUMENT;
    }
    return BLOBKIT_OK;
}

blobkit_status blobkit_program_run(blobkit_program *program, const void *const *inputs, const size_t *input_sizes,
                                   size_t input_count, void *const *outputs, const size_t *output_sizes,
                                   size_t output_count) {
    if (!program) return BLOBKIT_INVALID_ARGUMENT;
    blobkit_session *session = program->session;
    if (input_count != program->loaded.input_count || output_count != program->loaded.output_count)
        return session_fail(session, BLOBKIT_INVALID_ARGUMENT, "the number of inputs or outputs is not the program's");
    blobkit_status status = check(session, program->ports, input_count, inputs, input_sizes);
    if (!status)
        status = check(session, program->ports + input_count, output_count, (const void *const *)outputs, output_sizes);
    if (status) return status;
    if (!is_alive(program)) return fail_as_ended(program);

    View *arguments = host_allocate((1 + input_count) * sizeof *arguments);
    if (!arguments) return session_fail(session, BLOBKIT_OUT_OF_MEMORY, "there is no memory for the request");
    arguments[0] = number_of(program);
    for (size_t i = 0; i < input_count; i++) arguments[1 + i] = (View){inputs[i], input_sizes[i]};
    status = session_call(session, "run", arguments, 1 + input_count, NULL);
    host_free(arguments);
    for (size_t i = 0, size; !status && i < output_count; i++) {
        status = session_receive(session, &size, sizeof size);
        if (!status && size != output_sizes[i]) status = session_abandon(session, BLOBKIT_TOOL_FAILED);
        if (!status) status = session_receive(session, outputs[i], size);
    }
    return status;
}
