// Gradients of token and position embeddings, as in llm.c. Shows a 3-D grid, and atomics at a loaded index.
import { gpu, kernel, type Tensor, type float32, type int32 } from "lanewise";

export const embeddingBackward = kernel(<Batch extends number, Time extends number, Channels extends number>(
  dy: Tensor<float32, [Batch, Time, Channels]>, tokens: Tensor<int32, [Batch, Time]>,
  dtokens: Tensor<float32, [number, Channels]>, dpositions: Tensor<float32, [Time, Channels]>,
) => {
  const b = gpu.globalId(0), t = gpu.globalId(1), c = gpu.globalId(2);
  gpu.atomicAdd(dtokens, [tokens[b][t], c], dy[b][t][c]);
  gpu.atomicAdd(dpositions, [t, c], dy[b][t][c]);
});
