/* What the package keeps for each CUDA context that it is used in: the loaded kernels, and their log. */

typedef struct {
    CUmodule module;
    CUfunction function;
} lw_loaded;

typedef struct lw_context {
    struct lw_context *next;
    unsigned long long id; /* a later context may get the same handle, but never the same id */
    CUdevice device;
    /* Guards what follows. Kernels that write the log are launched under it, so none runs while the log is read. */
    pthread_mutex_t lock;
    unsigned launches;
    CUdeviceptr log;
    CUstream stream; /* no capture can involve it */
    lw_loaded kernels[];
} lw_context;

static lw_context *lw_contexts;
static pthread_mutex_t lw_contexts_lock = PTHREAD_MUTEX_INITIALIZER;

static lw_status lw_current_id(unsigned long long *id) {
    CUresult result = cuCtxGetId(NULL, id);
    CUcontext current = NULL;
    if (result != CUDA_SUCCESS && (cuCtxGetCurrent(&current) != CUDA_SUCCESS || !current))
        return lw_fail(LW_NO_CONTEXT, "no CUDA context is current on this thread; "
                                      "call cuCtxSetCurrent, or cudaSetDevice if the program uses the CUDA runtime");
    return lw_driver_status(result, "failed in", "cuCtxGetId");
}

/* The link that leads to a context, or else the end of the list. The list must be locked. */
static lw_context **lw_link_to(unsigned long long id) {
    lw_context **link = &lw_contexts;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static lw_status lw_create_context(lw_package package, unsigned long long id, lw_context **link) {
    CUdevice device;
    LW_TRY(LW_CALL(cuCtxGetDevice, &device));
    lw_context *context = calloc(1, sizeof *context + (size_t)package.count * sizeof *context->kernels);
    if (!context) return lw_out_of_memory();
    context->id = id;
    context->device = device;
    pthread_mutex_init(&context->lock, NULL);
    *link = context;
    return LW_SUCCESS;
}

static lw_status lw_current_context(lw_package package, lw_context **context) {
    unsigned long long id = 0;
    LW_TRY(lw_current_id(&id));
    pthread_mutex_lock(&lw_contexts_lock);
    lw_context **link = lw_link_to(id);
    lw_status status = *link ? LW_SUCCESS : lw_create_context(package, id, link);
    *context = *link;
    pthread_mutex_unlock(&lw_contexts_lock);
    return status;
}

/* Returns once any stream would see the zeros. */
static lw_status lw_clear(const lw_context *context, CUdeviceptr log, size_t words) {
    LW_TRY(LW_CALL(cuMemsetD8Async, log, 0, words * sizeof(uint64_t), context->stream));
    return LW_CALL(cuStreamSynchronize, context->stream);
}

static lw_status lw_create_log(lw_context *context) {
    CUdeviceptr log;
    if (!context->stream) LW_TRY(LW_CALL(cuStreamCreate, &context->stream, CU_STREAM_NON_BLOCKING));
    LW_TRY(LW_CALL(cuMemAlloc, &log, LW_LOG_WORDS * sizeof(uint64_t)));
    lw_status status = lw_clear(context, log, LW_LOG_WORDS);
    if (status == LW_SUCCESS) context->log = log;
    else cuMemFree(log);
    return status;
}

static CUresult lw_load_image(const lw_kernel *kernel, lw_image image, lw_loaded *loaded) {
    lw_loaded new = {NULL, NULL};
    CUresult result = cuModuleLoadData(&new.module, image);
    if (result != CUDA_SUCCESS) return result;
    result = cuModuleGetFunction(&new.function, new.module, kernel->function);
    if (result == CUDA_SUCCESS)
        result =
            cuFuncSetAttribute(new.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->shared_bytes);
    if (result == CUDA_SUCCESS) *loaded = new;
    else cuModuleUnload(new.module);
    return result;
}

static lw_status lw_load_first_image(const lw_kernel *kernel, lw_loaded *loaded) {
    /* That an image is for another GPU says less than any other reason. */
    CUresult reason = CUDA_ERROR_NO_BINARY_FOR_GPU;
    LW_EACH(lw_image, image, kernel->images) {
        CUresult result = lw_load_image(kernel, *image, loaded);
        if (result == CUDA_SUCCESS) return LW_SUCCESS;
        if (reason == CUDA_ERROR_NO_BINARY_FOR_GPU) reason = result;
    }
    return lw_driver_status(reason, "could not load", kernel->name);
}

/* It takes leave to allocate and wait, which would otherwise spoil any stream's capture. */
static lw_status lw_load(lw_context *context, const lw_kernel *kernel, lw_loaded *loaded) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    LW_TRY(LW_CALL(cuThreadExchangeStreamCaptureMode, &mode));
    lw_status status = kernel->sites.count && !context->log ? lw_create_log(context) : LW_SUCCESS;
    if (status == LW_SUCCESS) status = lw_load_first_image(kernel, loaded);
    cuThreadExchangeStreamCaptureMode(&mode);
    return status;
}

