/* A stand-in for Level Zero's loader and Intel's NPU driver.
 *
 * It keeps the driver's objects and enforces the rules for using them. Whatever needs to understand a blob
 * is asked of stand_in.py, which listens on the loopback port in STAND_IN_PORT and has the emulator. It shares
 * no declaration with blobkit's binding: fields are reached by the offsets that the real headers give.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <winsock2.h>
#define EXPORT __declspec(dllexport)
#define CONTEXT ZE_CONTEXT /* Windows has one of its own */
#define sleep_ms Sleep
#define getpid GetCurrentProcessId
#define abort() TerminateProcess(GetCurrentProcess(), 3) /* which opens no dialogue */
#define _Thread_local /* there is no C start-up code to provide it */
int start(void) { return 1; }
#else
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#ifndef EXPORT
#define EXPORT __attribute__((visibility("default")))
#endif
#define sleep_ms(ms) usleep((ms) * 1000)
#define closesocket close
#define SOCKET int
#endif

typedef uint32_t u32;
typedef uint64_t u64;

enum {
    SUCCESS, NOT_READY, DEVICE_LOST = 0x70000001, UNINITIALIZED = 0x78000001, INVALID_ARGUMENT = 0x78000004,
    INVALID_SIZE = 0x78000008, UNKNOWN = 0x7FFFFFFE,
    CRASH = 0x0BAD0001, HANG, /* orders from stand_in.py in place of a result */
};
enum kind { DRIVER = 0x51DE0000, DEVICE, CONTEXT, MEMORY, GRAPH, QUEUE, LIST, FENCE, DESTROYED };
enum { MAX_ARGUMENTS = 16, MAX_DEVICES = 4, PAGE = 4096, JUNK = 0xA5 };

#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))
#define VERSION(major, minor) ((major) << 16 | (minor))

/* In the order of Configuration in stand_in.py. */
static struct {
    u32 devices, device_id, tiles, driver_version, table_minor, negotiates, only_aliases, init_stage;
    u32 has_compiler, loader[3], elf[3], runtime[3], compiler[2], idle;
} config;

struct argument { u32 is_output, precision, dims[5], bytes; };

/* One shape serves every kind of handle. Destroyed ones are never freed, so that stale uses are caught. */
typedef struct object {
    enum kind kind;
    struct object *context, *graph, *queue, *list, *next;
    struct object *bound[MAX_ARGUMENTS];
    atomic_int users; /* objects and jobs that must go before this one may */
    char *data;
    size_t size;
    const char *input;
    u32 count, failure, initialized, closed, initializes, signalled;
    struct argument *arguments;
} object;

/* Driver 0 is a GPU's, which must be passed over. */
static object drivers[2] = {{DRIVER}, {DRIVER}}, gpu = {DEVICE}, npus[MAX_DEVICES], *memories;
static atomic_flag memories_lock = ATOMIC_FLAG_INIT;
static atomic_int live_objects;
static int started;
static _Thread_local char last_log[2048];

struct reply { u32 code, size; char *data; };
struct piece { const void *data; size_t size; };

static void transfer(SOCKET peer, void *data, size_t size, int sending) {
    for (char *at = data; size;) {
        long done = sending ? send(peer, at, size, 0) : recv(peer, at, size, 0);
        if (done > 0) at += done, size -= done;
        else if (done == 0 || errno != EINTR) abort();
    }
}

static struct reply ask(const char *what, const struct piece *pieces, u32 count) {
#ifdef _WIN32
    WSAStartup(0x202, &(WSADATA){0});
#endif
    const char *port = getenv("STAND_IN_PORT");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port ? atoi(port) : 0)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    SOCKET peer = socket(AF_INET, SOCK_STREAM, 0);
    struct reply reply = {0};
    if (port && !connect(peer, (struct sockaddr *)&address, sizeof address)) { /* else the test is over */
        struct { char what[48]; u32 pid, count; } header = {.pid = getpid(), .count = count};
        strncpy(header.what, what, sizeof header.what - 1);
        transfer(peer, &header, sizeof header, 1);
        for (u32 i = 0; i < count; i++) {
            transfer(peer, &(u64){pieces[i].size}, sizeof(u64), 1);
            transfer(peer, (void *)pieces[i].data, pieces[i].size, 1);
        }
        transfer(peer, &reply, 2 * sizeof(u32), 0);
        if (reply.size) transfer(peer, reply.data = calloc(reply.size + 1, 1), reply.size, 0);
    }
    closesocket(peer);
    if (reply.code == CRASH) fputs("stand-in: crashing as ordered\n", stderr), fflush(stderr), abort();
    while (reply.code == HANG) sleep_ms(1000);
    return reply;
}

