from lanewise import Index, Tensor, bfloat16, gpu, int32, kernel


@kernel
def tally(x: Tensor[int32, int, int], out: Tensor[int32, int], weight: int, i: Index):
    gpu.require(len(x) == len(out))
    counts = gpu.local(int32, (2, 3))
    for k in range(x.shape[1]):
        if x[i, k] >= 0:
            fresh = gpu.local(bfloat16, 2)
            fresh[k % 2] += 1
            counts[k % 2, x[i, k] % 3] += int32(fresh[0] + fresh[1])
    out[i] = weight * counts[0, 1] + counts[1, 2]


@kernel
def ramp(out: Tensor[int32, int], i: Index):
    out[i] = (i - 7) // 2
