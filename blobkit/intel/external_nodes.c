/* The OpenVINO extension through which Intel's compiler reads nodes of any signature. See external.py.
 *
 * The compiler makes an external kernel of an operation that it cannot import, and takes the kernel's name from
 * the operation's type. This library lends OpenVINO's own FrameworkNode such a type. It links to no part of
 * OpenVINO, so it spells out what it needs of the MSVC x64 ABI: there, a method that returns a class is handed
 * the result's address just after `this`.
 */
#include <stddef.h>
#include <windows.h>

#ifndef PLACEHOLDER_KERNEL
#error "Define PLACEHOLDER_KERNEL as the name of a stock kernel."
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef void *Method;

struct object {
    const Method *vtable;
};

struct control_block {
    const Method *vtable;
    LONG owners;
    LONG observers;
};

struct shared_ptr {
    struct object *object;
    struct control_block *control;
};

struct vector {
    char *first;
    char *last;
    char *limit;
};

/* ov::Output<ov::Node> */
struct port {
    struct shared_ptr node;
    size_t number;
};

/* ov::DiscreteTypeInfo */
struct type_info {
    const char *name;
    const char *version;
    const struct type_info *parent;
    size_t hash;
};

/* A std::vector of one element. The compiler will free it, so it must come from the compiler's own heap. */
static void *make_singleton(struct vector *vector, size_t element_bytes) {
    typedef void *Malloc(size_t);
    Malloc *runtime_malloc = (Malloc *)GetProcAddress(GetModuleHandleW(L"ucrtbase.dll"), "malloc");
    vector->first = runtime_malloc(element_bytes);
    vector->last = vector->first + element_bytes;
    vector->limit = vector->last;
    return vector->first;
}

/* ---- The node ---- */

/* Positions among ov::Node's virtual methods, in OpenVINO 2026.5.1. */
enum {
    SLOT_VALIDATE_AND_INFER_TYPES = 0,
    SLOT_VISIT_ATTRIBUTES = 2,
    SLOT_GET_TYPE_INFO = 13,
    SLOT_CLONE_WITH_NEW_INPUTS = 19,
};

static struct {
    Method locator; /* MSVC keeps the RTTI just before a vtable */
    Method methods[40];
} external_class;

typedef struct shared_ptr *Clone(struct object *node, struct shared_ptr *result, const struct vector *inputs);
static Clone *inherited_clone;

static void do_nothing(struct object *self) {}

/* The compiler refuses attributes that are not numbers, and a FrameworkNode has one. */
static BOOL visit_no_attributes(struct object *node, void *visitor) { return TRUE; }

static struct type_info *external_type(struct object *node) {
    static struct type_info any_operation = {.name = "Op", .version = "util"};
    static struct type_info type = {.name = PLACEHOLDER_KERNEL, .version = "blobkit", .parent = &any_operation};
    return &type;
}

static struct shared_ptr *clone_external(struct object *node, struct shared_ptr *result, const struct vector *inputs) {
    inherited_clone(node, result, inputs);
    result->object->vtable = external_class.methods;
    return result;
}

static void derive_external_class(const Method *base) {
    external_class.locator = base[-1];
    for (size_t slot = 0; slot < COUNT(external_class.methods); slot++) external_class.methods[slot] = base[slot];
    inherited_clone = (Clone *)base[SLOT_CLONE_WITH_NEW_INPUTS];
    external_class.methods[SLOT_VALIDATE_AND_INFER_TYPES] = do_nothing; /* so the declared outputs stay */
    external_class.methods[SLOT_VISIT_ATTRIBUTES] = visit_no_attributes;
    external_class.methods[SLOT_GET_TYPE_INFO] = external_type;
    external_class.methods[SLOT_CLONE_WITH_NEW_INPUTS] = clone_external;
}

/* ---- The extension: an ov::BaseOpExtension ---- */

static struct type_info *handled_type(struct object *extension) {
    static struct type_info type = {.name = "FrameworkNode", .version = "util"};
    return &type;
}

/* Called for a layer of the handled type. Its input is the declaration, which becomes the result. */
static struct vector *create_node(struct object *extension, struct vector *result, const struct vector *inputs,
                                  void *visitor) {
    const struct shared_ptr declaration = ((const struct port *)inputs->first)->node;
    if (!inherited_clone) derive_external_class(declaration.object->vtable);
    declaration.object->vtable = external_class.methods;

    struct port *output = make_singleton(result, sizeof *output);
    InterlockedIncrement(&declaration.control->owners);
    output->node = declaration;
    output->number = 0;
    return result;
}

static struct vector *no_attached_extensions(struct object *extension, struct vector *result) {
    result->first = result->last = result->limit = NULL;
    return result;
}

/* The RTTI that a dynamic_cast walks. Its references count from a base that the runtime works out from
 * `locator.self`, so they can be offsets in this structure. */
struct type_descriptor {
    void *vtable;
    void *undecorated;
    char decorated[32];
};

struct base_class {
    DWORD type;
    DWORD contained_bases;
    LONG member_offset;
    LONG virtual_base_pointer; /* -1: it is no virtual base */
    LONG virtual_base_offset;
    DWORD attributes;
    DWORD hierarchy;
};

struct rtti {
    struct {
        DWORD is_relative;
        DWORD vtable_offset;
        DWORD displacement;
        DWORD type;
        DWORD hierarchy;
        DWORD self;
    } locator;
    struct {
        DWORD signature;
        DWORD attributes;
        DWORD length;
        DWORD list;
    } hierarchy;
    DWORD list[2];
    struct base_class derived, root;
    struct type_descriptor derived_type, root_type;
};

#define REFERENCE(member) offsetof(struct rtti, member)

static struct rtti extension_rtti = {
    .locator = {.is_relative = 1,
                .type = REFERENCE(derived_type),
                .hierarchy = REFERENCE(hierarchy),
                .self = REFERENCE(locator)},
    .hierarchy = {.length = 2, .list = REFERENCE(list)},
    .list = {REFERENCE(derived), REFERENCE(root)},
    .derived = {.type = REFERENCE(derived_type), .contained_bases = 1, .virtual_base_pointer = -1},
    .root = {.type = REFERENCE(root_type), .virtual_base_pointer = -1},
    .derived_type = {.decorated = ".?AVBaseOpExtension@ov@@"},
    .root_type = {.decorated = ".?AVExtension@ov@@"},
};

static const struct {
    Method locator;
    Method methods[4];
} extension_class = {&extension_rtti.locator, {handled_type, do_nothing, create_node, no_attached_extensions}};

__declspec(dllexport) void create_extensions(struct vector *result) {
    static struct object extension = {extension_class.methods};

    /* The compiler unloads its extensions while their nodes still live. */
    HMODULE library;
    const DWORD pin_by_address = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    GetModuleHandleExW(pin_by_address, (LPCWSTR)&extension, &library);

    struct shared_ptr *entry = make_singleton(result, sizeof *entry);
    entry->object = &extension;
    entry->control = NULL; /* nothing owns it, so nothing destroys it */
}

BOOL WINAPI start(HINSTANCE library, DWORD reason, void *reserved) { return TRUE; }