static u32 violation(const char *call, const char *rule) {
    ask("violation", (struct piece[]){{call, strlen(call)}, {rule, strlen(rule)}}, 2);
    return INVALID_ARGUMENT;
}

/* Each entry point reports itself, and returns whatever fault has been ordered for it. */
#define ENTER() do { u32 code = config.idle ? 0 : ask(__func__, NULL, 0).code; if (code) return code; } while (0)
#define REQUIRE(rule) do { if (!(rule)) return violation(__func__, #rule); } while (0)
#define IS(handle, wanted) ((handle) && (handle)->kind == (wanted))
#define TYPED(structure, stype) ((structure) && FIELD(u32, structure, 0) == (stype) && !FIELD(void *, structure, 8))

static void configure(void) {
    struct reply reply = ask("configuration", NULL, 0);
    if (reply.size == sizeof config) memcpy(&config, reply.data, sizeof config);
    free(reply.data);
    for (int i = 0; i < MAX_DEVICES; i++) npus[i].kind = DEVICE;
}

static object *make(enum kind kind, object *context) {
    object *made = calloc(1, sizeof *made);
    made->kind = kind;
    if ((made->context = context)) context->users++;
    live_objects++;
    return made;
}

static u32 destroy(object *gone) {
    gone->kind = DESTROYED;
    if (gone->context) gone->context->users--;
    live_objects--;
    return SUCCESS;
}

EXPORT int stand_in_live_objects(void) { return live_objects; }

/* The loader */

static int has_started;

EXPORT u32 zelLoaderGetVersions(size_t *count, char *versions) {
    configure();
    if (versions) strcpy(versions, "loader"), memcpy(versions + 68, config.loader, sizeof config.loader);
    *count = has_started; /* the loader fills its list while it initialises */
    return SUCCESS;
}

static u32 start_driver(void) {
    puts("stand-in: a driver may print anything"), fflush(stdout);
    return (started = config.devices > 0) ? SUCCESS : UNINITIALIZED;
}

EXPORT u32 zeInit(u32 flags) {
    has_started = 1;
    configure();
    ENTER();
    REQUIRE(flags == 2);
    return start_driver();
}

static u32 list_drivers(u32 *count, object **handles) {
    for (u32 i = 0; handles && i < *count && i < 2; i++) handles[i] = &drivers[i];
    *count = 2;
    return SUCCESS;
}

EXPORT u32 zeInitDrivers(u32 *count, object **handles, void *desc) {
    configure();
    ENTER();
    REQUIRE(config.loader[1] * 100 + config.loader[2] >= 1805);
    REQUIRE(TYPED(desc, 0x20021) && FIELD(u32, desc, 16) == 2);
    return !started && start_driver() ? UNINITIALIZED : list_drivers(count, handles);
}

EXPORT u32 zeDriverGet(u32 *count, object **handles) {
    ENTER();
    return started ? list_drivers(count, handles) : UNINITIALIZED;
}

/* Drivers and devices */

EXPORT u32 zeDriverGetProperties(object *driver, void *properties) {
    ENTER();
    REQUIRE(driver == &drivers[1] && TYPED(properties, 1));
    FIELD(u32, properties, 32) = config.driver_version;
    return SUCCESS;
}

EXPORT u32 zeDeviceGet(object *driver, u32 *count, object **handles) {
    ENTER();
    REQUIRE(IS(driver, DRIVER));
    u32 present = driver == drivers ? 1 : config.devices;
    for (u32 i = 0; handles && i < *count && i < present; i++) handles[i] = driver == drivers ? &gpu : &npus[i];
    *count = present;
    return SUCCESS;
}

EXPORT u32 zeDeviceGetProperties(object *device, void *properties) {
    ENTER();
    REQUIRE(IS(device, DEVICE) && TYPED(properties, 3));
    memset((char *)properties + 16, 0, 368 - 16);
    FIELD(u32, properties, 16) = device == &gpu ? 1 : 5;
    FIELD(u32, properties, 20) = 0x8086;
    FIELD(u32, properties, 24) = device == &gpu ? 0x7D55 : config.device_id;
    FIELD(u32, properties, 72) = config.tiles;
    strcpy((char *)properties + 112, device == &gpu ? "Stand-in GPU" : "Stand-in NPU");
    return SUCCESS;
}

