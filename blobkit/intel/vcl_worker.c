/* Serves Intel's compiler library (its VCL API) over stdin and stdout. worker.py is the other end.
 *
 * Request: a `Request`, the build flags, the IR payload.  Reply: a `Reply`, then the blob or an error text.
 * One reply comes unasked at the start: the compiler's version, or why the library did not load.
 * The end of stdin ends the process at once, even in mid-compile, so it never outlives its parent.
 */
#include <stdint.h>
#include <windows.h>

typedef struct { uint32_t device_id, tiles; uint64_t flags_size, payload_size; } Request;
typedef struct { uint32_t outcome, code; uint64_t size; } Reply;
enum { DONE, REFUSED, NOT_LOADED, CRASHED };

typedef struct { uint16_t major, minor; } Version;
typedef struct { Version api; uint32_t log_level; } CompilerDesc;
typedef struct { uint64_t size; uint32_t device_id; uint16_t revision; uint32_t tiles; } DeviceDesc;
typedef struct { const char *id; Version version; uint32_t opsets; } Properties;
typedef struct { const void *payload; uint64_t payload_size; const char *flags; uint64_t flags_size; } Job;
typedef struct Allocator {
    void *(*allocate)(struct Allocator *, uint64_t);
    void (*release)(struct Allocator *, void *);
} Allocator;
enum { LOG_ERRORS = 1, ANY_REVISION = 0xFFFF, METEOR_LAKE = 0x7D1D, STACK_BYTES = 256 << 20 };

static uint32_t (*vclGetVersion)(Version *api, Version *profiling);
static uint32_t (*vclCompilerCreate)(CompilerDesc *, DeviceDesc *, void **compiler, void **log);
static uint32_t (*vclCompilerDestroy)(void *compiler);
static uint32_t (*vclCompilerGetProperties)(void *compiler, Properties *);
static uint32_t (*vclAllocatedExecutableCreate2)(void *compiler, Job, Allocator *, void **blob, uint64_t *size);
static uint32_t (*vclLogHandleGetString)(void *log, size_t *size, char *text);

static HANDLE requests, replies, job_ready;
static Request request;
static Job job;

static void quit(UINT status) { TerminateProcess(GetCurrentProcess(), status); }

static DWORD at_most_a_chunk(uint64_t size) { return size < 1 << 20 ? size : 1 << 20; }

static void receive(void *buffer, uint64_t size) {
    DWORD moved;
    for (char *at = buffer; size; at += moved, size -= moved)
        if (!ReadFile(requests, at, at_most_a_chunk(size), &moved, NULL) || !moved) quit(0);
}

static void transmit(const void *buffer, uint64_t size) {
    DWORD moved;
    for (const char *at = buffer; size; at += moved, size -= moved)
        if (!WriteFile(replies, at, at_most_a_chunk(size), &moved, NULL)) quit(0);
}

static void reply(uint32_t outcome, uint32_t code, const void *body, uint64_t size) {
    transmit(&(Reply){outcome, code, size}, sizeof(Reply));
    transmit(body, size);
}

static void give_up(uint32_t outcome, uint32_t code) {
    reply(outcome, code, NULL, 0);
    quit(1);
}

