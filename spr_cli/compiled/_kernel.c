/* The loops as Python functions, which check every size and index first. __init__.py says what the arrays hold. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* An install may be shared by unlike machines, so the widest vectors are chosen when it is loaded. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define CHOOSES_VECTORS
#define FOR_EACH_PROCESSOR __attribute__((flatten, target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

#include "rows.h"
#include "scores.h"
#include "thin.h"

#define MOST_ARRAYS 16

/* Every call takes a tuple of arrays. For a table: (scores, bias, further arrays ...), the scale, the lowest logit. */
typedef struct {
    PyObject *arrays;
    Py_buffer views[MOST_ARRAYS];
    int taken;
    Table table;
    Line *odds;
} Call;

/* The next array, which must be contiguous and of this type, and have so many items unless that is -1. */
static void *next_array(Call *call, const char *formats, Py_ssize_t item_size, Py_ssize_t items, int flags) {
    Py_buffer *view = &call->views[call->taken];
    PyObject *array = PyErr_Occurred() ? NULL : PyTuple_GetItem(call->arrays, call->taken);
    if (!array || PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) return NULL;
    call->taken++;
    const int right_type = strchr(formats, view->format[0]) && view->itemsize == item_size;
    if (!right_type || (items >= 0 && view->len != items * item_size))
        PyErr_Format(PyExc_ValueError, "Array %d has the wrong type or size.", call->taken - 1);
    return view->buf;
}

#define FLOATS(items, flags) ((float *)next_array(&call, "f", 4, items, flags))
#define DOUBLES(items, flags) ((double *)next_array(&call, "d", 8, items, flags))
#define INTS(items, flags) ((int32_t *)next_array(&call, "il", 4, items, flags))
#define KEYS(items, flags) ((uint64_t *)next_array(&call, "LQ", 8, items, flags))
#define IN PyBUF_SIMPLE
#define OUT PyBUF_WRITABLE

static Py_ssize_t items_in_last(const Call *call) {
    return PyErr_Occurred() ? 0 : call->views[call->taken - 1].len / call->views[call->taken - 1].itemsize;
}

static void check_under(const int32_t *values, Py_ssize_t count, Py_ssize_t limit) {
    uint32_t most = 0;
    if (PyErr_Occurred()) return;
    for (Py_ssize_t i = 0; i < count; i++) most = (uint32_t)values[i] > most ? (uint32_t)values[i] : most;
    if (count && most >= (uint32_t)limit) PyErr_SetString(PyExc_ValueError, "An index is out of range.");
}

static void begin(Call *call) {
    Table *table = &call->table;
    table->scores = next_array(call, "f", 4, -1, IN);
    if (PyErr_Occurred()) return;
    const Py_buffer *scores = &call->views[0];
    if (scores->ndim != 2 || !scores->shape[0] || scores->shape[0] > INT32_MAX || scores->shape[1] > INT32_MAX) {
        PyErr_SetString(PyExc_ValueError, "The scores must be a table of classes by rows.");
        return;
    }
    table->classes = scores->shape[0], table->rows = scores->shape[1];
    table->bias = next_array(call, "f", 4, table->classes, IN);
    if (!(call->odds = PyMem_Malloc(table->classes * sizeof(Line)))) PyErr_NoMemory();
}

static PyObject *end(Call *call, Py_ssize_t result) {
    PyMem_Free(call->odds);
    while (call->taken) PyBuffer_Release(&call->views[--call->taken]);
    return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(result);
}

#define BEGIN(more_format, ...)                                                                                        \
    Call call = {0};                                                                                                   \
    if (!PyArg_ParseTuple(args, "O!ff" more_format, &PyTuple_Type, &call.arrays, &call.table.scale, __VA_ARGS__))      \
        return NULL;                                                                                                   \
    begin(&call);                                                                                                      \
    const Py_ssize_t classes = call.table.classes, rows = call.table.rows

#define RUN(statement)                                                                                                 \
    if (!PyErr_Occurred()) {                                                                                           \
        Py_BEGIN_ALLOW_THREADS statement;                                                                              \
        Py_END_ALLOW_THREADS                                                                                           \
    }

static PyObject *odds(PyObject *module, PyObject *args) {
    BEGIN("", &call.table.lowest_logit);
    float *out = FLOATS(classes * rows, OUT);
    RUN(all_odds(&call.table, call.odds, out));
    return end(&call, 0);
}

static PyObject *slopes(PyObject *module, PyObject *args) {
    BEGIN("", &call.table.lowest_logit);
    const float *columns = FLOATS(classes * rows, IN);
    double *sums = DOUBLES(classes + 1, OUT);
    double *squares = DOUBLES(classes + 1, OUT);
    RUN(all_slopes(&call.table, call.odds, columns, sums, squares));
    return end(&call, 0);
}

