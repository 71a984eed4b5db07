/* The last error of each thread. */

#define LW_TRY(attempt)                            \
    do {                                           \
        lw_status outcome = (attempt);             \
        if (outcome != LW_SUCCESS) return outcome; \
    } while (0)

#define LW_CALL(function, ...) lw_driver_status(function(__VA_ARGS__), "failed in", #function)

static _Thread_local lw_error lw_last_error;

static lw_status lw_append_list(const char *format, va_list arguments) {
    char *message = lw_last_error.message;
    size_t used = strlen(message), size = sizeof lw_last_error.message;
    if (used + (size_t)vsnprintf(message + used, size - used, format, arguments) >= size) {
        /* Dots fill the end, from the start of a character. */
        size_t cut = size - sizeof "...";
        while ((message[cut] & 0xc0) == 0x80)
            cut--;
        memset(message + cut, '.', size - 1 - cut);
    }
    return lw_last_error.status;
}

/* Goes on with the last error's message, and gives its status. */
__attribute__((format(printf, 1, 2))) static lw_status lw_append(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lw_status status = lw_append_list(format, arguments);
    va_end(arguments);
    return status;
}

static lw_status lw_fail(lw_status status, const char *message) {
    lw_last_error = (lw_error){.status = status};
    return lw_append("%s", message);
}

__attribute__((format(printf, 2, 3))) static lw_status lw_refuse(const lw_launch *launch, const char *format, ...) {
    lw_fail(LW_LAUNCH_ERROR, launch->kernel->name);
    lw_append(": ");
    va_list arguments;
    va_start(arguments, format);
    lw_append_list(format, arguments);
    va_end(arguments);
    return LW_LAUNCH_ERROR;
}

static lw_status lw_driver_status(CUresult result, const char *deed, const char *object) {
    if (result == CUDA_SUCCESS) return LW_SUCCESS;
    const char *name = NULL;
    cuGetErrorName(result, &name);
    lw_fail(LW_DRIVER_ERROR, "the CUDA driver ");
    lw_last_error.result = result;
    lw_append("%s %s: %s", deed, object, name ? name : lw_integer_text(result).text);
    return LW_DRIVER_ERROR;
}

static lw_status lw_out_of_memory(void) {
    lw_fail(LW_DRIVER_ERROR, "the host is out of memory");
    lw_last_error.result = CUDA_ERROR_OUT_OF_MEMORY;
    return LW_DRIVER_ERROR;
}
