/* Compiles a kernel, splices it into a blob, runs the blob and checks every output, from C.
 *
 *     blobkit demo --keep work && blobkit native -o work
 *     cc leaky_relu.c -Iwork -Lwork -lblobkit -Wl,-rpath,'$ORIGIN' -o work/leaky_relu
 *     work/leaky_relu work/abs_f32.blob
 */
#include <blobkit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char kernel[] = "#include <blobkit/kernel.h>\n"
                             "BLOBKIT_KERNEL(args) {\n"
                             "    const float *x = bk_data(args, 0);\n"
                             "    float *y = bk_data(args, 1);\n"
                             "    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++)\n"
                             "        y[i] = x[i] < 0 ? SLOPE * x[i] : x[i];\n"
                             "}\n";

static blobkit_session *session;

static void require(int condition, const char *problem) {
    if (condition) return;
    fprintf(stderr, "%s\n", problem);
    exit(2);
}

static void check(blobkit_status status) {
    if (status == BLOBKIT_OK) return;
    fprintf(stderr, "%s: %s\n", blobkit_status_name(status), blobkit_session_message(session));
    exit(2);
}

static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    require(file && !fseek(file, 0, SEEK_END), "cannot open the blob");
    *size = (size_t)ftell(file);
    rewind(file);
    void *data = malloc(*size);
    require(data && fread(data, 1, *size, file) == *size, "cannot read the blob");
    fclose(file);
    return data;
}

static blobkit_buffer *with_our_kernel(const void *carrier, size_t size) {
    blobkit_options *options;
    blobkit_buffer *elf, *patched;
    check(blobkit_options_create(&options));
    check(blobkit_options_add(options, "define", "SLOPE=0.125f"));
    check(blobkit_compile_kernel(session, kernel, strlen(kernel), options, &elf));
    check(blobkit_patch(session, carrier, size, blobkit_buffer_data(elf), blobkit_buffer_size(elf), NULL, &patched));
    blobkit_buffer_release(elf);
    blobkit_options_release(options);
    return patched;
}

static size_t count_mistakes(blobkit_program *program) {
    const blobkit_port *input = blobkit_program_input(program, 0);
    require(!strcmp(blobkit_port_dtype(input), "f32"), "the blob's input must be f32");
    size_t size = blobkit_port_size(input), count = size / sizeof(float), wrong = 0;
    float *x = malloc(size), *y = malloc(size);
    require(x && y, "out of memory");
    for (size_t i = 0; i < count; i++) x[i] = (float)i - (float)count / 2;

    const void *inputs[] = {x};
    void *outputs[] = {y};
    check(blobkit_program_run(program, inputs, &size, 1, outputs, &size, 1));

    for (size_t i = 0; i < count; i++) wrong += y[i] != (x[i] < 0 ? x[i] / 8 : x[i]);
    printf("%zu of %zu outputs are right (backend: %s)\n", count - wrong, count, blobkit_program_backend(program));
    free(x);
    free(y);
    return wrong;
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: leaky_relu ABS_F32_BLOB");
    size_t size;
    void *carrier = read_file(argv[1], &size);
    check(blobkit_session_create(NULL, &session));
    blobkit_buffer *blob = with_our_kernel(carrier, size);
    blobkit_program *program;
    check(blobkit_program_load(session, blobkit_buffer_data(blob), blobkit_buffer_size(blob), NULL, &program));
    size_t wrong = count_mistakes(program);

    blobkit_program_release(program);
    blobkit_buffer_release(blob);
    blobkit_session_release(session);
    free(carrier);
    return wrong != 0;
}
