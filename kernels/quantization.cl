// What the quantised ops share. A tensor of whole numbers comes as bytes and a `kind`, so that one
// program serves every mix of types: the size of an element, negative if it has a sign.
#define INT32_KIND (-4)

int whole_at(global const uchar *p, int i, int kind) {
    if (kind == 1) return p[i];
    if (kind == -1) return ((global const char *)p)[i];
    if (kind == 2) return ((global const ushort *)p)[i];
    if (kind == -2) return ((global const short *)p)[i];
    return ((global const int *)p)[i];
}

int4 wholes_at(global const uchar *p, int4 at, int kind) {
    return (int4)(whole_at(p, at.x, kind), whole_at(p, at.y, kind), whole_at(p, at.z, kind),
                  whole_at(p, at.w, kind));
}

float4 floats_at(global const float *p, int4 at) {
    return (float4)(p[at.x], p[at.y], p[at.z], p[at.w]);
}

void store_whole(int value, global uchar *p, int i, int kind) {
    if (kind == INT32_KIND) {
        ((global int *)p)[i] = value;
    } else if (abs(kind) == 2) {
        ((global ushort *)p)[i] = (ushort)value;
    } else {
        p[i] = (uchar)value;
    }
}

void store_wholes(int4 values, global uchar *p, int i, int count, int kind) {
    if (count > 0) store_whole(values.x, p, i, kind);
    if (count > 1) store_whole(values.y, p, i + 1, kind);
    if (count > 2) store_whole(values.z, p, i + 2, kind);
    if (count > 3) store_whole(values.w, p, i + 3, kind);
}

// A division may be 2.5 ULP off, enough to turn a tie the wrong way. Its remainder corrects it.
float4 divided(float4 a, float4 b) {
    float4 quotient = a / b, corrected = quotient + fma(-quotient, b, a) / b;
    return select(quotient, corrected, isfinite(corrected));
}

// Round to even, add the zero point and saturate. NaN gives the lowest value.
int4 quantized(float4 steps, int4 zero, int kind) {
    float levels = abs(kind) == 2 ? 65536.0f : 256.0f, lowest = kind < 0 ? levels * -0.5f : 0.0f;
    float4 value = fmax(rint(steps) + convert_float4(zero), (float4)(lowest));
    return convert_int4(fmin(value, (float4)(lowest + levels - 1.0f)));
}
