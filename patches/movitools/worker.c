/* Calls one of MoviTools' three DLLs once, and ends. dlls.py is the other end.
 *
 * stdin holds a `Request`, the arguments (each ending in NUL), the input and the linker script.
 * The file BLOBKIT_MOVI_REPLY gets a `Reply`, the output and the messages: stdout belongs to the DLL.
 * A DLL that ends the process itself leaves that file empty.
 */
#include <stdint.h>
#include <windows.h>

typedef struct { uint32_t stage, milliseconds, argc, arguments_size, input_size, script_size; } Request;
enum { COMPILE, ASSEMBLE, LINK };
typedef struct { uint32_t outcome, code, output_size, messages_size; } Reply;
enum { RETURNED, NOT_LOADED, CRASHED, TIMED_OUT, BAD_RESULT };

typedef struct { void *data; size_t size; } Buffer;
typedef struct { Buffer *items; size_t count; } List;
typedef int Compile(int, char **, void *, size_t, void **, size_t *, void **, size_t *);
typedef int Assemble(int, char **, void *, uint32_t, void **, size_t *, void **, size_t *);
typedef int Link(int, char **, List *, Buffer *);

/* The linker reaches past the one record that it is given, so each is the first of eight. */
enum { LINK_RECORDS = 8, STACK_BYTES = 64 << 20, MAX_RESULT_BYTES = 256 << 20, PATH_CHARACTERS = 32768 };

static Request request;
static char **argv;
static Buffer input, script;
static HANDLE replies;
static volatile LONG replied;

static void quit(UINT status) { TerminateProcess(GetCurrentProcess(), status); }

/* Only the first reply counts, so that a crash while the DLL cleans up does not undo its result. */
static void reply(uint32_t outcome, uint32_t code, Buffer output, Buffer messages) {
    if (InterlockedExchange(&replied, 1)) return;
    Reply header = {outcome, code, output.size, messages.size};
    Buffer parts[] = {{&header, sizeof header}, output, messages};
    DWORD moved;
    for (int i = 0; i < 3; i++)
        if (parts[i].size) WriteFile(replies, parts[i].data, parts[i].size, &moved, NULL);
}

static void give_up(uint32_t outcome, uint32_t code) {
    reply(outcome, code, (Buffer){0}, (Buffer){0});
    quit(1);
}

static LONG WINAPI on_crash(EXCEPTION_POINTERS *crash) {
    give_up(CRASHED, crash->ExceptionRecord->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
}

/* Zeroed, with one more byte: the tools expect a NUL after each buffer. */
static void *allocate(size_t size) {
    void *memory = VirtualAlloc(NULL, size + 1, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    if (!memory) give_up(CRASHED, STATUS_NO_MEMORY);
    return memory;
}

static Buffer receive(uint32_t size) {
    char *data = allocate(size);
    DWORD moved;
    for (uint32_t at = 0; at < size; at += moved)
        if (!ReadFile(GetStdHandle(STD_INPUT_HANDLE), data + at, size - at, &moved, NULL) || !moved) quit(1);
    return (Buffer){data, size};
}

static WCHAR *variable(const WCHAR *name) {
    WCHAR *value = allocate(PATH_CHARACTERS * sizeof(WCHAR));
    GetEnvironmentVariableW(name, value, PATH_CHARACTERS);
    return value;
}

static void *import(HMODULE library, const char *name) {
    void *function = library ? GetProcAddress(library, name) : NULL;
    if (!function) give_up(NOT_LOADED, GetLastError());
    return function;
}

static BOOL readable(Buffer result) {
    return !result.size || (result.size <= MAX_RESULT_BYTES && !IsBadReadPtr(result.data, result.size));
}

static DWORD WINAPI call(void *unused) {
    ULONG room_for_on_crash = 64 << 10;
    SetThreadStackGuarantee(&room_for_on_crash);
    SetDllDirectoryW(variable(L"BLOBKIT_MOVI_FOLDER"));
    HMODULE library = LoadLibraryW(variable(L"BLOBKIT_MOVI_LIBRARY"));
    void *entry = import(library, request.stage == COMPILE ? "main" : "process");
    void (*free_results)(void) = import(library, "freeResults");

    static Buffer out[LINK_RECORDS], said, objects[2];
    static List inputs[LINK_RECORDS];
    int argc = request.argc, status;
    if (request.stage == COMPILE) {
        status = ((Compile *)entry)(argc, argv, input.data, input.size, &out->data, &out->size, &said.data, &said.size);
    } else if (request.stage == ASSEMBLE) {
        status = ((Assemble *)entry)(argc, argv, input.data, input.size, &out->data, &out->size, &said.data, &said.size);
    } else {
        objects[0] = input;
        objects[1] = script;
        inputs[0] = (List){objects, 2};
        status = ((Link *)entry)(argc, argv, inputs, out);
    }
    Buffer output = status ? (Buffer){0} : out[0];
    if (!readable(output) || !readable(said)) give_up(BAD_RESULT, 0);
    reply(RETURNED, status, output, said);
    free_results();
    ExitProcess(0); /* not `quit`: the DLL's C runtime must flush what it has printed */
}

/* Whatever the DLL starts then ends with this process. */
static void own_descendants(void) {
    static JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, GetCurrentProcess());
}

void start(void) {
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    SetUnhandledExceptionFilter(on_crash);
    own_descendants();
    replies = CreateFileW(variable(L"BLOBKIT_MOVI_REPLY"), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                          CREATE_ALWAYS, FILE_ATTRIBUTE_TEMPORARY, NULL);
    request = *(Request *)receive(sizeof request).data;
    char *argument = receive(request.arguments_size).data;
    argv = allocate((request.argc + 1) * sizeof *argv);
    for (uint32_t i = 0; i < request.argc; i++, argument += lstrlenA(argument) + 1) argv[i] = argument;
    input = receive(request.input_size);
    script = receive(request.script_size);

    /* The deadline is kept here, so that it holds even if blobkit itself is killed. */
    HANDLE thread = CreateThread(NULL, STACK_BYTES, call, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!thread) give_up(CRASHED, STATUS_NO_MEMORY);
    if (WaitForSingleObject(thread, request.milliseconds) == WAIT_TIMEOUT) give_up(TIMED_OUT, 0);
    give_up(CRASHED, STATUS_STACK_OVERFLOW); /* Wine ends a thread that has no stack left for `on_crash` */
}
