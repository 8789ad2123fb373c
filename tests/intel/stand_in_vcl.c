/* A stand-in for Intel's compiler library. The first letter of the model's XML says how it misbehaves;
 * otherwise its "blob" is the device id, the tile count, the payload and the flags that it was given. */
#include <stdint.h>
#include <windows.h>

#define EXPORT __declspec(dllexport) uint32_t
typedef struct { const char *payload; uint64_t payload_size; const char *flags; uint64_t flags_size; } Job;
typedef struct Allocator { char *(*allocate)(struct Allocator *, uint64_t); } Allocator;

static uint32_t device[2];
static const char message[] = "[NPU_VCL] Compiler returned msg:\nno \x1b[31mthanks\n";

static char *append(char *to, const void *from, uint64_t size) {
    for (const char *at = from; size--;) *to++ = *at++;
    return to;
}

BOOL WINAPI start(HINSTANCE self, DWORD reason, void *reserved) { return TRUE; }
EXPORT vclGetVersion(uint16_t *api, uint16_t *profiling) { api[0] = 7, api[1] = 4; return 0; }
EXPORT vclCompilerDestroy(void *compiler) { return 0; }
EXPORT vclCompilerGetProperties(void *compiler, uint16_t *out) { out[4] = 9, out[5] = 3; return 0; }

EXPORT vclCompilerCreate(void *wanted, uint32_t *description, void **compiler, void **log) {
    device[0] = description[2], device[1] = description[4];
    *compiler = device;
    if (log) *log = device;
    return description[0] == 24 ? 0 : 0x78000004;
}

EXPORT vclLogHandleGetString(void *log, size_t *size, char *text) {
    *size = sizeof message;
    if (text) append(text, message, sizeof message);
    return 0;
}

EXPORT vclAllocatedExecutableCreate2(void *compiler, Job job, Allocator *memory, char **blob, uint64_t *size) {
    DWORD written;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), "last words\n", 11, &written, NULL);
    switch (job.payload[16]) {
    case 'c': *(volatile int *)8 = 0;
    case 'h': Sleep(INFINITE);
    case 'e': ExitProcess(7);
    case 'r': return 0x78000004;
    case 'n':
        for (int i = 0; i < 8192; i++)
            WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), message, sizeof message - 1, &written, NULL);
    }
    *size = sizeof device + job.payload_size + job.flags_size;
    *blob = memory->allocate(memory, *size);
    append(append(append(*blob, device, sizeof device), job.payload, job.payload_size), job.flags, job.flags_size);
    return 0;
}
