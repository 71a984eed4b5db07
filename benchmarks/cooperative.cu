// The cooperative kernels line for line in CUDA C, on contiguous tensors. Each takes the extents of its first tensor.
#define KERNEL extern "C" __global__ void
#define IN const float* __restrict__
#define OUT float* __restrict__
#define ALL 0xffffffffu
#define INF __int_as_float(0x7f800000)

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance >>= 1) value += __shfl_xor_sync(ALL, value, distance);
  return value;
}

template <typename T, typename Op>
__device__ T block_reduce(T value, Op op) {
  __shared__ T parts[32];
  for (int distance = 16; distance > 0; distance >>= 1) value = op(value, __shfl_xor_sync(ALL, value, distance));
  __syncthreads();
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
  __syncthreads();
  value = parts[0];
  for (int warp = 1; warp < blockDim.x / 32; warp++) value = op(value, parts[warp]);
  return value;
}

// For square matrices.
KERNEL tiled_matmul(IN a, IN b, OUT c, int rows, int depth) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y, cols = rows;
  float acc = 0;
  for (int start = 0; start < depth; start += 16) {
    left[y][x] = row < rows && start + x < depth ? a[row * depth + start + x] : 0;
    right[y][x] = col < cols && start + y < depth ? b[(start + y) * cols + col] : 0;
    __syncthreads();
    for (int k = 0; k < 16; k++) acc += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < rows && col < cols) c[row * cols + col] = acc;
}

KERNEL tree_reduction(IN x, OUT sums, int n) {
  __shared__ float partial[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  partial[t] = i < n ? x[i] : 0;
  for (int half = 128; half > 0; half >>= 1) {
    __syncthreads();
    if (t < half) partial[t] += partial[t + half];
  }
  if (t == 0) sums[blockIdx.x] = partial[0];
}

KERNEL scan(const int* __restrict__ x, int* __restrict__ out, int rows, int width) {
  __shared__ int totals[128];
  int row = blockIdx.x, t = threadIdx.x, carry = 0;
  for (int start = 0; start < width; start += 128) {
    int col = start + t, value = col < width ? x[row * width + col] : 0, total = value;
    for (int step = 1; step < 128; step *= 2) {
      totals[t] = total;
      __syncthreads();
      if (t >= step) total += totals[t - step];
      __syncthreads();
    }
    if (col < width) out[row * width + col] = carry + total;
    carry += block_reduce(value, [](int a, int b) { return a + b; });
  }
}

KERNEL bitonic_sort(float* x, int rows, int width) {
  __shared__ float keys[256];
  int row = blockIdx.x, t = threadIdx.x;
  keys[t] = t < width ? x[row * width + t] : INF;
  for (int run = 2; run <= 256; run *= 2)
    for (int stride = run >> 1; stride > 0; stride >>= 1) {
      __syncthreads();
      int other = t ^ stride;
      if (t < other) {
        float first = keys[t], second = keys[other];
        if ((first > second) == ((t & run) == 0)) keys[t] = second, keys[other] = first;
      }
    }
  __syncthreads();
  if (t < width) x[row * width + t] = keys[t];
}

KERNEL halo_stencil(IN image, OUT out, int rows, int cols) {
  __shared__ float tile[12][36];
  int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * 32 + x, row = blockIdx.y * 8 + y;
  int top = row - y - 2, left = col - x - 2;
  for (int i = y; i < 12; i += 8)
    for (int j = x; j < 36; j += 32)
      tile[i][j] = image[min(max(top + i, 0), rows - 1) * cols + min(max(left + j, 0), cols - 1)];
  __syncthreads();
  if (row < rows && col < cols) {
    float total = 0;
    for (int down = 0; down < 5; down++)
      for (int across = 0; across < 5; across++) total += tile[y + down][x + across];
    out[row * cols + col] = total / 25;
  }
}

KERNEL warp_reduction(IN x, IN y, float* total, int n) {
  __shared__ float sums[8];
  int i = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x >> 5;
  float own = warp_sum(i < n ? x[i] * y[i] : 0);
  if (lane == 0) sums[warp] = own;
  __syncthreads();
  if (warp == 0) {
    float whole = warp_sum(lane < 8 ? sums[lane] : 0);
    if (lane == 0) atomicAdd(total, whole);
  }
}

KERNEL shared_histogram(const unsigned char* __restrict__ data, unsigned* counts, int n) {
  __shared__ unsigned bins[256];
  int t = threadIdx.x;
  bins[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) atomicAdd(bins + data[i], 1);
  __syncthreads();
  atomicAdd(counts + t, bins[t]);
}

KERNEL block_softmax(IN x, OUT out, int rows, int cols) {
  int row = blockIdx.x, t = threadIdx.x;
  float top = -INF, total = 0;
  for (int k = t; k < cols; k += 256) top = fmaxf(top, x[row * cols + k]);
  top = block_reduce(top, [](float a, float b) { return fmaxf(a, b); });
  for (int k = t; k < cols; k += 256) total += expf(x[row * cols + k] - top);
  total = block_reduce(total, [](float a, float b) { return a + b; });
  for (int k = t; k < cols; k += 256) out[row * cols + k] = expf(x[row * cols + k] - top) / total;
}

KERNEL warp_matvec(IN a, IN x, OUT out, int rows, int cols) {
  int row = (blockIdx.x * 256 + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row < rows) {
    float total = 0;
    for (int k = lane; k < cols; k += 32) total += a[row * cols + k] * x[k];
    total = warp_sum(total);
    if (lane == 0) out[row] = total;
  }
}

KERNEL tiled_transpose(IN x, OUT out, int rows, int cols) {
  __shared__ float tile[32][33];
  int left = 32 * blockIdx.x, top = 32 * blockIdx.y, across = threadIdx.x, down = threadIdx.y;
  for (int k = 0; k < 32; k += 8)
    if (top + down + k < rows && left + across < cols) tile[down + k][across] = x[(top + down + k) * cols + left + across];
  __syncthreads();
  for (int k = 0; k < 32; k += 8)
    if (left + down + k < cols && top + across < rows) out[(left + down + k) * rows + top + across] = tile[across][down + k];
}
