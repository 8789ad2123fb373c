/* Sorting, searching and giving up. */
#include "include/stdlib.h"

typedef int (*Compare)(const void *, const void *);

/* A kernel cannot end early or report a status, so both trap. */
void abort(void) { __builtin_trap(); }
void exit(int status __attribute__((unused))) { __builtin_trap(); }

static void swap(char *a, char *b, size_t size) {
    for (size_t i = 0; i < size; i++) {
        char held = a[i];
        a[i] = b[i];
        b[i] = held;
    }
}

static void sift_down(char *base, size_t parent, size_t count, size_t size, Compare compare) {
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && compare(base + child * size, base + (child + 1) * size) < 0) child++;
        if (compare(base + parent * size, base + child * size) >= 0) return;
        swap(base + parent * size, base + child * size, size);
    }
}

/* Heapsort, which needs no recursion and so leaves the stack's bound known. */
void qsort(void *array, size_t count, size_t size, Compare compare) {
    char *base = array;
    for (size_t parent = count / 2; parent--;) sift_down(base, parent, count, size, compare);
    while (count-- > 1) {
        swap(base, base + count * size, size);
        sift_down(base, 0, count, size, compare);
    }
}

void *bsearch(const void *key, const void *array, size_t count, size_t size, Compare compare) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        char *element = (char *)array + middle * size;
        int order = compare(key, element);
        if (!order) return element;
        if (order < 0) count = middle;
        else low = middle + 1;
    }
    return NULL;
}
