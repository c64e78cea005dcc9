// Adds `amount` one at a time, so that a large amount keeps the work in flight for a while.
kernel void add_slowly(global volatile uint *words, int first, uint amount) {
    int i = first + get_global_id(0);
    for (uint done = 0; done < amount; done++) words[i] += 1;
}
