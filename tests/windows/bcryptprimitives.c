/* Wine 8.0 lacks this system DLL. Programs written in Rust, such as wasmtime, import one function from it. */
#include <windows.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) {
    BOOLEAN(WINAPI * fill)(void *, ULONG) = (void *)GetProcAddress(LoadLibraryW(L"advapi32"), "SystemFunction036");
    return fill(data, size);
}

BOOL WINAPI start(HINSTANCE library, DWORD reason, void *reserved) { return TRUE; }
