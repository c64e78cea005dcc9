// Loads and stores of halves. The forms are in the order of reference/math/conversions.py.
#include "math_widths.cl"

// The aligned forms give a vector of three the room of four, so the floats get the same.
#define ROOM(n) (n == 3 ? 4 : n)
#define READ(n, _) STORE##n(vload_half##n(i, x), i, out)
#define READ_ALIGNED(n, _) STORE##n(vloada_half##n(i, x), 0, out + i * ROOM(n))
#define WRITE(n, mode) vstore_half##n##mode(LOAD##n(i, x), i, out)
#define WRITE_ALIGNED(n, mode) vstorea_half##n##mode(LOAD##n(0, x + i * ROOM(n)), i, out)

kernel void load_halves(PARAMETERS(half, float)) {
    BEGIN;
    if (form == 0) WIDTHS(READ, )
    if (form == 1) VECTORS(READ_ALIGNED, )
}

#define FORMS(number, mode)                   \
    case number: WIDTHS(WRITE, mode) break;   \
    case number + 5: VECTORS(WRITE_ALIGNED, mode) break;

kernel void store_halves(PARAMETERS(float, half)) {
    BEGIN;
    switch (form) { FORMS(0, ) FORMS(1, _rte) FORMS(2, _rtz) FORMS(3, _rtp) FORMS(4, _rtn) }
}