/* Group 0 only copies, so that a binding must look for the one that computes. */
EXPORT u32 zeDeviceGetCommandQueueGroupProperties(object *device, u32 *count, char *groups) {
    ENTER();
    REQUIRE(IS(device, DEVICE));
    for (u32 i = 0; groups && i < *count && i < 2; i++) {
        REQUIRE(TYPED(groups + 40 * i, 6));
        FIELD(u32, groups, 40 * i + 16) = i ? 3 : 2;
    }
    *count = 2;
    return SUCCESS;
}

/* Contexts and memory */

EXPORT u32 zeContextCreate(object *driver, void *desc, object **context) {
    ENTER();
    REQUIRE(driver == &drivers[1] && TYPED(desc, 0xD));
    *context = make(CONTEXT, NULL);
    return SUCCESS;
}

EXPORT u32 zeContextDestroy(object *context) {
    ENTER();
    REQUIRE(IS(context, CONTEXT) && !context->users);
    return destroy(context);
}

static object *find_memory(object *context, const char *address, int unlink) {
    while (atomic_flag_test_and_set(&memories_lock)) {}
    object **link = &memories;
    while (*link && ((*link)->data != address || (*link)->context != context)) link = &(*link)->next;
    object *found = *link;
    if (found && unlink) *link = found->next;
    atomic_flag_clear(&memories_lock);
    return found;
}

EXPORT u32 zeMemAllocHost(object *context, void *desc, size_t size, size_t alignment, void **address) {
    ENTER();
    REQUIRE(IS(context, CONTEXT) && TYPED(desc, 0x16) && size && alignment == PAGE);
    char *block = malloc(size + PAGE);
    if (!block) return 0x70000002;
    object *memory = make(MEMORY, context);
    memory->input = block, memory->size = size;
    *address = memory->data = memset(block + PAGE - (uintptr_t)block % PAGE, JUNK, size);
    while (atomic_flag_test_and_set(&memories_lock)) {}
    memory->next = memories, memories = memory;
    atomic_flag_clear(&memories_lock);
    return SUCCESS;
}

EXPORT u32 zeMemFree(object *context, void *address) {
    ENTER();
    object *memory = find_memory(context, address, 1);
    REQUIRE(IS(memory, MEMORY) && !memory->users);
    memset(memory->data, JUNK, memory->size);
    free((void *)memory->input);
    return destroy(memory);
}

/* Graphs */

static u32 refusal(struct reply reply) {
    strncpy(last_log, reply.data ? reply.data : "", sizeof last_log - 1);
    free(reply.data);
    return reply.code;
}

static u32 create_graph(object *context, object *device, void *desc, object **handle) {
    REQUIRE(IS(context, CONTEXT) && IS(device, DEVICE) && device != &gpu && FIELD(char *, desc, 40));
    u32 format = FIELD(u32, desc, 16), index = device - npus;
    struct piece input = {FIELD(char *, desc, 32), FIELD(size_t, desc, 24)}, blob = input;
    const char *flags = FIELD(char *, desc, 40);
    REQUIRE(format == 1 || format == 2);
    if (!input.size) return INVALID_SIZE;
    if (format == 2) {
        struct reply compiled = ask("compile", (struct piece[]){input, {flags, strlen(flags)}}, 2);
        if (compiled.code) return refusal(compiled);
        blob = (struct piece){compiled.data, compiled.size};
    }
    struct reply loaded = ask("load", (struct piece[]){blob, {&index, sizeof index}}, 2);
    if (loaded.code) return refusal(loaded);
    object *graph = *handle = make(GRAPH, context);
    graph->data = memcpy(malloc(blob.size), blob.data, graph->size = blob.size);
    graph->input = blob.data;
    graph->arguments = (struct argument *)loaded.data;
    graph->count = loaded.size / sizeof(struct argument);
    REQUIRE(graph->count <= MAX_ARGUMENTS);
    return SUCCESS;
}

static int input_is_intact(object *graph) { return !memcmp(graph->input, graph->data, graph->size); }

static u32 pfnCreate(object *context, object *device, void *desc, object **graph) {
    ENTER();
    REQUIRE(TYPED(desc, 2));
    return create_graph(context, device, desc, graph);
}

static u32 pfnCreate2(object *context, object *device, void *desc, object **graph) {
    ENTER();
    REQUIRE(TYPED(desc, 0xE) && FIELD(u32, desc, 48) == 1); /* the driver's cache is bypassed */
    return create_graph(context, device, desc, graph);
}

