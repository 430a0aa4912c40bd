/* The loops over a table of class scores, each in one sweep.
 *
 * A table is classes by rows. It is worked on in strips of rows, which stay in the cache. Every loop over a strip has
 * a fixed length and no branch, so that compilers turn it into vector code, and a row's result does not depend on its
 * place.
 */
#define STRIP 32
#define EACH_ROW for (int j = 0; j < STRIP; j++)
#define EACH_CLASS for (Py_ssize_t k = 0; k < table->classes; k++)

typedef float Line[STRIP];

typedef struct {
    const float *scores, *bias;
    float scale, lowest_logit;
    Py_ssize_t classes, rows;
} Table;

/* Off its diagonal, M[l, k] is rate[l] * share[k], plus an excess for the pairs from starts[k] to starts[k + 1]. */
typedef struct {
    const float *diagonal, *rate, *share, *excess;
    const int32_t *starts, *true_class;
} Noise;

/* ---- Strips ---- */

static inline int rows_from(const Table *table, Py_ssize_t start) {
    return table->rows - start < STRIP ? (int)(table->rows - start) : STRIP;
}

/* A short last strip is filled up with its first row. */
static inline void load(float *line, const float *from, int count) {
    if (count == STRIP)
        memcpy(line, from, sizeof(Line));
    else
        EACH_ROW line[j] = from[j < count ? j : 0];
}

static inline float sum_of(const float *line) {
    float half[STRIP / 2], sum = 0;
    for (int j = 0; j < STRIP / 2; j++) half[j] = line[j] + line[j + STRIP / 2];
    for (int j = 0; j < STRIP / 4; j++) sum += half[j] + half[j + STRIP / 4];
    return sum;
}

/* For -80 < x <= 0: 2^n times the Taylor series of what is left. The C library's exp is not vectorised everywhere. */
static inline float exp_of(float x) {
    int32_t n = (int32_t)(x * 1.44269504f - 0.5f), bits = (int32_t)((uint32_t)(n + 127) << 23);
    float power, rest = x - n * (355 / 512.f) - n * -2.12194440e-4f; /* ln 2 in two parts; the first product is exact */
    float tail = 1 / 6.f + rest * (1 / 24.f + rest * (1 / 120.f + rest * (1 / 720.f + rest * (1 / 5040.f))));
    memcpy(&power, &bits, sizeof power);
    return power * (1 + rest * (1 + rest * (0.5f + rest * tail)));
}

/* The strip's odds, of which each row's largest is 1. Also each row's highest score. */
static inline void strip_odds(const Table *table, Py_ssize_t start, Line *__restrict odds, float *__restrict top) {
    const float scale = table->scale, lowest = table->lowest_logit;
    Line most;
    EACH_ROW most[j] = top[j] = -INFINITY;
    EACH_CLASS {
        const float bias = table->bias[k];
        load(odds[k], table->scores + k * table->rows + start, rows_from(table, start));
        EACH_ROW {
            float score = odds[k][j], logit = score * scale + bias;
            top[j] = score > top[j] ? score : top[j];
            most[j] = logit > most[j] ? logit : most[j];
            odds[k][j] = logit;
        }
    }
    EACH_CLASS EACH_ROW {
        float logit = odds[k][j] - most[j];
        odds[k][j] = exp_of(logit > lowest ? logit : lowest);
    }
}

/* ---- The sweeps ---- */

FOR_EACH_PROCESSOR static void all_odds(const Table *table, Line *__restrict odds, float *out) {
    Line top;
    for (Py_ssize_t start = 0; start < table->rows; start += STRIP) {
        strip_odds(table, start, odds, top);
        EACH_CLASS {
            if (rows_from(table, start) == STRIP) /* a copy of a known length needs no call */
                memcpy(out + k * table->rows + start, odds[k], sizeof(Line));
            else
                memcpy(out + k * table->rows + start, odds[k], rows_from(table, start) * sizeof(float));
        }
    }
}

FOR_EACH_PROCESSOR static void all_slopes(const Table *table, Line *__restrict odds, const float *columns, double *sums,
                                          double *squares) {
    for (Py_ssize_t start = 0; start < table->rows; start += STRIP) {
        const int count = rows_from(table, start);
        Line top, column, score, slope, before = {0}, after = {0}, by_scale = {0};
        strip_odds(table, start, odds, top);
        EACH_CLASS {
            load(column, columns + k * table->rows + start, count);
            EACH_ROW before[j] += odds[k][j], after[j] += odds[k][j] * column[j];
        }
        EACH_ROW before[j] = (j < count) / before[j], after[j] = (j < count) / after[j];
        EACH_CLASS {
            load(column, columns + k * table->rows + start, count);
            load(score, table->scores + k * table->rows + start, count);
            EACH_ROW {
                slope[j] = odds[k][j] * (column[j] * after[j] - before[j]);
                by_scale[j] += slope[j] * score[j];
                column[j] = slope[j] * slope[j];
            }
            sums[k] += sum_of(slope), squares[k] += sum_of(column);
        }
        EACH_ROW by_scale[j] *= table->scale, column[j] = by_scale[j] * by_scale[j];
        sums[table->classes] += sum_of(by_scale), squares[table->classes] += sum_of(column);
    }
}

typedef struct {
    int32_t *predicted;
    float *top_score, *uncertainty;
    char *far_from_label;
    double *far_rows, *far_impurity;
} Evidence;

