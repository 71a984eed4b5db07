/* Whether tensors share bytes. Only addresses and strides are looked at. */

/* The exact question is NP-complete. This many steps of the search take some milliseconds. */
#define LW_MOST_WORK 200000

typedef enum { LW_APART, LW_SHARING, LW_TOO_INTRICATE } lw_verdict;

#define LW_MOST_TERMS (2 * LW_MAX_RANK)

/* A step that may be taken up to `most` times. `reach` is that of it and all the shorter ones, and `divisors[n]` that
 * of it and the next `n`. */
typedef struct {
    lw_wide step, most, reach, divisors[LW_MOST_TERMS];
} lw_term;

/* Its terms have different steps, the longest first. One that is all zeros follows the last. */
typedef struct {
    lw_term terms[LW_MOST_TERMS + 1];
    int count, work;
} lw_sum;

static lw_wide lw_gcd(lw_wide a, lw_wide b) { return b ? lw_gcd(b, a % b) : a; }

static void lw_add_terms(lw_sum *sum, lw_tensor tensor) {
    for (int i = 0; i < tensor.rank; i++) {
        lw_wide step = lw_abs(tensor.strides[i]) * tensor.itemsize;
        if (!step || tensor.shape[i] == 1) continue;
        lw_term *term = sum->terms;
        while (term->step > step)
            term++;
        if (term->step != step) {
            memmove(term + 1, term, (size_t)(sum->terms + sum->count++ - term) * sizeof *term);
            *term = (lw_term){.step = step};
        }
        term->most += tensor.shape[i] - 1;
    }
}

static lw_verdict lw_search(lw_sum *sum, const lw_term *term, lw_wide low, lw_wide high);

/* The terms before `rest` add up to whole rows. If the rest span less than two, they have few sums to try, however many
 * rows there are. */
static bool lw_columns_differ(lw_sum *sum, lw_wide row, const lw_term *rest, lw_wide low, lw_wide high) {
    if (rest->reach >= 2 * row) return false;
    for (lw_wide rows = lw_floor_div(high, row) * row; rows >= low - rest->reach; rows -= row)
        if (lw_search(sum, rest, low - rows, high - rows) != LW_APART) return false;
    return true;
}

/* Whether this term and the shorter ones can add up to something from `low` to `high`. */
static lw_verdict lw_search(lw_sum *sum, const lw_term *term, lw_wide low, lw_wide high) {
    if (!term->step) return low <= 0 && high >= 0 ? LW_SHARING : LW_APART;
    if (++sum->work > LW_MOST_WORK) return LW_TOO_INTRICATE;
    for (const lw_term *last = &sum->terms[sum->count - 1]; last > term; last--)
        if (lw_columns_differ(sum, term->divisors[last - term], last + 1, low, high)) return LW_APART;
    lw_wide fewest = lw_max(0, -lw_floor_div(term[1].reach - low, term->step));
    lw_wide most = lw_min(term->most, lw_floor_div(high, term->step));
    lw_verdict verdict = LW_APART;
    for (lw_wide times = fewest; times <= most && verdict == LW_APART; times++)
        verdict = lw_search(sum, term + 1, low - times * term->step, high - times * term->step);
    return verdict;
}

static lw_verdict lw_can_reach(lw_sum *sum, lw_wide low, lw_wide high) {
    for (int i = sum->count - 1; i >= 0; i--) {
        lw_term *term = &sum->terms[i];
        term->reach = term[1].reach + term->step * term->most;
        for (int n = 0; i + n < sum->count; n++)
            term->divisors[n] = lw_gcd(term->step, n ? term[1].divisors[n - 1] : 0);
    }
    return lw_search(sum, sum->terms, low, high);
}

/* The addresses of a tensor's lowest and highest elements. */
typedef struct {
    lw_wide lowest, highest;
} lw_range;

static lw_range lw_range_of(lw_tensor tensor, lw_wide address) {
    lw_range range = {address, address};
    for (int i = 0; i < tensor.rank; i++) {
        lw_wide reach = (lw_wide)tensor.strides[i] * ((tensor.shape[i] - 1) * tensor.itemsize);
        *(reach < 0 ? &range.lowest : &range.highest) += reach;
    }
    return range;
}

/* Steps up from a's lowest element and down from b's highest meet if they add up to the distance between those. */
static lw_verdict lw_share_bytes(lw_tensor a, lw_tensor b, lw_wide b_offset) {
    lw_range of_a = lw_range_of(a, a.data), of_b = lw_range_of(b, b.data + b_offset);
    if (of_a.highest + a.itemsize <= of_b.lowest || of_b.highest + b.itemsize <= of_a.lowest) return LW_APART;
    lw_sum sum = {.count = 0};
    lw_add_terms(&sum, a);
    lw_add_terms(&sum, b);
    lw_wide distance = of_b.highest - of_a.lowest;
    return lw_can_reach(&sum, distance - (a.itemsize - 1), distance + (b.itemsize - 1));
}

