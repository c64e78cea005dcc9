// product.cl on the core of tile.cl. Slices let a small product still fill a device.
//
// `shape` holds the logarithms of the tile's rows, columns, slices and terms. It is an argument, so
// that one build serves a whole model. Only the largest tile gains from FIXED_SHAPE.

#include "fetched.cl"

INLINE Fetched gather(global const T *p, int4 places, int4 exists) {
    global const BITS *bits = (global const BITS *)p;
    Fetched values = (Fetched)(0);
    if (exists.x) values.x = bits[places.x];
    if (exists.y) values.y = bits[places.y];
    if (exists.z) values.z = bits[places.z];
    if (exists.w) values.w = bits[places.w];
    return values;
}

// `size` and `strides` are of lines and terms. Past the size come zeros.
INLINE Fetched fetch(global const T *matrix, int start, int2 at, int2 size, int2 strides, bool along_lines) {
    int2 room = size - at;
    int count = min(room.x, room.y) <= 0 ? 0 : along_lines ? room.x : room.y;
    // Unsigned, since past the size this may overflow.
    int i = start + (uint)at.x * strides.x + (uint)at.y * strides.y;
    return gather(matrix, i + LANE_NUMBERS, LANE_NUMBERS < count);
}

#define FETCH_LEFT(at, end) fetch(a, start.x, at, (int2)(rows, end), a_strides, a_along_lines)
#ifdef WINDOWED
INLINE Fetched under_tap(global const T *x, int start, int4 tap, const Corners *corners, int4 image) {
    return gather(x, start + tap.w + corners->offset, reaches_image(corners, tap, image));
}
#define OPERANDS int4 start, const Corners *corners, PRODUCT_PARAMETERS
#define FETCH_RIGHT(at, end) under_tap(b, start.y, taps[(at).y < end ? (at).y : terms], corners, image)
#else
#define OPERANDS int4 start, PRODUCT_PARAMETERS
#define FETCH_RIGHT(at, end) fetch(b, start.y, at, (int2)(columns, end), b_strides.yx, b_along_lines)
#endif
#include "tile.cl"

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void IN_TILES(int4 shape, PRODUCT_PARAMETERS) {
    local float4 memory[LOCAL_QUADS];
#ifdef FIXED_SHAPE
    shape = (int4)(FIXED_SHAPE);
#endif
    Tile t;
    find_tile(&t, (uint4)(1u << shape.x, 1u << shape.y, 1u << shape.z, 1u << shape.w), rows, columns);
    uint item = get_local_id(0);
    int3 origin = t.origin;
    int4 start = starts[origin.z];
    float4 sums[BLOCKS * BLOCKS][4];
#ifdef WINDOWED
    Corners corners;
    find_corners(&corners, origin.y + item % (t.width / 4) * 4, positions, strides, image);
    add_up(sums, memory, &t, false, true, start, &corners, PRODUCT_ARGUMENTS);
#else
    add_up(sums, memory, &t, a_strides.y != 1, b_strides.y == 1, start, PRODUCT_ARGUMENTS);
#endif

    // The slices' sums meet in local memory, block by block, and all work-items share the finishing.
    uint blocks_down = t.blocks_down, blocks_across = t.blocks_across;
    uint quads = 4 * blocks_down * blocks_across;
    for (int block = 0; block < BLOCKS * BLOCKS; block++) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            memory[t.slice * quads + (4 * t.down + i) * blocks_across + t.across] = sums[0][i];
            // Only constant indices keep an array in registers, so the next block moves up.
#pragma unroll
            for (int j = 1; j < BLOCKS * BLOCKS; j++) sums[j - 1][i] = sums[j][i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint nth = item; nth < quads; nth += ITEMS) {
            float4 total = memory[nth];
            for (uint i = 1; i < t.slices; i++) total += memory[i * quads + nth];
            int row = origin.x + block / BLOCKS * 4 * blocks_down + nth / blocks_across;
            int column = origin.y + (block % BLOCKS * blocks_across + nth % blocks_across) * 4;
            if (row < rows && column < columns) {
                int places[RUN];
                find_places(places, column, PRODUCT_ARGUMENTS);
                put(&total, places, origin.z, row, column, PRODUCT_ARGUMENTS);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
