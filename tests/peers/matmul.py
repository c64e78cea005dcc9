from peers import product_scale

SCALES = {"Gemm": product_scale, "MatMul": product_scale}
