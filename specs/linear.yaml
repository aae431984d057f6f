# x [m, k] times the transpose of weight [n, k], summed in f32. k is a multiple of 8.
# A caller takes the first variant whose `when` holds and whose target the GPU runs.
values:
  dtype: bf16
  format: dtype           # of the weights
  x_stride: k             # from one row to the next, in elements
  weight_stride: k
  out_stride: n
  vector_stores: n % 8 == 0 and out_stride % 8 == 0

buffers:
  x: {dtype: dtype, shape: [m, k]}
  weight: {dtype: format, shape: [n, k]}
  out: {dtype: dtype, shape: [m, n], role: out}

variants:
  gemv:
    ptx: ../ptx/sm80/gemv.ptxm
    # From 9 rows, x crowds the weights out of the registers, and at middling widths Hopper's TMA measures faster.
    when: format == dtype and m <= (8 if 8192 < n <= 32768 and sm_version == 90 else 16) and k <= 1 << 17
    defines: {TYPE: dtype, K: k, TOKENS: next_pow2(m)}
    grid: cdiv(n, BLOCK_ROWS)
    block: THREADS
    params:
      {x: x, weight: weight, out: out, m: m, n: n, x_stride: x_stride, weight_stride: weight_stride, out_stride: out_stride, norm_weight: 0, eps: 0}
  gguf:
    ptx: ../ptx/sm80/gguf.ptxm
    when: format != dtype
    values:
      weight_stride: int(k * sizeof(format))      # in bytes
      layers: cdiv(m, 16 * 65535)                 # the grid's y ends at 65,535, and z takes the rest
    defines: {TYPE: dtype, FORMAT: format, K: k, TOKENS: "min(16, next_pow2(m))"}
    grid: ["cdiv(n, BLOCK_ROWS)", "cdiv(m, TOKENS * layers)", layers]
    block: THREADS
    shared: SHARED_BYTES
    params:
      {x: x, weight: weight, out: out, m: m, n: n, x_stride: x_stride, weight_stride: weight_stride, out_stride: out_stride, norm_weight: 0, eps: 0}
    peers: {tinygemm: references/peers.py:tinygemm_linear}
  sm90a:
    ptx: ../ptx/sm90a/gemm.ptxm
    when: format == dtype
    values:
      # The tile whose waves take the least time. A tile costs its products, and the rows that it loads.
      heights: repeat([128, 64], 8)
      widths: tile(arange(256, 0, -32), 2)
      waves: ceil(ceil(m / heights) * ceil(n / widths) / sm_count)
      best: int(argmin(waves * (heights * widths + 24 * (heights + widths))))
      down: cdiv(m, TILE_M)
      across: cdiv(n, TILE_N)
      # Tiles share the rows evenly, since TMA is slow to fill those that lie outside a tensor.
      tile_rows: cdiv(m, down)
      tile_columns: round_up(cdiv(n, across), 16)
    defines:
      TYPE: dtype
      TILE_M: int(heights[best])
      TILE_N: int(widths[best])
      # Deeper stages are fewer, which costs more than it gains where the tensor cores are the limit.
      TILE_K: 128 if k >= 512 and TILE_M == 64 and TILE_N <= (224 if down == 1 else 64) else 64
      CLUSTER: 2 if down % 2 == 0 and TILE_N >= 160 else 1
      VECTOR_STORES: vector_stores
    grid: min(sm_count // CLUSTER * CLUSTER, round_up(down, CLUSTER) * across)
    block: THREADS
    shared: SHARED_BYTES
    params:
      x_map: {tensor_map: x, strides: [x_stride], box: [tile_rows, 64], swizzle: 128}
      weight_map: {tensor_map: weight, strides: [weight_stride], box: [tile_columns // CLUSTER, 64], swizzle: 128}
      out: out
      m: m
      n: n
      k: k
      out_stride: out_stride
      tile_rows: tile_rows
      tile_columns: tile_columns
    tune: {space: {TILE_M: [64, 128], TILE_N: [32, 64, 96, 128, 160, 192, 224, 256], TILE_K: [64, 128]}}
  sm80:
    ptx: ../ptx/sm80/gemm.ptxm
    when: format == dtype
    values:
      fills: cdiv(m, 128) * cdiv(n, 128) >= sm_count      # the largest tiles give every SM work
    defines:
      TYPE: dtype
      TILE_M: 32 if m <= 32 else 128 if m > 64 and fills else 64
      TILE_N: 128 if fills else 64
      TILE_K: 32 if m > 64 and fills else 64
      STAGES: 3 if fills else 5
      VECTOR_STORES: vector_stores
    grid: cdiv(m, TILE_M) * cdiv(n, TILE_N)
    block: THREADS
    shared: SHARED_BYTES
    params: {x: x, weight: weight, out: out, m: m, n: n, k: k, x_stride: x_stride, weight_stride: weight_stride, out_stride: out_stride}

calls:
  default:
    inputs:
      x: {shape: [m, k], strides: [x_stride, 1], any_rank: true}
      weight: {shape: [n, k], strides: [weight_stride, 1], stride_align: '16 if format in (dtype, "q4_k") else 2'}
    outputs: {out: {align: 16 if vector_stores else 2}}
    requires:
      - dtype in (bf16, f16)
      - format in (dtype, "q8_0", "q4_0", "q4_k", "q6_k")
      - k % 8 == 0 and k > 0

# What follows is for tests and benchmarks only.
reference: references/linear.py:linear
# Half a unit of the result, and the tensor cores' truncation of a sum of about sqrt(k), once in 16 products.
tolerance: {rtol: 2 ** -8 if dtype == bf16 else 2 ** -11, atol: 2 ** -24 * (k / 16 + 16) * 4 * sqrt(k)}
flops: 2 * m * n * k
bytes: sizeof(dtype) * m * (k + n) + sizeof(format) * n * k
peers: {cublas: references/peers.py:cublas_linear}

shapes:
  smallest: {m: 1, n: 1, k: 8}
  decode: {m: [1, 2, 3, 8, 13], n: 37, k: 328, variants: [gemv]}
  decode_deep: {m: [1, 16], n: 18, k: 9000, dtype: f16, variants: [gemv]}   # more steps than are in flight
  few_rows: {m: 17, n: 200, k: 136}
  odd_columns: {m: 70, n: 75, k: 72, dtype: [bf16, f16]}
  ragged: {m: 130, n: 264, k: 200, dtype: [bf16, f16]}
  deep: {m: 40, n: 40, k: 1288}                              # every ring of stages wraps
  many_tiles: {m: 600, n: 264, k: 72, BAND_ROWS: 256, variants: [sm90a, sm80]}
  stores_under_products: {m: 256, n: 296, k: 264, TILE_M: 128, TILE_N: 96, CLUSTER: 2, variants: [sm90a]}
  deep_stages: {m: 140, n: 328, k: [328, 1096], TILE_M: 64, TILE_N: 160, TILE_K: 128, CLUSTER: 2, variants: [sm90a]}
  one_block: {m: 1, n: 3, k: 256, format: [q8_0, q4_0, q4_k, q6_k]}
  part_of_a_chunk: {m: 3, n: 21, k: 352, format: [q8_0, q4_0], dtype: f16}
  deep_blocks: {m: 18, n: 17, k: 8448, format: [q8_0, q4_0, q4_k, q6_k]}
  rows_in_layers: {m: [40, 64], n: 16, k: 32, format: q4_0, layers: 2}
  two_rows: {m: 2, n: 19, k: 2304, format: [q8_0, q4_0, q4_k, q6_k]}
  f16_blocks: {m: 5, n: 40, k: 768, format: [q4_k, q6_k], dtype: f16}

  # The cases that speed is judged on.
  bf16_4096x6144x4096: {m: 4096, n: 6144, k: 4096, gpu_only: true}
  bf16_4096x4096x14336: {m: 4096, n: 4096, k: 14336, gpu_only: true}
  bf16_512x28672x4096: {m: 512, n: 28672, k: 4096, gpu_only: true}
  bf16_1000x4096x4096: {m: 1000, n: 4096, k: 4096, gpu_only: true}
  bf16_16x28672x4096: {m: 16, n: 28672, k: 4096, variants: [gemv, sm90a], gpu_only: true}
  bf16_1x28672x4096: {m: 1, n: 28672, k: 4096, variants: [gemv], gpu_only: true}
  bf16_1x4096x4096: {m: 1, n: 4096, k: 4096, variants: [gemv], gpu_only: true}
  q4_k_1x28672x4096: {m: 1, n: 28672, k: 4096, format: q4_k, gpu_only: true}
  q4_k_1x4096x14336: {m: 1, n: 4096, k: 14336, format: q4_k, gpu_only: true}

  # Sizes in between.
  bf16_3x13824x5120: {m: 3, n: 13824, k: 5120, variants: [gemv], gpu_only: true}
  bf16_8x4096x14336: {m: 8, n: 4096, k: 14336, variants: [gemv], gpu_only: true}
  bf16_16x4096x4096: {m: 16, n: 4096, k: 4096, variants: [gemv], gpu_only: true}
  bf16_16x128256x4096: {m: 16, n: 128256, k: 4096, variants: [gemv], gpu_only: true}
  f16_1x50257x768: {m: 1, n: 50257, k: 768, dtype: f16, variants: [gemv], gpu_only: true}
  bf16_48x4096x4096: {m: 48, n: 4096, k: 4096, gpu_only: true}
  bf16_48x28672x4096: {m: 48, n: 28672, k: 4096, gpu_only: true}
  bf16_48x2048x8192: {m: 48, n: 2048, k: 8192, gpu_only: true}
  bf16_128x4096x14336: {m: 128, n: 4096, k: 14336, gpu_only: true}
  bf16_200x5120x5120: {m: 200, n: 5120, k: 5120, gpu_only: true}
  bf16_300x5120x13824: {m: 300, n: 5120, k: 13824, gpu_only: true}
  bf16_3000x5120x5120: {m: 3000, n: 5120, k: 5120, gpu_only: true}
  f16_2048x2048x8192: {m: 2048, n: 2048, k: 8192, dtype: f16, gpu_only: true}
  f16_777x50257x768: {m: 777, n: 50257, k: 768, dtype: f16, gpu_only: true}
  q4_k_1x4096x4096: {m: 1, n: 4096, k: 4096, format: q4_k, gpu_only: true}
  q4_k_1x13824x5120: {m: 1, n: 13824, k: 5120, format: q4_k, gpu_only: true}
  q4_k_3x28672x4096: {m: 3, n: 28672, k: 4096, format: q4_k, gpu_only: true}
  q4_k_16x28672x4096: {m: 16, n: 28672, k: 4096, format: q4_k, gpu_only: true}
  q4_0_1x28672x4096: {m: 1, n: 28672, k: 4096, format: q4_0, gpu_only: true}
  q6_k_1x28672x4096: {m: 1, n: 28672, k: 4096, format: q6_k, gpu_only: true}
  q6_k_16x28672x4096: {m: 16, n: 28672, k: 4096, format: q6_k, gpu_only: true}
  q8_0_1x28672x4096: {m: 1, n: 28672, k: 4096, format: q8_0, gpu_only: true}