static u32 pfnDestroy(object *graph) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && !graph->users && input_is_intact(graph));
    free(graph->data), free(graph->arguments);
    return destroy(graph);
}

static u32 pfnGetProperties(object *graph, void *properties) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && TYPED(properties, 3));
    FIELD(u32, properties, 16) = graph->count;
    return SUCCESS;
}

static u32 pfnGetProperties2(object *graph, void *properties) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && TYPED(properties, 0x10));
    FIELD(u32, properties, 16) = graph->count, FIELD(u32, properties, 20) = config.init_stage;
    return SUCCESS;
}

static u32 describe_argument(object *graph, u32 index, void *properties, size_t size) {
    REQUIRE(IS(graph, GRAPH) && index < graph->count);
    struct argument *argument = &graph->arguments[index];
    memset((char *)properties + 16, 0, size - 16);
    FIELD(u32, properties, 272) = argument->is_output;
    memcpy((char *)properties + 276, argument->dims, sizeof argument->dims);
    FIELD(u32, properties, 296) = FIELD(u32, properties, 304) = argument->precision;
    return SUCCESS;
}

static u32 pfnGetArgumentProperties(object *graph, u32 index, void *properties) {
    ENTER();
    REQUIRE(TYPED(properties, 4));
    return describe_argument(graph, index, properties, 312);
}

static u32 pfnGetArgumentProperties3(object *graph, u32 index, void *properties) {
    ENTER();
    REQUIRE(TYPED(properties, 0xD));
    return describe_argument(graph, index, properties, 8776);
}

/* A bad buffer is accepted here, and fails when the graph is appended. */
static u32 pfnSetArgumentValue(object *graph, u32 index, void *address) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && index < graph->count);
    graph->bound[index] = find_memory(graph->context, address, 0);
    return SUCCESS;
}

static u32 relocate(object *graph) {
    REQUIRE(IS(graph, GRAPH) && input_is_intact(graph));
    struct reply reply = ask("relocate", &(struct piece){graph->data, graph->size}, 1);
    return reply.code ? refusal(reply) : SUCCESS;
}

static int initializes_directly(void) { return config.table_minor >= 8 && config.init_stage == 2; }

static u32 pfnGraphInitialize(object *graph) {
    ENTER();
    REQUIRE(initializes_directly());
    u32 code = relocate(graph);
    graph->initialized = !code;
    return code;
}

static u32 pfnAppendGraphInitialize(object *list, object *graph, void *event, u32 count, void *waits) {
    ENTER();
    REQUIRE(!initializes_directly() && IS(list, LIST) && !list->graph && !event && !count && !waits);
    u32 code = relocate(graph);
    if (!code) list->graph = graph, list->initializes = 1, graph->users++;
    return code;
}

static u32 pfnAppendGraphExecute(object *list, object *graph, void *query, void *event, u32 count, void *waits) {
    ENTER();
    REQUIRE(IS(list, LIST) && IS(graph, GRAPH) && list->context == graph->context && graph->initialized);
    REQUIRE(!list->graph && !list->closed && !query && !event && !count && !waits);
    for (u32 i = 0; i < graph->count; i++)
        if (!IS(graph->bound[i], MEMORY) || graph->bound[i]->size < graph->arguments[i].bytes) return UNINITIALIZED;
    for (u32 i = 0; i < graph->count; i++) (list->bound[i] = graph->bound[i])->users++;
    list->graph = graph, list->count = graph->count, graph->users++;
    return SUCCESS;
}

static u32 pfnGetNativeBinary(object *graph, size_t *size, char *binary) {
    ENTER();
    REQUIRE(IS(graph, GRAPH) && (!binary || *size >= graph->size));
    if (binary) memcpy(binary, graph->data, graph->size);
    *size = graph->size;
    return SUCCESS;
}

static u32 describe_device(object *device, void *properties) {
    REQUIRE(IS(device, DEVICE) && device != &gpu);
    FIELD(u32, properties, 16) = VERSION(1, config.table_minor);
    FIELD(uint16_t, properties, 20) = config.compiler[0], FIELD(uint16_t, properties, 22) = config.compiler[1];
    FIELD(u32, properties, 24) = config.has_compiler ? 2 : 1;
    return SUCCESS;
}

