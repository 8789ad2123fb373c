/* The library's inside: buffers, options, and one exchange with server.py.
 *
 * Numbers are 64 bits, little-endian. A field is its size, then its bytes.
 * Request: the operation's name as a field, the count of arguments and of option fields, then those fields.
 * Reply: the status, the message as a field, and after a success the operation's results.
 */
#ifndef BLOBKIT_SESSION_H
#define BLOBKIT_SESSION_H

#ifdef _WIN32
#define BLOBKIT_API __declspec(dllexport)
#else
#define BLOBKIT_API __attribute__((visibility("default")))
#endif

#include "blobkit.h"
#include "host.h"

typedef struct {
    const void *data;
    size_t size;
} View;

struct blobkit_buffer {
    size_t size;
    blobkit_buffer *next; /* in a list of options */
    _Alignas(16) char data[];
};

/* Names and values in turn. */
struct blobkit_options {
    blobkit_buffer *first, *last;
    size_t count;
};

struct blobkit_session {
    size_t owners; /* the caller, and each program */
    char *python;  /* NULL for the one that built the library */
    Child *child;
    uint64_t generation; /* how many children have ended: a program lives only in the one that loaded it */
    const char *message;
    blobkit_buffer *reply_message;
};

View text_view(const char *text);

/* A buffer that holds the two parts, or NULL. */
blobkit_buffer *buffer_join(View first, View second);

/* Sets the session's message and gives `status` back. */
blobkit_status session_fail(blobkit_session *session, blobkit_status status, const char *message);

/* Makes `message`, which may be NULL, the session's own. */
void session_keep_message(blobkit_session *session, blobkit_buffer *message);

/* Sends a request and reads its reply up to the results, which after BLOBKIT_OK the caller must read. */
blobkit_status session_call(blobkit_session *session, const char *operation, const View *arguments, size_t count,
                            const blobkit_options *options);

/* Each of these ends the child if it fails, because the rest of the reply would be taken for the next. */
blobkit_status session_receive(blobkit_session *session, void *data, size_t size);
blobkit_status session_receive_buffer(blobkit_session *session, blobkit_buffer **buffer);
blobkit_status session_abandon(blobkit_session *session, blobkit_status status);

#endif
