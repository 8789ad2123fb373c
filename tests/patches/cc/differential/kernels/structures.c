// i32 f32 -> u32 f32
#include "operands.h"

typedef struct { float x, y; } Point;
typedef struct { int8_t tag; double weight; Point corners[3]; uint16_t id; } Shape;
typedef struct { unsigned low : 3; int signed_part : 11; unsigned : 0; uint64_t wide : 41; _Bool flag : 1; } Fields;
typedef struct __attribute__((packed)) { uint8_t pad; uint32_t word; uint16_t half; int64_t quad; float real; } Packed;

NOINLINE Point middle(Point a, Point b) { return (Point){(a.x + b.x) / 2, (a.y + b.y) / 2}; }

NOINLINE Shape moved(Shape shape, int corner) {
    shape.corners[corner] = middle(shape.corners[0], shape.corners[2]);
    shape.id += shape.tag;
    return shape;
}

NOINLINE void stir(Packed *p, Fields *f) {
    p->quad += p->word * f->low + f->signed_part;
    p->real *= p->half;
    f->wide += p->quad;
    f->flag = p->half & 6;
}

KERNEL {
    IN(0, int, a); IN(1, float, b); OUT(2, unsigned, y); OUT(3, float, z);
    EACH(i) {
        Shape shape = {a[i], b[i], {{b[i], 1}, [2] = {i, -b[i]}}, 7}, other = moved(shape, i % 3);
        Packed packed = {1, a[i], a[i] >> 9, a[i] * 77ll, b[i]};
        Fields fields = {a[i], a[i] >> 2, -i, 0};
        stir(&packed, &fields);
        y[i] = other.id + shape.id + (fields.wide >> 10) + fields.flag + (packed.quad >> 7) + sizeof shape + sizeof fields;
        z[i] = other.corners[1].x + other.corners[2].y + shape.corners[1].x + (float)other.weight + packed.real;
    }
}
