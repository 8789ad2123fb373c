/* What the library needs from the system: memory, and a child process to talk to. */
#ifndef BLOBKIT_HOST_H
#define BLOBKIT_HOST_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, or NULL. */
void *host_allocate(size_t size);
void host_free(void *memory);

/* A copy of an environment variable, for host_free, or NULL if it is unset or empty. */
char *host_variable(const char *name);

typedef struct Child Child;

/* Runs `python -c code`, or gives NULL. `code` holds no double quote and no backslash. */
Child *child_start(const char *python, const char *code);
bool child_send(Child *child, const void *data, size_t size);
bool child_receive(Child *child, void *data, size_t size);

/* Closes its input, which makes it leave, and kills it if it has not after CHILD_EXIT_MILLISECONDS. */
void child_stop(Child *child);
enum { CHILD_EXIT_MILLISECONDS = 5000 };

#endif
