// Conversions from TYPE to RESULT. The forms are in the order of reference/math/conversions.py.
#include "math_widths.cl"

#define PASTE(result, n, suffix) convert_##result##n##suffix
#define NAME(result, n, suffix) PASTE(result, n, suffix)
#define CONVERT(n, suffix) STORE##n(NAME(RESULT, n, suffix)(LOAD##n(i, x)), i, out)
#define FORM(number, suffix) case number: WIDTHS(CONVERT, suffix) break;

kernel void apply(PARAMETERS(TYPE, RESULT)) {
    BEGIN;
    switch (form) {
        FORM(0, )
#if FORMS == 2
        FORM(1, _sat)
#else
        FORM(1, _rte) FORM(2, _rtz) FORM(3, _rtp) FORM(4, _rtn)
#endif
#if FORMS == 10
        FORM(5, _sat) FORM(6, _sat_rte) FORM(7, _sat_rtz) FORM(8, _sat_rtp) FORM(9, _sat_rtn)
#endif
    }
}
