/* The product of chosen rows with at most LANES columns. NumPy would copy the rows, and BLAS often copies them again,
 * which costs more than multiplying them. This loop wins only with wide vectors that multiply and add in one step.
 */
#define LANES 16
#define TOGETHER 6 /* rows, whose sums fill 12 of AVX2's 16 registers */

typedef struct {
    const float *block, *matrix, *bias; /* the last two are filled up to LANES columns */
    const int32_t *chosen;
    Py_ssize_t rows, width, columns;
    float *out;
    Py_ssize_t row_step, column_step;
} Product;

/* Past the end, the last one. */
static inline const float *chosen_row(const Product *p, Py_ssize_t place) {
    return p->block + p->chosen[place < p->rows ? place : p->rows - 1] * p->width;
}

#ifdef CHOOSES_VECTORS
#define FETCH_AHEAD(address) __builtin_prefetch(address)
#else
#define FETCH_AHEAD(address) (void)(address)
#endif

static inline void multiply(const Product *product) {
    const Product p = *product;
    for (Py_ssize_t start = 0; start < p.rows; start += TOGETHER) {
        const float *row[TOGETHER];
        float sums[TOGETHER][LANES] = {{0}};
        for (int r = 0; r < TOGETHER; r++) {
            const float *later = chosen_row(&p, start + 2 * TOGETHER + r);
            for (Py_ssize_t i = 0; i < p.width && i < 8 * LANES; i += LANES) FETCH_AHEAD(later + i);
            row[r] = chosen_row(&p, start + r);
        }
        for (Py_ssize_t i = 0; i < p.width; i++) {
#define ADD(r) for (int j = 0; j < LANES; j++) sums[r][j] += row[r][i] * p.matrix[i * LANES + j];
            ADD(0) ADD(1) ADD(2) ADD(3) ADD(4) ADD(5) /* spelt out, so that the sums stay in registers */
        }
        for (int r = 0; r < TOGETHER; r++)
            for (int j = 0; j < LANES; j++) sums[r][j] += p.bias[j];
        const Py_ssize_t count = p.rows - start;
        for (int j = 0; j < p.columns; j++) {
            float *out = p.out + start * p.row_step + j * p.column_step;
            for (int r = 0; r < TOGETHER; r++)
                if (r < count) out[r * p.row_step] = sums[r][j];
        }
    }
}

#ifdef CHOOSES_VECTORS
__attribute__((flatten, target("avx512f"))) static void multiply_avx512(const Product *p) { multiply(p); }
__attribute__((flatten, target("avx2,fma"))) static void multiply_avx2(const Product *p) { multiply(p); }

static int multiplies_fast(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

static void all_products(const Product *p) {
    (__builtin_cpu_supports("avx512f") ? multiply_avx512 : multiplies_fast() ? multiply_avx2 : multiply)(p);
}
#else
static int multiplies_fast(void) { return 0; }

static void all_products(const Product *p) { multiply(p); }
#endif