static PyObject *evidence(PyObject *module, PyObject *args) {
    BEGIN("", &call.table.lowest_logit);
    Evidence out;
    const int32_t *labels = INTS(rows, IN);
    const float *limits = FLOATS(classes, IN);
    out.predicted = INTS(rows, OUT);
    out.top_score = FLOATS(rows, OUT);
    out.uncertainty = FLOATS(rows, OUT);
    out.far_from_label = next_array(&call, "?", 1, rows, OUT);
    out.far_rows = DOUBLES(classes, OUT);
    out.far_impurity = DOUBLES(classes, OUT);
    check_under(labels, rows, classes);
    RUN(all_evidence(&call.table, call.odds, labels, limits, &out));
    return end(&call, 0);
}

static PyObject *judge(PyObject *module, PyObject *args) {
    float alpha, least_score, floor;
    BEGIN("fff", &call.table.lowest_logit, &alpha, &least_score, &floor);
    Noise noise;
    Judged out;
    const int32_t *labels = INTS(rows, IN);
    noise.diagonal = FLOATS(classes, IN);
    noise.rate = FLOATS(classes, IN);
    noise.share = FLOATS(classes, IN);
    noise.starts = INTS(classes + 1, IN);
    const Py_ssize_t pairs = PyErr_Occurred() ? 0 : (uint32_t)noise.starts[classes];
    noise.true_class = INTS(pairs, IN);
    noise.excess = FLOATS(pairs, IN);
    out.p_clean = FLOATS(rows, OUT);
    out.suggested = INTS(rows, OUT);
    out.knockoffs = INTS(classes * rows, OUT);
    out.rows = INTS(classes * rows, OUT);
    out.chances = FLOATS(classes * rows, OUT);
    const float *lifts = FLOATS(classes, IN);
    check_under(labels, rows, classes);
    check_under(noise.starts, classes, pairs + 1);
    check_under(noise.true_class, pairs, classes);
    Py_ssize_t passes = 0;
    RUN(passes = all_judged(&call.table, call.odds, labels, &noise, lifts, alpha, least_score, floor, &out));
    return end(&call, passes);
}

static PyObject *keys(PyObject *module, PyObject *args) {
    Call call = {0};
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &call.arrays)) return NULL;
    const uint64_t *salt = KEYS(-1, IN);
    const Py_ssize_t directions = items_in_last(&call);
    uint64_t *out = KEYS(-1, OUT);
    const Py_ssize_t rows = items_in_last(&call);
    const float *heights = FLOATS(rows * directions, IN);
    if (!PyErr_Occurred() && !directions) PyErr_SetString(PyExc_ValueError, "A key needs a direction.");
    RUN(all_keys(heights, rows, salt, directions, out));
    return end(&call, 0);
}

static PyObject *tally(PyObject *module, PyObject *args) {
    Call call = {0};
    Passes passes;
    int cells, scenarios;
    if (!PyArg_ParseTuple(args, "O!ii", &PyTuple_Type, &call.arrays, &cells, &scenarios)) return NULL;
    if (cells < 0 || scenarios < 0) return PyErr_Format(PyExc_ValueError, "A size is below zero.");
    passes.cells = INTS(-1, IN);
    passes.count = items_in_last(&call), passes.scenarios = scenarios;
    passes.copies = INTS(passes.count, IN);
    passes.is_given = next_array(&call, "?", 1, passes.count, IN);
    passes.chances = FLOATS(passes.count, IN);
    passes.weights = FLOATS(passes.scenarios * passes.count, IN);
    double *sums = DOUBLES(cells * (2 + 2 * passes.scenarios), OUT);
    check_under(passes.cells, passes.count, cells);
    RUN(all_tallies(&passes, sums));
    return end(&call, 0);
}

static PyObject *affine(PyObject *module, PyObject *args) {
    Call call = {0};
    Product p;
    int all_rows, columns, by_column;
    if (!PyArg_ParseTuple(args, "O!iip", &PyTuple_Type, &call.arrays, &all_rows, &columns, &by_column)) return NULL;
    if (all_rows < 0 || columns < 0 || columns > LANES) return PyErr_Format(PyExc_ValueError, "A size is out of range.");
    p.matrix = FLOATS(-1, IN);
    p.width = items_in_last(&call) / LANES;
    p.bias = FLOATS(LANES, IN);
    p.block = FLOATS(all_rows * p.width, IN);
    p.chosen = INTS(-1, IN);
    p.rows = items_in_last(&call), p.columns = columns;
    p.out = FLOATS(p.rows * p.columns, OUT);
    p.row_step = by_column ? 1 : p.columns, p.column_step = by_column ? p.rows : 1;
    check_under(p.chosen, p.rows, all_rows);
    RUN(all_products(&p));
    return end(&call, 0);
}

static PyObject *thin_columns(PyObject *module, PyObject *none) { return PyLong_FromLong(LANES * multiplies_fast()); }

static PyMethodDef functions[] = {
    {"odds", odds, METH_VARARGS, NULL},
    {"slopes", slopes, METH_VARARGS, NULL},
    {"evidence", evidence, METH_VARARGS, NULL},
    {"judge", judge, METH_VARARGS, NULL},
    {"keys", keys, METH_VARARGS, NULL},
    {"tally", tally, METH_VARARGS, NULL},
    {"affine", affine, METH_VARARGS, NULL},
    {"thin_columns", thin_columns, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, 0, functions};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
