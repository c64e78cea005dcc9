// Each work-item makes one element of y and looks for the updates that go there. So updates with
// the same index neither race nor need atomics, and a result is the same in every run.
#include "common.cl"
#include "combine.cl"

enum { SCATTER_REPLACE = COMBINE_MIN + 1, SCATTER_MEAN };

// How many updates go to places before `place`. `order` lists them by place.
int updates_before(int place, global const int *places, global const int *order, int count) {
    int low = 0, high = count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (places[order[middle]] < place) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

#ifdef INTEGER_STORAGE
// Add value / terms to a mean that is rounded down. Its remainder is kept apart, in `rest`, as the
// plain sum might overflow.
Total add_share(Total mean, Total value, int terms, int *rest) {
    int remainder = value % terms, carry = remainder < 0 ? -1 : 0;
    *rest += remainder - carry * terms;
    if (*rest >= terms) {
        *rest -= terms;
        carry++;
    }
    return (Total)(WRAPPING(mean) + WRAPPING(value / terms) + WRAPPING(carry));
}
#endif

// A place is a slice of `width` elements.
kernel void scatter(int items, global const T *x, global const T *updates, global const int *places,
                    global const int *order, global T *y, int count, int width, int how) {
    int item = get_global_id(0);
    if (item >= items) return;
    int place = item / width, column = item % width;
    int first = updates_before(place, places, order, count), end = first;
    while (end < count && places[order[end]] == place) end++;

    Total total = load(x, item);
    int terms = end - first + 1, rest = 0;
#ifdef INTEGER_STORAGE
    if (how == SCATTER_MEAN) total = add_share(0, total, terms, &rest);
#endif
    for (int i = first; i < end; i++) {
        Total update = load(updates, order[i] * width + column);
        if (how == SCATTER_MEAN) {
#ifdef INTEGER_STORAGE
            total = add_share(total, update, terms, &rest);
#else
            total = i + 1 < end ? total + update : (total + update) / terms;
#endif
        } else {
            total = how == SCATTER_REPLACE ? update : combine(how, total, update);
        }
    }
    store(total, y, item);
}

#ifdef INTEGER_STORAGE
// TensorScatter's write indices as positions in the cache. A bad one becomes 0.
kernel void locate_writes(int items, global const T *indices, global int *starts,
                          global int *alarm, int longest, int length, int circular) {
    int item = get_global_id(0);
    if (item >= items) return;
    T index = indices[item];
    if (circular) {
        int phase = index % max(longest, 1);
        starts[item] = phase < 0 ? phase + longest : phase;
    } else {
        bool fits = index >= 0 && index <= longest - length;
        starts[item] = fits ? index : 0;
        if (!fits) atomic_or(alarm, 1);
    }
}

// The cache is lines of `longest` slices of `width` elements; `lines` of them share a start.
kernel void write_cache(int items, global const T *cache, global const T *update,
                        global const int *starts, global T *y, int lines, int longest, int length,
                        int width) {
    int item = get_global_id(0);
    if (item >= items) return;
    int line = item / width / longest, step = item / width % longest - starts[line / lines];
    if (step < 0) step += longest;
    y[item] = step < length ? update[(line * length + step) * width + item % width] : cache[item];
}
#endif
