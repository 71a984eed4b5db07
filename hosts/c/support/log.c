/* Reads a copy of the log through which kernels report faults and print. The LW_LOG_ constants give its layout. */

typedef struct {
    const lw_kernel *kernel;
    const lw_site *site; /* NULL where there is no record */
    const uint64_t *words;
    const uint64_t *first; /* the earliest record of its launch, once that is known */
} lw_record;

/* A token names a kernel, and tells one launch from the others that share the log. It is an int32, counted from 1. */
static int lw_token(lw_package package, int number, unsigned launches) {
    return 1 + number + package.count * (int)(launches % (unsigned)(INT32_MAX / package.count));
}

/* Whatever the words hold, this reads none from `end` on: other code on the device may have written over the log. */
static lw_record lw_record_at(lw_package package, const uint64_t *words, const uint64_t *end) {
    lw_record none = {NULL, NULL, words, words};
    if (end - words < LW_LOG_HEADER || words[0] - 1 >= INT32_MAX) return none;
    const lw_kernel *kernel = &package.items[(words[0] - 1) % (uint64_t)package.count];
    if (words[LW_LOG_SITE] >= (uint64_t)kernel->sites.count) return none;
    const lw_site *site = &kernel->sites.items[words[LW_LOG_SITE]];
    return end - words < site->words ? none : (lw_record){kernel, site, words, words};
}

static lw_wide lw_logged_integer(lw_record record, const lw_part *part) {
    uint64_t word = record.words[part->word];
    if (part->size) {
        int64_t missing = (int32_t)word, waiting = (int32_t)record.words[LW_LOG_WAITING];
        return missing - missing % part->size + waiting / part->stride % part->size;
    }
    switch (part->dtype) {
    case LW_INT32: return (int32_t)word;
    case LW_UINT32: return (uint32_t)word;
    case LW_INT64: return (int64_t)word;
    default: return word;
    }
}

static lw_text lw_logged_text(lw_record record, const lw_part *part) {
    union {
        uint64_t word;
        float float32;
        double float64;
    } value = {record.words[part->word]};
    if (part->dtype == LW_FLOAT32) return lw_float_text(value.float32, LW_FLOAT32);
    if (part->dtype == LW_FLOAT64) return lw_float_text(value.float64, LW_FLOAT64);
    if (part->dtype == LW_BOOL) return lw_format("%s", (uint8_t)value.word ? "true" : "false");
    return lw_integer_text(lw_logged_integer(record, part));
}

static lw_wording lw_wording_of(lw_record record) {
    uint32_t count = (uint32_t)record.site->wordings.count;
    return record.site->wordings.items[count > 1 ? (uint32_t)record.words[LW_LOG_WAY] % count : 0];
}

#define LW_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int lw_by_token(const void *left, const void *right) {
    const lw_record *a = left, *b = right;
    return a->words[0] != b->words[0] ? LW_COMPARE(a->words[0], b->words[0]) : LW_COMPARE(a->words, b->words);
}

static int lw_by_launch_and_thread(const void *left, const void *right) {
    const lw_record *a = left, *b = right;
    if (a->first != b->first) return LW_COMPARE(a->first, b->first);
    for (int word = LW_LOG_THREAD; word < LW_LOG_THREAD + a->kernel->thread_rank; word++)
        if (a->words[word] != b->words[word]) return LW_COMPARE(a->words[word], b->words[word]);
    return LW_COMPARE(a->words, b->words);
}

/* Launches come as they began to print, since a graph's replay is later than its tokens say. */
static void lw_sort_records(lw_record *records, size_t count) {
    qsort(records, count, sizeof *records, lw_by_token);
    for (size_t i = 1; i < count; i++)
        if (records[i].words[0] == records[i - 1].words[0]) records[i].first = records[i - 1].first;
    qsort(records, count, sizeof *records, lw_by_launch_and_thread);
}

/* POSIX has them, but stdio.h hides them from strict C. */
void flockfile(FILE *), funlockfile(FILE *);

static lw_status lw_print_lines(lw_package package, const uint64_t *log, size_t length) {
    lw_record *records = malloc(length / LW_LOG_HEADER * sizeof *records);
    if (!records) return lw_out_of_memory();
    size_t count = 0, place = LW_LOG_PRINT_RECORDS;
    for (lw_record next; (next = lw_record_at(package, log + place, log + length)).site;) {
        records[count++] = next;
        place += (size_t)next.site->words;
    }
    lw_sort_records(records, count);
    flockfile(stdout); /* another thread may be printing another log */
    for (size_t i = 0; i < count; i++) {
        lw_wording wording = lw_wording_of(records[i]);
        LW_EACH(lw_part, part, wording) {
            if (part->text) fwrite(part->text, 1, (size_t)part->length, stdout);
            else fputs(lw_logged_text(records[i], part).text, stdout);
        }
        putchar('\n');
    }
    if (place - LW_LOG_PRINT_RECORDS < log[LW_LOG_PRINTED_WORDS])
        printf("... further lines were lost: the device's log holds %zu of these\n", count);
    funlockfile(stdout);
    free(records);
    return LW_SUCCESS;
}

static lw_status lw_report_fault(lw_package package, const uint64_t *log) {
    static const char *const kinds[] = {
        [LW_OUT_OF_BOUNDS] = "out-of-bounds",
        [LW_ASSERTION] = "assertion",
        [LW_DIVISION_BY_ZERO] = "division-by-zero",
        [LW_BARRIER_DIVERGENCE] = "barrier-divergence",
    };
    lw_record record = lw_record_at(package, log + LW_LOG_FAULT_RECORD, log + LW_LOG_PRINT_RECORDS);
    const lw_site *site = record.site;
    if (!site || site->kind == LW_NO_FAULT) return lw_fail(LW_KERNEL_FAULT, "something wrote over the device's log");

    lw_fail(LW_KERNEL_FAULT, site->file);
    lw_append(":%d:%d: %s: ", site->line, site->column, kinds[site->kind]);
    lw_fault *fault = &lw_last_error.fault;
    *fault = (lw_fault){site->kind, record.kernel->name, site->file, site->line, site->column, {0}, 0, {0}, {0}};
    for (int axis = 0; axis < record.kernel->thread_rank; axis++)
        fault->thread[axis] = (int32_t)record.words[LW_LOG_THREAD + axis];
    if (site->kind == LW_OUT_OF_BOUNDS) fault->rank = (site->words - LW_LOG_HEADER) / 2;
    lw_wording wording = lw_wording_of(record);
    LW_EACH(lw_part, part, wording) {
        lw_append("%s", part->text ? part->text : lw_logged_text(record, part).text);
        int value = part->word - LW_LOG_HEADER;
        if (value >= 0 && fault->rank)
            (value < fault->rank ? fault->index : fault->shape)[value % fault->rank] =
                (int64_t)lw_logged_integer(record, part);
    }
    return LW_KERNEL_FAULT;
}
