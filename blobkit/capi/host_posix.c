#define _GNU_SOURCE
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A socket, not pipes: a write to it can fail without raising SIGPIPE in the caller's process. */
struct Child {
    pid_t pid, parent;
    int socket;
};

void *host_allocate(size_t size) { return calloc(1, size ? size : 1); }

void host_free(void *memory) { free(memory); }

char *host_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? strdup(value) : NULL;
}

static bool spawn(pid_t *pid, const char *python, const char *code, int socket) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    /* Its own process group keeps it out of reach of the terminal's Ctrl-C, which is the caller's to handle. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    char *argv[] = {(char *)python, "-c", (char *)code, NULL};
    bool started = !posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO) &&
                   !posix_spawn_file_actions_adddup2(&files, socket, STDOUT_FILENO) &&
                   !posix_spawnp(pid, python, &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return started;
}

/* If the caller has closed its standard streams, a new descriptor would take the place of one. */
static int above_standard_streams(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

Child *child_start(const char *python, const char *code) {
    int ends[2];
    Child *child = host_allocate(sizeof *child);
    if (!child || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        free(child);
        return NULL;
    }
    int theirs = above_standard_streams(ends[1]);
    *child = (Child){.parent = getpid(), .socket = above_standard_streams(ends[0])};
    bool started = theirs >= 0 && child->socket >= 0 && spawn(&child->pid, python, code, theirs);
    close(theirs);
    if (started) return child;
    close(child->socket);
    free(child);
    return NULL;
}

/* After a fork, only the process that started the child may talk to it or end it. */
static bool is_ours(const Child *child) { return child->parent == getpid(); }

bool child_send(Child *child, const void *data, size_t size) {
    if (!is_ours(child)) return false;
    for (const char *at = data; size;) {
        ssize_t moved = send(child->socket, at, size, MSG_NOSIGNAL);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) return false;
        at += moved, size -= (size_t)moved;
    }
    return true;
}

bool child_receive(Child *child, void *data, size_t size) {
    for (char *at = data; size;) {
        ssize_t moved = recv(child->socket, at, size, 0);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) return false;
        at += moved, size -= (size_t)moved;
    }
    return true;
}

static bool leaves_in_time(pid_t pid) {
    enum { STEP_MILLISECONDS = 5 };
    for (int waited = 0; waited < CHILD_EXIT_MILLISECONDS; waited += STEP_MILLISECONDS) {
        if (waitpid(pid, NULL, WNOHANG)) return true;
        nanosleep(&(struct timespec){.tv_nsec = STEP_MILLISECONDS * 1000000L}, NULL);
    }
    return false;
}

void child_stop(Child *child) {
    if (is_ours(child)) {
        shutdown(child->socket, SHUT_RDWR);
        if (!leaves_in_time(child->pid)) {
            kill(-child->pid, SIGKILL);
            while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR) continue;
        }
    }
    close(child->socket);
    free(child);
}
