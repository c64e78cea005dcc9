// A long line is cut into parts, one for each work-item, and a second launch joins them. Unlike a
// work-group for each line, that fills a device however few the lines are, and needs no barrier.
#include "common.cl"
#include "combine.cl"
#include "layout.cl"

enum { TERM_PLAIN, TERM_ABS, TERM_SQUARE, TERM_EXP };
enum { END_PLAIN, END_MEAN, END_SQRT, END_LOG };

#ifdef INTEGER_STORAGE
Total term(int kind, Total x, Total shift) {
    if (kind == TERM_ABS) return (Total)abs(x);
    return kind == TERM_SQUARE ? combine(COMBINE_MUL, x, x) : x;
}

Total whole_root(UNSIGNED_T square) {
    UNSIGNED_T root = 0;
    for (int bit = 4 * sizeof(T) - 1; bit >= 0; bit--) {
        UNSIGNED_T trial = root | (UNSIGNED_T)1 << bit;
        if (trial * trial <= square) root = trial;
    }
    return root;
}

Total ended(int kind, Total total, int length, Total shift) {
    if (kind == END_MEAN) return total / max(length, 1);
    return kind == END_SQRT ? whole_root(total) : total;
}

#define shift_of(kind, peaks, line) 0

#else
float term(int kind, float x, float shift) {
    if (kind == TERM_ABS) return fabs(x);
    if (kind == TERM_EXP) return exp(x - shift);
    return kind == TERM_SQUARE ? x * x : x;
}

float ended(int kind, float total, int length, float shift) {
    if (kind == END_MEAN) return total / length;
    if (kind == END_LOG) return log(total) + shift;
    return kind == END_SQRT ? sqrt(total) : total;
}

// Exponentials are taken of the distance from the line's maximum, so that they cannot overflow.
float shift_of(int kind, global const T *peaks, int line) {
    float peak = kind == TERM_EXP ? (float)load(peaks, line) : 0.0f;
    return isfinite(peak) ? peak : 0.0f;
}
#endif

// `how` holds the kind of term, the way to combine them and the kind of end. With one part, the
// result goes straight to y. Neighbouring work-items take neighbouring elements where they can.
kernel void reduce(int items, global const T *x, global const T *peaks, global const Total *start,
                   global Total *partials, global T *y, int4 how, int length, int parts,
                   global const int2 *kept, int kept_rank, global const int2 *reduced,
                   int reduced_rank) {
    int item = get_global_id(0);
    if (item >= items) return;
    int lines = items / parts, dense = reduced[0].y == 1;
    int line = dense ? item / parts : item % lines, part = dense ? item % parts : item / lines;
    int first = strided_offset(line, kept, kept_rank);
    Total total = start[0], shift = shift_of(how.x, peaks, line);
    for (int i = part; i < length; i += parts) {
        Total value = load(x, first + strided_offset(i, reduced, reduced_rank));
        total = combine(how.y, total, term(how.x, value, shift));
    }
    if (parts > 1) {
        partials[part * lines + line] = total;
    } else {
        store(ended(how.z, total, length, shift), y, line);
    }
}

kernel void join_parts(int lines, global const Total *partials, global const T *peaks, global T *y,
                       int4 how, int length, int parts) {
    int line = get_global_id(0);
    if (line >= lines) return;
    Total total = partials[line];
    for (int part = 1; part < parts; part++) {
        total = combine(how.y, total, partials[part * lines + line]);
    }
    store(ended(how.z, total, length, shift_of(how.x, peaks, line)), y, line);
}

// Running totals along lines that are cut into parts of `span` elements. A first launch, without
// `writes`, leaves each part's own total, which the later parts of the second begin with.
kernel void scan(int items, global const T *x, global Total *partials, global T *y, int how,
                 int lines, int length, int stride, int span, int exclusive, int reverse,
                 int writes) {
    int item = get_global_id(0);
    if (item >= items) return;
    int line = item % lines, part = item / lines, first = start_of_line(line, length, stride);
    Total total = how == COMBINE_MUL;
    for (int earlier = 0; earlier < (writes ? part : 0); earlier++) {
        total = combine(how, total, partials[earlier * lines + line]);
    }
    for (int i = part * span; i < min((part + 1) * span, length); i++) {
        int at = first + (reverse ? length - 1 - i : i) * stride;
        Total next = combine(how, total, load(x, at));
        if (writes) store(exclusive ? total : next, y, at);
        total = next;
    }
    if (!writes) partials[item] = total;
}
