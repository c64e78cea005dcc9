// Where element `index` of a strided view lies. `layout` has a row for each of the view's axes,
// innermost first: its length and its stride. There is at least one.
int strided_offset(int index, global const int2 *layout, int rank) {
    int offset = 0;
    for (int axis = 0; axis < rank - 1; axis++) {
        int2 step = layout[axis];
        offset += index % step.x * step.y;
        index /= step.x;
    }
    return offset + index * layout[rank - 1].y;
}

// Where a line of `length` elements starts, if its elements lie `stride` apart.
int start_of_line(int line, int length, int stride) {
    return line / stride * length * stride + line % stride;
}