static LONG WINAPI on_crash(EXCEPTION_POINTERS *crash) {
    give_up(CRASHED, crash->ExceptionRecord->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
}

/* Zeroed, so that the padding in a blob is the same on every run. */
static void *allocate(Allocator *self, uint64_t size) {
    void *memory = VirtualAlloc(NULL, size + 1, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    if (!memory) give_up(CRASHED, STATUS_NO_MEMORY);
    return memory;
}

static void release(Allocator *self, void *memory) { VirtualFree(memory, 0, MEM_RELEASE); }

static uint32_t create(uint32_t device_id, uint32_t tiles, void **compiler, void **log) {
    CompilerDesc wanted = {.log_level = LOG_ERRORS};
    DeviceDesc device = {sizeof device, device_id, ANY_REVISION, tiles};
    Version profiling;
    uint32_t status = vclGetVersion(&wanted.api, &profiling);
    return status ? status : vclCompilerCreate(&wanted, &device, compiler, log);
}

static void refuse(uint32_t status, void *log) {
    size_t size = 0;
    if (!log || vclLogHandleGetString(log, &size, NULL)) size = 0;
    char *text = allocate(NULL, size);
    if (size && vclLogHandleGetString(log, &size, text)) size = 0;
    reply(REFUSED, status, text, size);
    release(NULL, text);
}

static void compile(Request target, Job work) {
    Allocator allocator = {allocate, release};
    void *compiler = NULL, *log = NULL, *blob = NULL;
    uint64_t size = 0;
    uint32_t status = create(target.device_id, target.tiles, &compiler, &log);
    if (!status) status = vclAllocatedExecutableCreate2(compiler, work, &allocator, &blob, &size);
    if (status) refuse(status, log);
    else reply(DONE, 0, blob, size);
    if (compiler) vclCompilerDestroy(compiler);
    if (blob) release(NULL, blob);
    release(NULL, (void *)work.flags);
    release(NULL, (void *)work.payload);
}

static void load(void) {
    static WCHAR folder[32768];
    GetEnvironmentVariableW(L"BLOBKIT_VCL_FOLDER", folder, ARRAYSIZE(folder));
    SetDllDirectoryW(folder);
    HMODULE library = LoadLibraryW(L"openvino_intel_npu_compiler_loader.dll");
    if (!library) give_up(NOT_LOADED, GetLastError());
#define IMPORT(name) if (!(name = (void *)GetProcAddress(library, #name))) give_up(NOT_LOADED, GetLastError())
    IMPORT(vclGetVersion);
    IMPORT(vclCompilerCreate);
    IMPORT(vclCompilerDestroy);
    IMPORT(vclCompilerGetProperties);
    IMPORT(vclAllocatedExecutableCreate2);
    IMPORT(vclLogHandleGetString);

    void *compiler = NULL;
    Properties properties;
    uint32_t status = create(METEOR_LAKE, 2, &compiler, NULL);
    if (status || (status = vclCompilerGetProperties(compiler, &properties))) give_up(NOT_LOADED, status);
    reply(DONE, 0, &properties.version, sizeof(Version));
    vclCompilerDestroy(compiler);
}

static DWORD WINAPI serve(void *unused) {
    load();
    while (WaitForSingleObject(job_ready, INFINITE) == WAIT_OBJECT_0) compile(request, job);
    return 0;
}

void start(void) {
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    SetUnhandledExceptionFilter(on_crash);
    requests = GetStdHandle(STD_INPUT_HANDLE);
    replies = GetStdHandle(STD_OUTPUT_HANDLE);
    /* The C runtime is not loaded yet, so all that the compiler prints will go to stderr. */
    SetStdHandle(STD_OUTPUT_HANDLE, GetStdHandle(STD_ERROR_HANDLE));
    /* Windows would make the runtime's first look at stdin wait for the read that is pending below. */
    SetStdHandle(STD_INPUT_HANDLE, NULL);
    job_ready = CreateEventW(NULL, FALSE, FALSE, NULL);
    /* The compiler recurses along the graph, so a deep graph needs a deep stack. */
    if (!CreateThread(NULL, STACK_BYTES, serve, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL))
        give_up(CRASHED, STATUS_NO_MEMORY);
    for (;;) {
        Request next;
        receive(&next, sizeof next);
        char *flags = allocate(NULL, next.flags_size), *payload = allocate(NULL, next.payload_size);
        receive(flags, next.flags_size);
        receive(payload, next.payload_size);
        request = next;
        job = (Job){payload, next.payload_size, flags, next.flags_size};
        SetEvent(job_ready);
    }
}
