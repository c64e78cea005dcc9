#include "common.cl"
#include "epilogue.cl"

#define IN_TILES matmul_tiled
#define IN_STRIPS matmul_strips
#include "product.cl"
