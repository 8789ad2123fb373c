/* Stands in for MoviTools' DLLs, and with -DPROGRAM for its Windows executables.
 *
 * It enforces the calling convention, misbehaves as STAND_IN_MODE says ("link:crash"), and leaves the real
 * work to stand_in.py, which it reaches through the folder STAND_IN_SPOOL (see tests/windows/spool.py).
 */
#include <stdint.h>
#include <windows.h>

typedef struct { void *data; size_t size; } Buffer;
typedef struct { Buffer *items; size_t count; } List;

static char mode[64], *reply;
static Buffer output, messages;

static Buffer text(const char *string) { return (Buffer){(void *)string, lstrlenA(string)}; }

/* Through the C runtime, whose buffer is flushed only by an orderly exit. */
static void print(Buffer said) {
    int (*printf)(const char *, ...) = (void *)GetProcAddress(LoadLibraryA("msvcrt"), "printf");
    printf("%.*s", (int)said.size, (char *)said.data);
}

static void require(BOOL holds, const char *rule) {
    if (holds) return;
    print(text("the caller broke a rule: "));
    print(text(rule));
    ExitProcess(99);
}

static WCHAR *in_spool(WCHAR *path, const WCHAR *name) {
    GetEnvironmentVariableW(L"STAND_IN_SPOOL", path, MAX_PATH);
    return lstrcatW(path, name);
}

static HANDLE open_in_spool(const WCHAR *name, DWORD access, DWORD disposition) {
    WCHAR path[2 * MAX_PATH];
    return CreateFileW(in_spool(path, name), access, 7, NULL, disposition, 0, NULL);
}

static void put(HANDLE file, Buffer field) {
    DWORD size = field.size, moved;
    WriteFile(file, &size, sizeof size, &moved, NULL);
    if (size) WriteFile(file, field.data, size, &moved, NULL);
}

static Buffer next_field(char **at) {
    Buffer field = {*at + 4, *(uint32_t *)*at};
    *at += 4 + field.size;
    return field;
}

static int ask(const char *stage, Buffer first, Buffer second, int argc, char **argv) {
    WCHAR path[2 * MAX_PATH], other[2 * MAX_PATH];
    HANDLE file = open_in_spool(L"\\draft", GENERIC_WRITE, CREATE_ALWAYS);
    put(file, text(stage));
    put(file, (Buffer){path, 2 * GetCurrentDirectoryW(2 * MAX_PATH, path)});
    put(file, first);
    put(file, second);
    for (int i = 0; i < argc; i++) put(file, text(argv[i]));
    CloseHandle(file);
    MoveFileW(in_spool(path, L"\\draft"), in_spool(other, L"\\request"));
    while ((file = open_in_spool(L"\\reply", GENERIC_READ, OPEN_EXISTING)) == INVALID_HANDLE_VALUE) Sleep(5);
    DWORD size = GetFileSize(file, NULL);
    char *at = reply = VirtualAlloc(NULL, size, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    ReadFile(file, reply, size, &size, NULL);
    CloseHandle(file);
    DeleteFileW(in_spool(path, L"\\reply"));
    int status = *(char *)next_field(&at).data;
    output = next_field(&at);
    messages = next_field(&at);
    return status;
}

#ifdef PROGRAM
void start(void) {
    WCHAR *command = GetCommandLineW();
    int status = ask("command line", (Buffer){command, 2 * lstrlenW(command)}, text(""), 0, NULL);
    print(messages);
    ExitProcess(status);
}
#else
BOOL WINAPI start(HINSTANCE library, DWORD reason, void *reserved) { return TRUE; }
void __main(void) {} /* MinGW calls this from any function named main */

static BOOL wanted(const char *behaviour) {
    int length = lstrlenA(STAGE);
    GetEnvironmentVariableA("STAND_IN_MODE", mode, sizeof mode);
    if (mode[length] != ':') return FALSE;
    mode[length] = 0;
    return !lstrcmpA(mode, STAGE) && !lstrcmpA(mode + length + 1, behaviour);
}

static int recurse(int depth) {
    volatile char frame[1024];
    frame[0] = depth;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void make_noise(void) {
    DWORD moved;
    static char block[1 << 16];
    for (unsigned i = 0; i < sizeof block; i++) block[i] = i;
    for (int i = 0; i < 32; i++) {
        WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), block, sizeof block, &moved, NULL);
        WriteFile(GetStdHandle(STD_ERROR_HANDLE), block, sizeof block, &moved, NULL);
    }
}

static void enter(int argc, char **argv) {
    static int calls;
    require(++calls == 1, "one call in each process");
    require(argv[argc] == NULL, "argv ends in NULL");
    require(GetErrorMode() & SEM_NOGPFAULTERRORBOX, "error dialogs are off");
    require(LoadLibraryA("moviSupport.dll") != NULL, "bin is on the DLL search path");
    if (wanted("crash")) *(volatile int *)16 = 0;
    if (wanted("overflow")) recurse(0);
    if (wanted("hang")) Sleep(INFINITE);
    if (wanted("exit")) print(text("out of cheese")), ExitProcess(7);
    if (wanted("noise")) make_noise();
}

static void require_nul_after(Buffer input) { require(!((char *)input.data)[input.size], "a NUL after each input"); }

static int leave(int status, Buffer *result) {
    if (wanted("wild")) output.data = (void *)16;
    if (wanted("empty")) output.size = 0;
    *result = output;
    return status;
}

/* The results are unmapped, so a caller that copies them afterwards crashes. */
__declspec(dllexport) void freeResults(void) {
    VirtualFree(reply, 0, MEM_RELEASE);
    CloseHandle(open_in_spool(L"\\freed-" STAGE, GENERIC_WRITE, CREATE_ALWAYS));
    if (wanted("crash-after")) *(volatile int *)16 = 0;
}

#ifdef LINKER
__declspec(dllexport) int process(int argc, char **argv, List *inputs, Buffer *result) {
    enter(argc, argv);
    require(inputs->count == 2 && !result->data && !result->size, "two inputs and a zeroed output");
    for (int i = 1; i < 8; i++) {
        require(!inputs[i].items && !inputs[i].count && !result[i].data && !result[i].size, "eight zeroed records");
        inputs[i].count = result[i].size = -1;
    }
    require_nul_after(inputs->items[0]);
    require_nul_after(inputs->items[1]);
    int status = ask(STAGE, inputs->items[0], inputs->items[1], argc, argv);
    print(messages);
    if (status && wanted("exit-on-error")) ExitProcess(status);
    return leave(status, result);
}
#else
__declspec(dllexport) int ENTRY(int argc, char **argv, void *input, LENGTH length, void **out, size_t *out_length,
                                void **said, size_t *said_length) {
    enter(argc, argv);
    require(!*out && !*out_length && !*said && !*said_length, "zeroed result slots");
    require_nul_after((Buffer){input, length});
    Buffer result;
    int status = leave(ask(STAGE, (Buffer){input, length}, text(""), argc, argv), &result);
    *out = result.data, *out_length = result.size;
    *said = messages.data, *said_length = messages.size;
    return status;
}
#endif
#endif
