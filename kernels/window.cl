// What WIDTH neighbouring positions of a sliding window read. Images are 3-D.
//
// A tap is its distance from a position's corner on the three axes, and then in memory.

typedef struct {
    Ints plane, row, column, offset;
    // The distance in memory from each lane to the next, or 0 if that varies.
    int step;
} Corners;

// The coordinates of the positions from `first` on. Lanes past the last position repeat it.
// Oclgrind cannot run unoptimised code in which an inlined function returns a struct.
INLINE void find_positions(Corners *c, int first, int4 positions) {
    int last = positions.x * positions.y * positions.z - 1, more = clamp(last - first, 0, WIDTH - 1);
    int3 at = unravel(min(first, last), positions);
    c->plane = (Ints)(at.x);
    c->row = (Ints)(at.y);
    c->column = at.z + min(LANE_NUMBERS, (Ints)(more));
    int row_ends = (at.z + more) / positions.z;
    for (int i = 0; i < row_ends; i++) {
        // A comparison of vectors gives -1 where it holds.
        Ints over = c->column >= positions.z;
        c->column -= over & positions.z;
        c->row -= over;
        over = c->row >= positions.y;
        c->row -= over & positions.y;
        c->plane -= over;
    }
    c->step = row_ends == 0;
}

// `strides.w` says that positions lie in memory as the image's elements do, even across rows.
INLINE void find_corners(Corners *c, int first, int4 positions, int4 strides, int4 image) {
    find_positions(c, first, positions);
    c->plane *= strides.x;
    c->row *= strides.y;
    c->column *= strides.z;
    c->offset = (c->plane * image.y + c->row) * image.z + c->column;
    c->step = c->step ? strides.z : strides.w;
}

// As unsigned, a negative coordinate is too large.
#define WITHIN(at, length) (JOIN(as_uint, WIDTH)(at) < (uint)(length))

INLINE Ints reaches_image(const Corners *c, int4 tap, int4 image) {
    return WITHIN(c->plane + tap.x, image.x) & WITHIN(c->row + tap.y, image.y) &
           WITHIN(c->column + tap.z, image.z);
}

// The corners' step, if whole vectors can be loaded at every start from `low` to `high`; else 0.
// x has `size` elements.
INLINE int step_within(const Corners *c, int low, int high, int size) {
    int first = high + c->offset.s0;
    if (WIDTH == 4 || low + c->offset.s0 < 0) return 0;
    return c->step == 1 && first <= size - WIDTH ? 1 : c->step == 2 && first <= size - 2 * WIDTH ? 2 : 0;
}

// The elements that lie `start` after each corner, with zeros for the padding.
INLINE Wide window_values(global const T *x, int start, const Corners *c, Ints inside, int step) {
#if WIDTH > 4
    int first = start + c->offset.s0;
    if (step == 1) return select((Wide)(0.0f), load_wide(x, first), inside);
    if (step == 2) {
        Wide low = load_wide(x, first), high = load_wide(x, first + WIDTH);
        return select((Wide)(0.0f), (Wide)(low.even, high.even), inside);
    }
#endif
    int places[WIDTH];
    float values[WIDTH];
    to_lanes(select((Ints)(-1), start + c->offset, inside), places);
    for (int i = 0; i < WIDTH; i++) values[i] = places[i] < 0 ? 0.0f : (float)load(x, places[i]);
    return from_lanes(values);
}
