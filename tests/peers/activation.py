from peers import peaks

# onnxruntime's sigmoid has a fixed absolute error, which these multiply by their input.
SCALES = dict.fromkeys(("Gelu", "Swish"), lambda case: min(max(peaks(case)), 20))
