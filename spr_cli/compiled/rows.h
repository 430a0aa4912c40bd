/* The loops that spend a few steps on each row, where NumPy makes a pass for each step. */

#define FARTHEST_HEIGHT 1e18f
#define FOLD_BITS 16
#define FOLD_CYCLE 55440

static inline uint64_t cell_of(float height) {
    height = height > -FARTHEST_HEIGHT ? height : -FARTHEST_HEIGHT;
    height = height < FARTHEST_HEIGHT ? height : FARTHEST_HEIGHT;
    return (uint64_t)(int64_t)floorf(height);
}

FOR_EACH_PROCESSOR static void all_keys(const float *heights, Py_ssize_t rows, const uint64_t *salt,
                                        Py_ssize_t directions, uint64_t *keys) {
    for (Py_ssize_t row = 0; row < rows; row++, heights += directions) {
        uint64_t key = 0;
        for (Py_ssize_t i = 0; i < directions; i++) key += cell_of(heights[i]) * salt[i];
        key = (key ^ key >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
        key = (key ^ key >> 27) * UINT64_C(0x94D049BB133111EB);
        keys[row] = (key ^ key >> 31) << FOLD_BITS | (cell_of(heights[0]) + salt[0]) % FOLD_CYCLE;
    }
}

/* The labels that pass on a row. */
typedef struct {
    Py_ssize_t count, scenarios;
    const int32_t *cells, *copies;
    const char *is_given;
    const float *chances, *weights;
} Passes;

static void all_tallies(const Passes *passes, double *sums) {
    for (Py_ssize_t i = 0; i < passes->count; i++) {
        double *sum = sums + passes->cells[i] * (2 + 2 * passes->scenarios);
        const float is_given = passes->is_given[i];
        sum[0] += is_given, sum[1] += is_given * (1 - passes->chances[i]);
        for (Py_ssize_t scenario = 0; scenario < passes->scenarios; scenario++) {
            const double weight = passes->weights[scenario * passes->count + i];
            sum[2 + 2 * scenario] += weight, sum[3 + 2 * scenario] += weight * weight * passes->copies[i];
        }
    }
}
