#include "common.cl"

int volume(int4 size) { return size.x * size.y * size.z; }

// The value at `offset` from the pixel `at` of the image that starts at x[first].
// Outside are zeros. The axes before the last `rank` have length 1.
float interpolated(global const T *x, int first, int4 image, int3 at, float3 offset, int rank) {
    offset = fmin(fmax(offset, -0x1p29f), 0x1p29f);
    float3 whole = floor(offset), past = offset - whole;
    at += convert_int3(whole);
    float sum = 0.0f;
    for (int corner = 0; corner < 1 << rank; corner++) {
        int3 step = (int3)(corner >> 2, corner >> 1 & 1, corner & 1);
        float3 shares = select(1.0f - past, past, step != 0);
        bool inside = is_inside(at + step, image);
        float value = inside ? load(x, first + ravel(at + step, image)) : 0.0f;
        sum += value * (shares.x * shares.y * shares.z);
    }
    return sum;
}

// One work-item for each result. `channels` holds those of the input and of the output, and then
// those of one group of each. `sets` is the number of offset groups.
kernel void deform_conv(int items, global const T *x, global const T *w,
                        global const float *offsets, global const T *bias, global const T *mask,
                        global T *y, int4 image, int4 positions, int4 window, int4 strides,
                        int4 dilations, int4 before, int4 channels, int sets, int rank, int biased,
                        int masked) {
    int item = get_global_id(0);
    if (item >= items) return;
    int places = volume(positions), taps = volume(window), place = item % places;
    int output = item / places % channels.y, batch = item / places / channels.y;
    int3 origin = unravel(place, positions) * strides.xyz - before.xyz;
    float sum = biased ? load(bias, output) : 0.0f;
    for (int term = 0; term < channels.z * taps; term++) {
        int channel = output / channels.w * channels.z + term / taps, tap = term % taps;
        int row = (batch * sets + channel / (channels.x / sets)) * taps + tap;
        int last = ((row + 1) * rank - 1) * places + place;
        float3 offset = (float3)(0.0f, 0.0f, offsets[last]);
        if (rank > 1) offset.y = offsets[last - places];
        if (rank > 2) offset.x = offsets[last - 2 * places];
        int3 at = origin + unravel(tap, window) * dilations.xyz;
        int first = (batch * channels.x + channel) * volume(image);
        float sample = interpolated(x, first, image, at, offset, rank);
        if (masked) sample *= load(mask, row * places + place);
        sum += sample * load(w, output * channels.z * taps + term);
    }
    store(sum, y, item);
}