/* Whether each stride steps over all the shorter ones, as it does after any slicing and transposing. */
static bool lw_is_nested(lw_tensor tensor) {
    for (int i = 0; i < tensor.rank; i++) {
        lw_wide stride = lw_abs(tensor.strides[i]), reach = 0;
        for (int j = 0; j < tensor.rank; j++)
            if (j != i && lw_abs(tensor.strides[j]) <= stride)
                reach += lw_abs(tensor.strides[j]) * (tensor.shape[j] - 1);
        if (tensor.shape[i] > 1 && stride <= reach) return false;
    }
    return true;
}

static lw_tensor lw_from_dimension(lw_tensor tensor, int dimension) {
    tensor.shape += dimension, tensor.strides += dimension, tensor.rank -= dimension;
    return tensor;
}

/* Two elements that coincide first differ in some dimension, and can be moved so that one is at 0 there. */
static lw_verdict lw_overlaps_itself(lw_tensor tensor) {
    if (lw_is_empty(tensor) || lw_is_nested(tensor)) return LW_APART;
    int64_t shape[LW_MAX_RANK] = {0};
    tensor.shape = memcpy(shape, tensor.shape, (size_t)tensor.rank * sizeof *shape);
    lw_verdict verdict = LW_APART;
    for (int i = 0; i < tensor.rank && verdict == LW_APART; i++) {
        lw_wide step = (lw_wide)tensor.strides[i] * tensor.itemsize;
        if (--shape[i]) verdict = lw_share_bytes(lw_from_dimension(tensor, i + 1), lw_from_dimension(tensor, i), step);
    }
    return verdict;
}

static lw_status lw_check_self_overlap(const lw_launch *launch) {
    for (int i = 0; i < launch->kernel->tensors.count; i++) {
        if (!launch->kernel->tensors.items[i].written) continue;
        lw_tensor tensor = lw_tensor_at(launch, i);
        lw_verdict verdict = lw_overlaps_itself(tensor);
        if (verdict == LW_TOO_INTRICATE)
            return lw_refuse(
                launch, "the strides are too intricate to tell whether `%s` overlaps itself; pass a contiguous copy",
                tensor.name);
        if (verdict == LW_SHARING)
            return lw_refuse(
                launch, "`%s` is written by the kernel, but its elements overlap one another (shape %s, strides %s)",
                tensor.name, lw_shape_text(tensor).text, lw_strides_text(tensor).text);
    }
    return LW_SUCCESS;
}

static bool lw_is_same_view(const lw_launch *launch, int first, int second) {
    lw_tensor a = lw_tensor_at(launch, first), b = lw_tensor_at(launch, second);
    const lw_tensor_parameter *parameters = launch->kernel->tensors.items;
    if (a.data != b.data || a.rank != b.rank || parameters[first].dtype != parameters[second].dtype) return false;
    for (int i = 0; i < a.rank; i++)
        if (a.shape[i] != b.shape[i] || (a.shape[i] > 1 && a.strides[i] != b.strides[i])) return false;
    return true;
}

static bool lw_allows_same_view(const lw_launch *launch, int first, int second) {
    unsigned spread = 0;
    for (int axis = 0; axis < LW_AXES; axis++)
        spread |= (unsigned)(launch->grid[axis] > 1) << axis;
    LW_EACH(lw_same_view, pair, launch->kernel->same_views) {
        bool matches =
            (pair->first == first && pair->second == second) || (pair->first == second && pair->second == first);
        if (matches && !(spread & ~pair->axes)) return true;
    }
    return false;
}

static lw_status lw_check_pair(const lw_launch *launch, int written, int other) {
    lw_tensor a = lw_tensor_at(launch, written), b = lw_tensor_at(launch, other);
    if (lw_is_empty(a) || lw_is_empty(b)) return LW_SUCCESS;
    bool is_same = lw_is_same_view(launch, written, other);
    if (is_same && lw_allows_same_view(launch, written, other)) return LW_SUCCESS;
    lw_verdict verdict = is_same ? LW_SHARING : lw_share_bytes(a, b, 0);
    if (verdict == LW_APART) return LW_SUCCESS;
    if (verdict == LW_TOO_INTRICATE)
        return lw_refuse(launch,
                         "the strides are too intricate to tell whether `%s` overlaps `%s`; pass a contiguous copy",
                         a.name, b.name);
    lw_refuse(launch, "`%s` is written by the kernel and overlaps `%s`", a.name, b.name);
    if (!is_same) return lw_append("; pass a copy of one of them");
    return lw_append(". The same view may be passed twice only where each thread touches only its own element, "
                     "and reads it before any write");
}

static lw_status lw_check_overlap(const lw_launch *launch) {
    const lw_tensor_parameter *parameters = launch->kernel->tensors.items;
    for (int first = 0; first < launch->kernel->tensors.count; first++)
        for (int second = 0; parameters[first].written && second < launch->kernel->tensors.count; second++)
            if (!parameters[second].written || second > first) LW_TRY(lw_check_pair(launch, first, second));
    return LW_SUCCESS;
}