static lw_status lw_take_log(lw_package package, const lw_context *context, uint64_t *copy, size_t length) {
    LW_TRY(LW_CALL(cuMemcpyDtoH, copy, context->log, length * sizeof *copy));
    LW_TRY(lw_clear(context, context->log, length));
    LW_TRY(lw_print_lines(package, copy, length));
    return copy[LW_LOG_FAULT_COUNT] ? lw_report_fault(package, copy) : LW_SUCCESS;
}

static lw_status lw_wait(void) { return lw_driver_status(cuCtxSynchronize(), "failed in", "cuCtxSynchronize"); }

/* Prints the lines that kernels logged, empties the log, and reports any fault. The context must be locked. */
static lw_status lw_drain(lw_package package, const lw_context *context) {
    if (!context->log) return LW_SUCCESS;
    LW_TRY(lw_wait());
    uint64_t head[LW_LOG_FAULT_RECORD];
    LW_TRY(LW_CALL(cuMemcpyDtoH, head, context->log, sizeof head));
    if (!head[LW_LOG_FAULT_COUNT] && !head[LW_LOG_PRINTED_WORDS]) return LW_SUCCESS;
    size_t length = (size_t)lw_min((lw_wide)head[LW_LOG_PRINTED_WORDS] + LW_LOG_PRINT_RECORDS, LW_LOG_WORDS);
    uint64_t *copy = malloc(length * sizeof *copy);
    lw_status status = copy ? lw_take_log(package, context, copy, length) : lw_out_of_memory();
    free(copy);
    return status;
}

static lw_status lw_synchronize_context(lw_package package, lw_context *context) {
    /* The long wait comes first, so that other threads can go on launching. */
    LW_TRY(lw_wait());
    pthread_mutex_lock(&context->lock);
    lw_status status = lw_drain(package, context);
    pthread_mutex_unlock(&context->lock);
    return status;
}

static lw_status lw_synchronize(lw_package package) {
    lw_context *context;
    LW_TRY(lw_current_context(package, &context));
    return lw_synchronize_context(package, context);
}

static lw_status lw_release(lw_package package) {
    unsigned long long id = 0;
    LW_TRY(lw_current_id(&id));
    pthread_mutex_lock(&lw_contexts_lock);
    lw_context **link = lw_link_to(id), *context = *link;
    if (context) *link = context->next;
    pthread_mutex_unlock(&lw_contexts_lock);
    if (!context) return LW_SUCCESS;

    lw_status status = lw_synchronize_context(package, context);
    /* These fail only in a context that is broken, as the status then says. */
    for (int i = 0; i < package.count; i++)
        if (context->kernels[i].module) cuModuleUnload(context->kernels[i].module);
    if (context->log) cuMemFree(context->log);
    if (context->stream) cuStreamDestroy(context->stream);
    pthread_mutex_destroy(&context->lock);
    free(context);
    return status;
}
