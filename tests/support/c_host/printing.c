/* Threads print logs at once, as when they synchronize different contexts. Each line has its thread's number. */
#include "kernels.c"

enum { THREADS = 4, LINES = 5000, VALUES = 9, RECORD = LW_LOG_HEADER + VALUES };

static void *work(void *number) {
    size_t length = LW_LOG_PRINT_RECORDS + LINES * RECORD;
    uint64_t *log = calloc(length, sizeof *log);
    for (uint64_t *record = log + LW_LOG_PRINT_RECORDS; record < log + length; record += RECORD) {
        record[0] = 1;
        for (int i = 0; i < VALUES; i++)
            record[LW_LOG_HEADER + i] = (uintptr_t)number;
    }
    lw_print_lines(lw_this_package, log, length);
    free(log);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
