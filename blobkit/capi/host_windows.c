/* Needs kernel32 alone, so the DLL works beside any C runtime. */
#include "host.h"

#include <windows.h>

struct Child {
    HANDLE process, requests, replies;
};

enum { PIPE_BYTES = 1 << 20 };

BOOL WINAPI start(HINSTANCE library, DWORD reason, void *reserved) { return library || reason || reserved; }

/* The two functions that a compiler may call unasked. */
void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)to)[i] = (char)value;
    return to;
}

void *host_allocate(size_t size) { return HeapAlloc(GetProcessHeap(), HEAP_ZERO_MEMORY, size); }

void host_free(void *memory) {
    if (memory) HeapFree(GetProcessHeap(), 0, memory);
}

/* The parts one after another, as UTF-16. */
static WCHAR *wide(const char *const *parts, int count) {
    int room = 1, length = 0;
    for (int i = 0; i < count; i++) room += lstrlenA(parts[i]);
    WCHAR *text = host_allocate(room * sizeof *text);
    for (int i = 0; text && i < count; i++)
        length += MultiByteToWideChar(CP_UTF8, 0, parts[i], lstrlenA(parts[i]), text + length, room - length);
    return text;
}

char *host_variable(const char *name) {
    enum { LONGEST = 32768, UTF8_BYTES = 3 };
    WCHAR *key = wide(&name, 1), *value = host_allocate(LONGEST * sizeof *value);
    int length = key && value ? GetEnvironmentVariableW(key, value, LONGEST) : 0;
    char *text = length ? host_allocate(UTF8_BYTES * length + 1) : NULL;
    if (text) WideCharToMultiByte(CP_UTF8, 0, value, length, text, UTF8_BYTES * length, NULL, NULL);
    host_free(key);
    host_free(value);
    return text;
}

/* A copy of our stderr for the child, or the null device if there is none. */
static HANDLE error_stream(void) {
    HANDLE self = GetCurrentProcess(), ours = GetStdHandle(STD_ERROR_HANDLE), copy;
    if (ours && ours != INVALID_HANDLE_VALUE && DuplicateHandle(self, ours, self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return copy;
    return CreateFileW(L"NUL", GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
}

/* The child inherits these three handles and no others: another session's pipe would never close. */
static HANDLE spawn(WCHAR *command, HANDLE streams[3]) {
    STARTUPINFOEXW startup = {.StartupInfo = {.cb = sizeof startup,
                                              .dwFlags = STARTF_USESTDHANDLES,
                                              .hStdInput = streams[0],
                                              .hStdOutput = streams[1],
                                              .hStdError = streams[2]}};
    PROCESS_INFORMATION process = {0};
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    LPPROC_THREAD_ATTRIBUTE_LIST list = startup.lpAttributeList = host_allocate(size);
    if (list && InitializeProcThreadAttributeList(list, 1, 0, &size)) {
        for (int i = 0; i < 3; i++) SetHandleInformation(streams[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
        DWORD flags = CREATE_NO_WINDOW | EXTENDED_STARTUPINFO_PRESENT;
        if (UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams, 3 * sizeof *streams, NULL, NULL) &&
            CreateProcessW(NULL, command, NULL, NULL, TRUE, flags, NULL, NULL, &startup.StartupInfo, &process))
            CloseHandle(process.hThread);
        DeleteProcThreadAttributeList(list);
    }
    host_free(list);
    return process.hProcess;
}

static void close_handle(HANDLE handle) {
    if (handle && handle != INVALID_HANDLE_VALUE) CloseHandle(handle);
}

Child *child_start(const char *python, const char *code) {
    for (const char *at = python; *at; at++)
        if (*at == '"') return NULL; /* no path has one, and it would end the quoting below */
    Child *child = host_allocate(sizeof *child);
    if (!child) return NULL;
    WCHAR *command = wide((const char *[]){"\"", python, "\" -c \"", code, "\""}, 5);
    HANDLE streams[3] = {NULL, NULL, error_stream()};
    if (command && CreatePipe(&streams[0], &child->requests, NULL, PIPE_BYTES) &&
        CreatePipe(&child->replies, &streams[1], NULL, PIPE_BYTES))
        child->process = spawn(command, streams);
    for (int i = 0; i < 3; i++) close_handle(streams[i]);
    host_free(command);
    if (child->process) return child;
    child_stop(child);
    return NULL;
}

static DWORD at_most_a_pipeful(size_t size) { return size < PIPE_BYTES ? (DWORD)size : PIPE_BYTES; }

bool child_send(Child *child, const void *data, size_t size) {
    DWORD moved;
    for (const char *at = data; size; at += moved, size -= moved)
        if (!WriteFile(child->requests, at, at_most_a_pipeful(size), &moved, NULL)) return false;
    return true;
}

bool child_receive(Child *child, void *data, size_t size) {
    DWORD moved;
    for (char *at = data; size; at += moved, size -= moved)
        if (!ReadFile(child->replies, at, at_most_a_pipeful(size), &moved, NULL)) return false;
    return true;
}

void child_stop(Child *child) {
    close_handle(child->requests);
    close_handle(child->replies);
    if (child->process && WaitForSingleObject(child->process, CHILD_EXIT_MILLISECONDS) == WAIT_TIMEOUT)
        TerminateProcess(child->process, 1);
    close_handle(child->process);
    host_free(child);
}
