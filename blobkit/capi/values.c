/* Status names, buffers and options: all that needs no Python. */
#include "session.h"

uint32_t blobkit_api_version(void) { return BLOBKIT_API_VERSION; }

const char *blobkit_status_name(blobkit_status status) {
#define NAME(code) case code: return #code
    switch (status) {
        NAME(BLOBKIT_OK);
        NAME(BLOBKIT_INVALID_ARGUMENT);
        NAME(BLOBKIT_OUT_OF_MEMORY);
        NAME(BLOBKIT_UNKNOWN_FORMAT);
        NAME(BLOBKIT_DAMAGED);
        NAME(BLOBKIT_UNSUPPORTED);
        NAME(BLOBKIT_COMPILE_FAILED);
        NAME(BLOBKIT_KERNEL_FAULT);
        NAME(BLOBKIT_MISSING_TOOL);
        NAME(BLOBKIT_TOOL_FAILED);
        NAME(BLOBKIT_INTERNAL_ERROR);
    }
    return "an unknown status";
}

View text_view(const char *text) {
    size_t size = 0;
    while (text[size]) size++;
    return (View){text, size};
}

blobkit_buffer *buffer_join(View first, View second) {
    if (first.size > SIZE_MAX / 4 || second.size > SIZE_MAX / 4) return NULL;
    blobkit_buffer *buffer = host_allocate(sizeof *buffer + first.size + second.size + 1);
    if (!buffer) return NULL;
    buffer->size = first.size + second.size;
    if (first.data) __builtin_memcpy(buffer->data, first.data, first.size);
    if (second.data) __builtin_memcpy(buffer->data + first.size, second.data, second.size);
    return buffer;
}

const void *blobkit_buffer_data(const blobkit_buffer *buffer) { return buffer ? buffer->data : NULL; }

size_t blobkit_buffer_size(const blobkit_buffer *buffer) { return buffer ? buffer->size : 0; }

void blobkit_buffer_release(blobkit_buffer *buffer) { host_free(buffer); }

blobkit_status blobkit_options_create(blobkit_options **options) {
    if (!options) return BLOBKIT_INVALID_ARGUMENT;
    *options = host_allocate(sizeof **options);
    return *options ? BLOBKIT_OK : BLOBKIT_OUT_OF_MEMORY;
}

static blobkit_status add(blobkit_options *options, const char *name_text, View first, View second) {
    blobkit_buffer *name = buffer_join(text_view(name_text), (View){0}), *value = buffer_join(first, second);
    if (!name || !value) {
        host_free(name);
        host_free(value);
        return BLOBKIT_OUT_OF_MEMORY;
    }
    name->next = value;
    *(options->last ? &options->last->next : &options->first) = name;
    options->last = value;
    options->count += 2;
    return BLOBKIT_OK;
}

blobkit_status blobkit_options_add(blobkit_options *options, const char *name, const char *value) {
    if (!options || !name || !value) return BLOBKIT_INVALID_ARGUMENT;
    return add(options, name, text_view(value), (View){0});
}

blobkit_status blobkit_options_add_custom(blobkit_options *options, const char *selector, const void *source,
                                          size_t source_size) {
    if (!options || !selector || !source) return BLOBKIT_INVALID_ARGUMENT;
    View with_its_nul = {selector, text_view(selector).size + 1};
    return add(options, "custom", with_its_nul, (View){source, source_size});
}

void blobkit_options_release(blobkit_options *options) {
    for (blobkit_buffer *field = options ? options->first : NULL, *next; field; field = next) {
        next = field->next;
        host_free(field);
    }
    host_free(options);
}
