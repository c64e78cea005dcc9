// product.cl in tiles of SIDE by SIDE, for large matrices that lie row by row in whole, aligned quads.
// A work-item holds 16 rows of two quads, and a turn takes DEPTH terms through one half of the local
// memory. Each term is read from there while the one before it is being multiplied.

#include "fetched.cl"

#define SIDE 128
#define DEPTH 16
#define ITEMS 128
#define QUADS (SIDE * DEPTH / 4 / ITEMS)
// One quad more than a line needs spreads a column over the banks of local memory.
#define LEFT_PITCH (SIDE / 4 + 1)
#define RIGHT_PITCH (SIDE / 4)
#define TURN (DEPTH * (LEFT_PITCH + RIGHT_PITCH))

typedef JOIN(BITS, 4) Stored;

// A work-item's share of each turn: four terms of QUADS rows of a, and QUADS terms of four columns
// of b. Rows and columns past the last one repeat it, and are never stored.
typedef struct {
    global const Stored *left[QUADS], *right;
    Fetched next_left[QUADS], next_right[QUADS];
} Share;

// One term of a work-item's rows and columns.
typedef struct {
    float4 rows[4], columns[2];
} Term;

INLINE void fetch_turn(Share *s, uint item, int first, int terms, int columns) {
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
        s->next_left[i] = (Fetched)(0);
        if (first + (int)(item % 4 * 4) < terms) s->next_left[i] = as_fetched(*s->left[i]);
        s->left[i] += DEPTH / 4;
    }
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
        s->next_right[i] = (Fetched)(0);
        if (first + (int)(item / RIGHT_PITCH) + 4 * i < terms) s->next_right[i] = as_fetched(*s->right);
        s->right += 4 * (columns / 4);
    }
}

INLINE void stash_turn(const Share *s, uint item, local float4 *turn) {
    local float *column = (local float *)(turn + item % 4 * 4 * LEFT_PITCH) + item / 4;
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
        float4 values = widened(s->next_left[i]);
        column[32 * i] = values.x;
        column[32 * i + 4 * LEFT_PITCH] = values.y;
        column[32 * i + 8 * LEFT_PITCH] = values.z;
        column[32 * i + 12 * LEFT_PITCH] = values.w;
    }
#pragma unroll
    for (int i = 0; i < QUADS; i++) (turn + item)[DEPTH * LEFT_PITCH + i * ITEMS] = widened(s->next_right[i]);
}

INLINE void read_term(Term *t, local const float4 *turn, uint down, uint across, int k) {
#pragma unroll
    for (int i = 0; i < 4; i++) t->rows[i] = (turn + down)[k * LEFT_PITCH + 8 * i];
#pragma unroll
    for (int j = 0; j < 2; j++) t->columns[j] = (turn + across)[DEPTH * LEFT_PITCH + k * RIGHT_PITCH + 16 * j];
}

INLINE void add_term(float4 *sums, const Term *t) {
#pragma unroll
    for (int i = 0; i < 32; i++) {
        float4 p = t->rows[i / 8];
        int lane = i / 2 % 4;
        sums[i] += (lane == 0 ? p.x : lane == 1 ? p.y : lane == 2 ? p.z : p.w) * t->columns[i % 2];
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void IN_TILES(PRODUCT_PARAMETERS) {
    local float4 memory[2 * TURN];
    uint item = get_local_id(0);
    // 32 neighbours cover 4 by 8 blocks, and read the fewest different quads.
    uint across = item / 32 % 2 * 8 + item % 32 / 2 % 8, down = item / 64 * 4 + item % 2 + item % 32 / 16 * 2;
    int3 origin = origin_of(get_group_id(0), SIDE, SIDE, rows, columns);
    int4 start = starts[origin.z];
    // Oclgrind cannot fill a pointer that is not set with junk.
    Share share = {{0}};
    int own_column = min(origin.y + (int)(item % RIGHT_PITCH) * 4, columns - 4);
    share.right = (global const Stored *)b + (start.y + (int)(item / RIGHT_PITCH) * columns + own_column) / 4;
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
        int row = min(origin.x + (int)item / 4 + 32 * i, rows - 1);
        share.left[i] = (global const Stored *)a + (start.x + row * terms) / 4 + item % 4;
    }
    float4 sums[32];
#pragma unroll
    for (int i = 0; i < 32; i++) sums[i] = (float4)(0.0f);

    Term even, odd;
    int first = 0, turn = 0;
    fetch_turn(&share, item, first, terms, columns);
    stash_turn(&share, item, memory);
    barrier(CLK_LOCAL_MEM_FENCE);
    read_term(&even, memory, down, across, 0);
    do {
        first += DEPTH;
        fetch_turn(&share, item, first, terms, columns);
        // Unrolled, this lets NVIDIA's compiler put the fetch off until it is too late.
#pragma unroll 1
        for (int k = 0; k < DEPTH - 2; k += 2) {
            read_term(&odd, memory + turn, down, across, k + 1);
            add_term(sums, &even);
            read_term(&even, memory + turn, down, across, k + 2);
            add_term(sums, &odd);
        }
        read_term(&odd, memory + turn, down, across, DEPTH - 1);
        add_term(sums, &even);
        turn = TURN - turn;
        stash_turn(&share, item, memory + turn);
        barrier(CLK_LOCAL_MEM_FENCE);
        read_term(&even, memory + turn, down, across, 0);
        add_term(sums, &odd);
    } while (first < terms);

    // Sums that are stored as they are must lie in neighbouring registers, whose banks then clash.
    float4 results[32];
#pragma unroll
    for (int i = 0; i < 32; i++) results[i] = alpha * sums[i];
    alpha = 1.0f;
#pragma unroll 1
    for (int i = 0; i < 32; i++) {
        int row = origin.x + (i / 8 * 8 + down) * 4 + i / 2 % 4, column = origin.y + (i % 2 * 16 + across) * 4;
        float4 total = results[i];
        if (row < rows && column < columns) put(&total, 0, origin.z, row, column, PRODUCT_ARGUMENTS);
    }
}
