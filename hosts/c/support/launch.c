/* A launch, from its checks to the driver's call. */

/* An integer of any width fills `bits`, since the driver reads the low bytes of a little-endian word. */
typedef union {
    uint64_t bits;
    float float32;
    double float64;
} lw_slot;

static lw_slot lw_scalar_slot(lw_number scalar, lw_dtype dtype) {
    lw_slot slot = {(uint64_t)scalar.whole};
    if (dtype == LW_FLOAT32) slot.float32 = (float)scalar.real;
    if (dtype == LW_FLOAT64) slot.float64 = scalar.real;
    return slot;
}

static lw_slot lw_slot_for(const lw_launch *launch, lw_argument argument, CUdeviceptr log, int token) {
    int position = argument.position, dimension = argument.dimension;
    switch (argument.origin) {
    case LW_FROM_TENSOR: return (lw_slot){launch->tensors[position].data};
    case LW_FROM_SCALAR: return lw_scalar_slot(launch->scalars[position], argument.dtype);
    case LW_FROM_EXTENT: return (lw_slot){(uint64_t)launch->tensors[position].shape[dimension]};
    case LW_FROM_STRIDE: return (lw_slot){(uint64_t)launch->tensors[position].strides[dimension]};
    case LW_FROM_GRID: return (lw_slot){(uint64_t)launch->grid[position]};
    case LW_FROM_LOG: return (lw_slot){log};
    default: return (lw_slot){(uint64_t)token};
    }
}

/* The context must be locked. */
static lw_status lw_enqueue(lw_package package, int number, const lw_launch *launch, lw_context *context) {
    const lw_kernel *kernel = launch->kernel;
    lw_loaded *loaded = &context->kernels[number];
    unsigned across = 0, rows = 0;
    LW_TRY(lw_lay_out_blocks(launch, &across, &rows));
    if (!loaded->function) LW_TRY(lw_load(context, kernel, loaded));
    int token = lw_token(package, number, context->launches++);
    lw_slot slots[kernel->arguments.count];
    void *pointers[kernel->arguments.count];
    for (int i = 0; i < kernel->arguments.count; i++) {
        slots[i] = lw_slot_for(launch, kernel->arguments.items[i], context->log, token);
        pointers[i] = &slots[i];
    }
    CUresult result = cuLaunchKernel(loaded->function, across, rows, 1, (unsigned)kernel->threads, 1, 1,
                                     (unsigned)kernel->shared_bytes, launch->options.stream, pointers, NULL);
    return lw_driver_status(result, "could not launch", kernel->name);
}

/* GCC would otherwise fold a lone kernel's plan into the library, and warn of paths that the plan rules out. */
#if __has_attribute(noipa)
#define LW_OPAQUE __attribute__((noipa))
#else
#define LW_OPAQUE
#endif

/* The checks come in the order of the Python runtime's, so that a launch with several mistakes gets the same error. */
LW_OPAQUE static lw_status lw_run(lw_package package, int number, const lw_view *tensors, lw_number *scalars,
                                  const lw_options *options) {
    lw_launch launch = {.kernel = &package.items[number], .tensors = tensors, .scalars = scalars};
    if (options) launch.options = *options;
    lw_context *context;
    LW_TRY(lw_current_context(package, &context));
    LW_TRY(lw_set_given_grid(&launch));
    LW_TRY(lw_check_scalars(&launch));
    LW_TRY(lw_check_tensors(&launch, context->device));
    LW_TRY(lw_check_requirements(&launch));
    LW_TRY(lw_settle_grid(&launch));
    LW_TRY(lw_check_self_overlap(&launch));
    if (!launch.grid[0] || !launch.grid[1] || !launch.grid[2]) return LW_SUCCESS;
    LW_TRY(lw_check_overlap(&launch));
    pthread_mutex_lock(&context->lock);
    lw_status status = lw_enqueue(package, number, &launch, context);
    pthread_mutex_unlock(&context->lock);
    return status;
}