FOR_EACH_PROCESSOR static void all_evidence(const Table *table, Line *__restrict odds, const int32_t *labels, const float *limits,
                                            const Evidence *out) {
    for (Py_ssize_t start = 0; start < table->rows; start += STRIP) {
        const int count = rows_from(table, start);
        int32_t predicted[STRIP];
        Line top, to_chance, impurity, against = {0};
        strip_odds(table, start, odds, top);
        EACH_ROW predicted[j] = (int32_t)table->classes - 1;
        EACH_CLASS EACH_ROW {
            int32_t leader = odds[k][j] == 1 ? (int32_t)k : INT32_MAX;
            predicted[j] = leader < predicted[j] ? leader : predicted[j];
        }
        EACH_CLASS EACH_ROW {
            float part = odds[k][j];
            against[j] += predicted[j] == (int32_t)k ? 0 : part;
        }
        EACH_ROW to_chance[j] = (j < count) / (1 + against[j]);
        EACH_CLASS {
            const float limit = limits[k];
            int32_t far_rows = 0;
            EACH_ROW {
                far_rows += (odds[k][j] <= limit) & (j < count);
                impurity[j] = (odds[k][j] <= limit ? odds[k][j] : 0) * to_chance[j];
            }
            out->far_rows[k] += far_rows, out->far_impurity[k] += sum_of(impurity);
        }
        for (int j = 0; j < count; j++) {
            const Py_ssize_t row = start + j;
            out->predicted[row] = predicted[j];
            out->top_score[row] = top[j];
            out->uncertainty[row] = against[j] / (1 + against[j]);
            out->far_from_label[row] = odds[labels[row]][j] <= limits[labels[row]];
        }
    }
}

/* The likeliest true class is the label, a class that is confused with it, or the one that adds most diffuse noise. */
static inline int32_t likeliest(const Noise *noise, Line *__restrict odds, int j, int32_t label, int32_t diffuse) {
    int32_t best = label;
    float most = odds[label][j] * noise->diagonal[label];
    for (int32_t pair = noise->starts[label] - 1; pair < noise->starts[label + 1]; pair++) {
        const int listed = pair >= noise->starts[label];
        const int32_t k = listed ? noise->true_class[pair] : diffuse;
        const float joint = odds[k][j] * (noise->rate[k] * noise->share[label] + (listed ? noise->excess[pair] : 0));
        if (k != label && (joint > most || (joint == most && k < best))) most = joint, best = k;
    }
    return best;
}

/* The place of the lowest bit that is set, read from its exponent as a float. */
static inline int lowest_bit(uint32_t bits) {
    float lowest = (float)(bits & (0u - bits));
    memcpy(&bits, &lowest, sizeof bits);
    return (int)(bits >> 23) - 127;
}

typedef struct {
    float *p_clean, *chances;
    int32_t *suggested, *knockoffs, *rows;
} Judged;

FOR_EACH_PROCESSOR static Py_ssize_t all_judged(const Table *table, Line *__restrict odds, const int32_t *labels,
                                                const Noise *noise, const float *lifts, float alpha, float least_score,
                                                float floor, const Judged *out) {
    Py_ssize_t passes = 0;
    for (Py_ssize_t start = 0; start < table->rows; start += STRIP) {
        const int count = rows_from(table, start);
        int32_t label[STRIP] = {0}, most_diffuse[STRIP] = {0};
        uint32_t bit[STRIP];
        Line alphas, of_label, chance, total = {0}, diffuse = {0}, most = {0}, own_right = {0}, own_chance = {0};
        strip_odds(table, start, odds, alphas);
        EACH_CLASS {
            const float rate = noise->rate[k];
            EACH_ROW {
                float part = rate * odds[k][j];
                total[j] += odds[k][j], diffuse[j] += part;
                most_diffuse[j] = part > most[j] ? (int32_t)k : most_diffuse[j];
                most[j] = part > most[j] ? part : most[j];
            }
        }
        for (int j = 0; j < count; j++) label[j] = labels[start + j];
        EACH_ROW alphas[j] = alphas[j] <= least_score ? 1 : alpha;
        EACH_ROW bit[j] = (uint32_t)(j < count) << j;
        EACH_CLASS {
            const float diagonal = noise->diagonal[k], share = noise->share[k], own = diagonal - noise->rate[k] * share;
            const float lift = lifts[k];
            uint32_t passing = 0;
            EACH_ROW of_label[j] = own * odds[k][j] + share * diffuse[j];
            for (int32_t pair = noise->starts[k]; pair < noise->starts[k + 1]; pair++) {
                const float excess = noise->excess[pair], *confused = odds[noise->true_class[pair]];
                EACH_ROW of_label[j] += excess * confused[j];
            }
            EACH_ROW {
                float right = diagonal * odds[k][j] / of_label[j], rest = total[j] - odds[k][j];
                float lifted = (alphas[j] < 1 ? lift : 1) * odds[k][j];
                chance[j] = (right < 1 ? right : 1) * (1 - alphas[j] * (rest / (rest + lifted)));
                own_right[j] = label[j] == (int32_t)k ? right : own_right[j];
                own_chance[j] = label[j] == (int32_t)k ? chance[j] : own_chance[j];
                passing |= chance[j] >= floor ? bit[j] : 0;
            }
            for (; passing; passing &= passing - 1, passes++) {
                const int j = lowest_bit(passing);
                out->knockoffs[passes] = (int32_t)k, out->rows[passes] = (int32_t)(start + j);
                out->chances[passes] = chance[j];
            }
        }
        for (int j = 0; j < count; j++) {
            out->p_clean[start + j] = own_chance[j];
            out->suggested[start + j] =
                own_right[j] < 0.5f ? likeliest(noise, odds, j, label[j], most_diffuse[j]) : label[j];
        }
    }
    return passes;
}
