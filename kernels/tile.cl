// The core of every matrix product. A work-group computes TILE_M by TILE_N outputs, each of its
// work-items 4 by 4 of them, and takes TILE_K terms at a time through local memory.
//
// Loops that hold a barrier are do-while: a loop that may not run at all is a conditional, and
// PoCL miscompiles some barriers inside conditionals.

#define TILE_K 16
#define TILE_ITEMS (TILE_M / 4 * (TILE_N / 4))
#define TILED kernel __attribute__((reqd_work_group_size(TILE_ITEMS, 1, 1)))
#define LOCAL_TILE(name, width) local float name[TILE_K * width] __attribute__((aligned(16)))

typedef struct {
    float4 row0, row1, row2, row3;
} Block;

// The first row and column of this work-group's tile, and which of the products it belongs to.
int3 tile_origin(int rows, int columns) {
    int across = (columns + TILE_N - 1) / TILE_N, down = (rows + TILE_M - 1) / TILE_M;
    int tile = get_group_id(0);
    return (int3)(tile / across % down * TILE_M, tile % across * TILE_N, tile / across / down);
}

int block_row(void) { return (int)get_local_id(0) / (TILE_N / 4) * 4; }
int block_column(void) { return (int)get_local_id(0) % (TILE_N / 4) * 4; }

void clear(Block *sums) { sums->row0 = sums->row1 = sums->row2 = sums->row3 = (float4)(0.0f); }

void accumulate(Block *sums, local const float *left, local const float *right) {
    int row = block_row(), column = block_column();
#pragma unroll
    for (int k = 0; k < TILE_K; k++) {
        float4 a = vload4(0, left + k * TILE_M + row), b = vload4(0, right + k * TILE_N + column);
        // Not mad(): the embedded profile lets it return anything.
        sums->row0 += a.x * b;
        sums->row1 += a.y * b;
        sums->row2 += a.z * b;
        sums->row3 += a.w * b;
    }
}

float4 row_of(const Block *sums, int row) {
    return row == 0 ? sums->row0 : row == 1 ? sums->row1 : row == 2 ? sums->row2 : sums->row3;
}
