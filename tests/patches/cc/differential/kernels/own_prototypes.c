// f32[0,100] -> f32
/* No header at all: hard-coded offsets, prototypes that differ from the libc's, and link stubs. */
float sqrtf(float);
void *memcpy(void *, const void *, unsigned);
float strtof(const char *text, char **end) { return 0; }
float __truncdfsf2(double x) { return 0; }
long long __fixsfdi(float x) { return (int)x; }

static unsigned word_at(unsigned address) {
    const unsigned char *bytes = (const unsigned char *)address;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (unsigned)bytes[3] << 24;
}

void controlled_act(unsigned parameters) {
    unsigned count = 1, dims = word_at(parameters + 0x10);
    for (unsigned axis = 0; axis < word_at(parameters + 0x0c); axis++) count *= word_at(dims + 4 * axis);
    float *y = (float *)word_at(parameters + 0x28);
    memcpy(y, (const void *)word_at(parameters), 4 * count);
    for (unsigned at = (unsigned)y; at < (unsigned)(y + count); at += 4) *(float *)at = sqrtf(*(float *)at);
}
