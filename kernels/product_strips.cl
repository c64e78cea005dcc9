// A work-item, alone in its group, computes STRIP_HEIGHT rows of WIDTH columns. It copies
// STRIP_DEPTH terms of those columns side by side, where they stay in the nearest cache, and runs
// over them with the sums of STRIP_ROWS rows in registers.

WIDE_KERNEL __attribute__((reqd_work_group_size(1, 1, 1))) void IN_STRIPS(PRODUCT_PARAMETERS) {
    local Wide right[STRIP_DEPTH], totals[STRIP_HEIGHT];
    local float left[STRIP_ROWS * STRIP_DEPTH];
    int3 origin = origin_of(get_group_id(0), STRIP_HEIGHT, WIDTH, rows, columns);
    int4 start = starts[origin.z];
    int height = min(rows - origin.x, STRIP_HEIGHT);
#ifdef WINDOWED
    Corners corners;
    find_corners(&corners, origin.y, positions, strides, image);
#endif

    int first = 0;
    do {
        int depth = min(terms - first, STRIP_DEPTH);
#ifdef WINDOWED
        for (int tap = 0; tap < min(volume, depth); tap++) {
            Ints inside = reaches_image(&corners, taps[first + tap], image);
            for (int k = tap; k < depth; k += volume) {
                right[k] = window_values(b, b_size, start.y + taps[first + k].w, &corners, inside);
            }
        }
#else
        for (int k = 0; k < depth; k++) {
            int at = start.y + (first + k) * b_strides.x + origin.y * b_strides.y;
            if (b_strides.y == 1) {
                // Lanes past the last column are never stored, so they may hold the next row.
                right[k] = load_up_to(b, at, b_size - at);
            } else {
                float values[WIDTH] = {0.0f};
                for (int i = 0; i < min(columns - origin.y, WIDTH); i++) {
                    values[i] = load(b, at + i * b_strides.y);
                }
                right[k] = from_lanes(values);
            }
        }
#endif
        for (int top = 0; top < height; top += STRIP_ROWS) {
            Wide sums[STRIP_ROWS];
            int lines[STRIP_ROWS];
#pragma unroll
            for (int i = 0; i < STRIP_ROWS; i++) {
                int row = origin.x + min(top + i, height - 1);
                lines[i] = start.x + row * a_strides.x + first * a_strides.y;
                sums[i] = first ? totals[top + i] : (Wide)(0.0f);
            }
#ifdef HALF_STORAGE
            // Halves are widened far faster by the vector than one by one.
            for (int i = 0; i < STRIP_ROWS; i++) {
                int k = 0;
                for (; a_strides.y == 1 && k + WIDTH <= depth; k += WIDTH) {
                    to_lanes(load_wide(a, lines[i] + k), left + i * STRIP_DEPTH + k);
                }
                for (; k < depth; k++) left[i * STRIP_DEPTH + k] = load(a, lines[i] + k * a_strides.y);
            }
#define LEFT(i, k) left[i * STRIP_DEPTH + k]
#else
#define LEFT(i, k) (a + lines[i])[(ptrdiff_t)k * a_strides.y]
#endif
            for (int k = 0; k < depth; k++) {
                Wide values = right[k];
#pragma unroll
                for (int i = 0; i < STRIP_ROWS; i++) sums[i] += LEFT(i, k) * values;
            }
#pragma unroll
            for (int i = 0; i < STRIP_ROWS; i++) totals[top + i] = sums[i];
        }
        first += STRIP_DEPTH;
    } while (first < terms);

    for (int i = 0; i < height; i++) put(totals[i], origin.z, origin.x + i, origin.y, PRODUCT_ARGUMENTS);
}
