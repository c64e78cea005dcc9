// A work-item, alone in its group, computes `tall` rows, at most STRIP_HEIGHT, of RUN columns. It
// copies STRIP_DEPTH terms of those columns side by side, where they stay in the nearest cache, and
// runs over them with the sums of STRIP_ROWS rows in registers.

WIDE_KERNEL __attribute__((reqd_work_group_size(1, 1, 1))) void IN_STRIPS(int tall, PRODUCT_PARAMETERS) {
    local Wide right[STRIP_DEPTH * VECTORS], totals[STRIP_HEIGHT * VECTORS];
    local float left[STRIP_ROWS * STRIP_DEPTH];
    int3 origin = origin_of(get_group_id(0), tall, RUN, rows, columns);
    int4 start = starts[origin.z];
    int height = min(rows - origin.x, tall);
#ifdef WINDOWED
    Corners corners[VECTORS];
#pragma unroll 1
    for (int j = 0; j < VECTORS; j++) find_corners(&corners[j], origin.y + j * WIDTH, positions, strides, image);
#endif

    int first = 0;
    do {
        int depth = min(terms - first, STRIP_DEPTH);
#ifdef WINDOWED
        for (int tap = 0; tap < min(volume, depth); tap++) {
            Ints inside[VECTORS];
            EACH(inside[j] = reaches_image(&corners[j], taps[first + tap], image))
            for (int k = tap; k < depth; k += volume) {
                int at = start.y + taps[first + k].w, own = at + corners[0].offset.s0;
                if (VECTORS > 1 && strides.w && own >= 0 && own <= b_size - RUN) {
                    EACH(right[k * VECTORS + j] = window_values(b + j * WIDTH, at, &corners[0], inside[j], 1))
                    continue;
                }
#pragma unroll 1
                for (int j = 0; j < VECTORS; j++) {
                    Ints reaches = VECTORS > 1 ? reaches_image(&corners[j], taps[first + tap], image) : inside[0];
                    int step = step_within(&corners[j], at, at, b_size);
                    right[k * VECTORS + j] = window_values(b, at, &corners[j], reaches, step);
                }
            }
        }
#else
        for (int k = 0; k < depth; k++) {
            int at = start.y + (first + k) * b_strides.x + origin.y * b_strides.y;
            // Lanes past the last column are never stored, so they may hold the next row.
            if (b_strides.y == 1 && at <= b_size - RUN) {
                EACH(right[k * VECTORS + j] = load_wide(b, at + j * WIDTH))
            } else {
                local float *values = (local float *)(right + k * VECTORS);
                EACH(right[k * VECTORS + j] = (Wide)(0.0f))
                for (int i = 0; i < min(columns - origin.y, RUN); i++) values[i] = load(b, at + i * b_strides.y);
            }
        }
#endif
        for (int top = 0; top < height; top += STRIP_ROWS) {
            Wide block[VECTORS][STRIP_ROWS];
            int lines[STRIP_ROWS];
#pragma unroll
            for (int i = 0; i < STRIP_ROWS; i++) {
                int row = origin.x + min(top + i, height - 1);
                lines[i] = start.x + row * a_strides.x + first * a_strides.y;
                EACH(block[j][i] = first ? totals[(top + i) * VECTORS + j] : (Wide)(0.0f))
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
#pragma unroll
                for (int j = 0; j < VECTORS; j++) {
                    Wide values = right[k * VECTORS + j], *sums = block[j];
#pragma unroll
                    for (int i = 0; i < STRIP_ROWS; i++) sums[i] += LEFT(i, k) * values;
                }
            }
#pragma unroll
            for (int i = 0; i < STRIP_ROWS; i++) {
                EACH(totals[(top + i) * VECTORS + j] = block[j][i])
            }
        }
        first += STRIP_DEPTH;
    } while (first < terms);

    int places[RUN];
    find_places(places, origin.y, PRODUCT_ARGUMENTS);
    for (int i = 0; i < height; i++) {
        Wide run[VECTORS];
        EACH(run[j] = totals[i * VECTORS + j])
        put(run, places, origin.z, origin.x + i, origin.y, PRODUCT_ARGUMENTS);
    }
}