static u32 pfnDeviceGetGraphProperties(object *device, void *properties) {
    ENTER();
    REQUIRE(TYPED(properties, 1));
    return describe_device(device, properties);
}

static u32 pfnDeviceGetGraphProperties2(object *device, void *properties) {
    ENTER();
    REQUIRE(TYPED(properties, 0xF));
    memcpy((char *)properties + 32, config.elf, sizeof config.elf);
    memcpy((char *)properties + 44, config.runtime, sizeof config.runtime);
    return describe_device(device, properties);
}

static u32 pfnBuildLogGetString(object *graph, u32 *size, char *text) {
    REQUIRE(!graph);
    if (text) strncpy(text, last_log, *size);
    else *size = strlen(last_log) + 1;
    return SUCCESS;
}

/* Extensions */

#define ALIAS "ZE_extension_graph_1_"

static u32 unexpected_slot(void) { return violation("the graph table", "a slot that blobkit has no use for"); }

/* The table ends where readable memory does, so reading a slot that is too new is a crash. */
static void *graph_table(u32 minor) {
    static const u32 slots_by_minor[] = {9, 11, 12, 15, 16, 19, 20, 21, 23, 23, 23, 25, 29, 29, 29, 30, 31};
    void *all[31] = {
        pfnCreate, pfnDestroy, pfnGetProperties, pfnGetArgumentProperties, pfnSetArgumentValue,
        pfnAppendGraphInitialize, pfnAppendGraphExecute, pfnGetNativeBinary, pfnDeviceGetGraphProperties,
        [11] = pfnGetArgumentProperties3, [15] = pfnBuildLogGetString, [16] = pfnCreate2,
        [19] = pfnDeviceGetGraphProperties2, [21] = pfnGetProperties2, [22] = pfnGraphInitialize,
    };
#ifdef _WIN32
    char *pages = VirtualAlloc(NULL, 2 * PAGE, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    VirtualProtect(pages + PAGE, PAGE, PAGE_NOACCESS, &(DWORD){0});
#else
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
#endif
    u32 count = slots_by_minor[minor < 16 ? minor : 16];
    void **table = (void **)(pages + PAGE) - count;
    for (u32 i = 0; i < count; i++) table[i] = all[i] ? all[i] : (void *)unexpected_slot;
    return table;
}

static u32 pfnGetExtension(object *driver, void *request) {
    ENTER();
    REQUIRE(driver == &drivers[1] && TYPED(request, 1) && !strcmp(FIELD(char *, request, 16), "ZE_extension_graph"));
    u32 version = FIELD(u32, request, 24);
    REQUIRE(version >> 16 == 1 && (version & 0xFFFF) <= config.table_minor && (version & 0xFFFF) <= 18);
    *FIELD(void **, request, 32) = graph_table(version & 0xFFFF);
    return SUCCESS;
}

EXPORT u32 zeDriverGetExtensionProperties(object *driver, u32 *count, void *properties) {
    ENTER();
    REQUIRE(driver == &drivers[1]);
    struct { char name[256]; u32 version; } all[10] = {
        {"ZE_extension_profiling_data", VERSION(1, 0)},
        {"ZE_extension_graph", VERSION(1, config.only_aliases ? 0 : config.table_minor)},
    };
    u32 present = 2;
    for (u32 minor = 2; minor <= 8 && minor <= config.table_minor; minor++, present++) {
        strcpy(all[present].name, ALIAS)[strlen(ALIAS)] = '0' + minor;
        all[present].version = VERSION(1, minor);
    }
    if (config.negotiates) strcpy(all[present].name, "ZE_extension_driver_npu"), all[present++].version = VERSION(1, 0);
    if (properties) memcpy(properties, all, (*count < present ? *count : present) * sizeof *all);
    *count = present;
    return SUCCESS;
}

EXPORT u32 zeDriverGetExtensionFunctionAddress(object *driver, const char *name, void **address) {
    static void *npu_table[] = {pfnGetExtension};
    ENTER();
    REQUIRE(driver == &drivers[1]);
    u32 minor = config.only_aliases ? 0 : config.table_minor;
    if (config.negotiates) {
        REQUIRE(!strcmp(name, "ZE_extension_driver_npu"));
        *address = npu_table;
    } else {
        int is_alias = !strncmp(name, ALIAS, strlen(ALIAS));
        REQUIRE(is_alias || !strcmp(name, "ZE_extension_graph"));
        *address = graph_table(is_alias ? atoi(name + strlen(ALIAS)) : minor);
    }
    return SUCCESS;
}

/* Queues, lists and fences */

EXPORT u32 zeCommandQueueCreate(object *context, object *device, void *desc, object **queue) {
    ENTER();
    REQUIRE(IS(context, CONTEXT) && IS(device, DEVICE) && TYPED(desc, 0xE));
    REQUIRE(FIELD(u32, desc, 16) == 1 && FIELD(u32, desc, 28) != 1); /* the compute group; not synchronous */
    *queue = make(QUEUE, context);
    return SUCCESS;
}

EXPORT u32 zeCommandQueueDestroy(object *queue) {
    ENTER();
    REQUIRE(IS(queue, QUEUE) && !queue->users);
    return destroy(queue);
}

EXPORT u32 zeCommandListCreate(object *context, object *device, void *desc, object **list) {
    ENTER();
    REQUIRE(IS(context, CONTEXT) && IS(device, DEVICE) && TYPED(desc, 0xF) && FIELD(u32, desc, 16) == 1);
    *list = make(LIST, context);
    return SUCCESS;
}

EXPORT u32 zeCommandListClose(object *list) {
    ENTER();
    REQUIRE(IS(list, LIST) && !list->closed);
    list->closed = 1;
    return SUCCESS;
}

EXPORT u32 zeCommandListDestroy(object *list) {
    ENTER();
    REQUIRE(IS(list, LIST) && !list->users);
    for (u32 i = 0; i < list->count; i++) list->bound[i]->users--;
    if (list->graph) list->graph->users--;
    return destroy(list);
}

EXPORT u32 zeFenceCreate(object *queue, void *desc, object **fence) {
    ENTER();
    REQUIRE(IS(queue, QUEUE) && TYPED(desc, 0x12));
    *fence = make(FENCE, queue->context);
    (*fence)->queue = queue, queue->users++;
    return SUCCESS;
}

EXPORT u32 zeFenceDestroy(object *fence) {
    ENTER();
    REQUIRE(IS(fence, FENCE) && !fence->list);
    fence->queue->users--;
    return destroy(fence);
}

EXPORT u32 zeFenceReset(object *fence) {
    ENTER();
    REQUIRE(IS(fence, FENCE) && !fence->list);
    fence->signalled = 0;
    return SUCCESS;
}

EXPORT u32 zeCommandQueueExecuteCommandLists(object *queue, u32 count, object **lists, object *fence) {
    ENTER();
    REQUIRE(IS(queue, QUEUE) && count == 1 && IS(*lists, LIST) && (*lists)->closed && (*lists)->graph);
    REQUIRE(IS(fence, FENCE) && fence->queue == queue && !fence->list && !fence->signalled);
    REQUIRE((*lists)->context == queue->context && !queue->context->failure);
    fence->list = *lists, fence->list->users++;
    return SUCCESS;
}

static u32 execute(object *list) {
    object *graph = list->graph;
    if (list->initializes) return graph->initialized = 1, SUCCESS;
    if (config.idle) return SUCCESS;
    struct piece pieces[1 + MAX_ARGUMENTS] = {{graph->data, graph->size}};
    u32 inputs = 0;
    for (; inputs < graph->count && !graph->arguments[inputs].is_output; inputs++)
        pieces[1 + inputs] = (struct piece){list->bound[inputs]->data, graph->arguments[inputs].bytes};
    for (u32 i = inputs; i < graph->count; i++)
        for (u32 other = 0; other < i; other++) REQUIRE(list->bound[i] != list->bound[other]);
    struct reply reply = ask("job", pieces, 1 + inputs);
    char *at = reply.data;
    for (u32 i = inputs; at && i < graph->count; at += graph->arguments[i++].bytes)
        memcpy(list->bound[i]->data, at, graph->arguments[i].bytes);
    free(reply.data);
    return reply.code;
}

/* The job runs only now, so outputs that are read before the wait are junk. */
EXPORT u32 zeFenceHostSynchronize(object *fence, u64 nanoseconds) {
    ENTER();
    REQUIRE(IS(fence, FENCE) && (fence->list || fence->signalled));
    REQUIRE(nanoseconds <= 200000000); /* or Ctrl-C would go unseen */
    u32 code = fence->list ? execute(fence->list) : SUCCESS;
    if (code == NOT_READY) return sleep_ms(nanoseconds / 1000000), code;
    if (fence->list) fence->list->users--;
    fence->list = NULL, fence->signalled = 1;
    if (code) fence->context->failure = code;
    return code;
}
