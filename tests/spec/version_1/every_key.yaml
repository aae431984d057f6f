# Version 1 of the format, with every key. Later releases must run this file unchanged.
version: 1
description: Scales a vector, then amplifies its first two elements.
x-vector: &vector {dtype: dtype, shape: [n]}

ptx: ../kernels.ptx
entry: ${name}
defines: {}
values: {name: "scale", dtype: f32, threads: 64, blocks: cdiv(n, threads), n: 100}
grid: [blocks, 1, 1]
block: threads
shared: 16
buffers:
  x: {<<: *vector, init: {uniform: [-2, 2]}}
  out: {<<: *vector, role: out}
  plain: {<<: *vector, role: out}
  twin: {<<: *vector, role: out, same_as: plain}
  tile: {dtype: f16, shape: [8, 64], init: {normal: [0, 2]}}
  counts: {dtype: s16, shape: 4, init: {integers: [-3, 3]}}
  order: {dtype: u32, shape: 4, init: {expr: permutation(4)}}
  listed: {dtype: u8, shape: 2, init: [1, 2], role: inout}
  saved: {dtype: f32, shape: 3, init: {file: saved.npy}}
  made: {dtype: s32, shape: 3, init: {python: every_key.py:made}}
  spare: {dtype: bf16, shape: 2, role: scratch}
symbols:
  gains: {dtype: f32, shape: [2], init: [1, 5]}
  calls: {init: 0, role: inout}
params: {x: x, out: out, alpha: {f32: 0.5}, n: n}
launches:
  - {}
  - {params: {x: x, out: plain, alpha: 0.5, n: n}}
  - {params: {x: x, out: twin + 0, alpha: 0.5, n: n}}
  - ptx: ../kernels.ptx
    entry: amplify
    defines: {}
    grid: 1
    block: 1
    shared: 0
    params: {args: {struct: {at: {u32: iteration}, data: out}}}
    set: {gains: [1, 4]}
    repeat: 2
  - entry: mapped
    when: n < 0
    cluster: 1
    params:
      map:
        tensor_map: tile
        shape: [8, 64]
        dtype: f16
        strides: [64, 1]
        box: [8, 64]
        element_strides: [1, 1]
        swizzle: 128
        l2_promotion: 256
        fill: nan
  - entry: mapped
    when: n < 0
    params: {map: {tensor_map: tile, shape: [2, 4, 64], box: [6, 8], lower_corner: [-1], upper_corner: [0]}}
reference: every_key.py:reference
tolerance:
  rtol: 1e-6
  atol: 0
  plain: {baseline: every_key.py:reference, factor: 3}
flops: n
bytes: 2 * n * sizeof(dtype)
variants:
  narrow: {values: {threads: 32}, when: n > 2}
  formulas:
    reference:
      half: x / 2
      out: where(arange(n) < 2, 4 * half, half)
      plain: half
      listed: listed
      calls: calls + 2
tune: {space: {threads: [32, 64]}, where: [threads <= 64]}
peers: {torch: every_key.py:peer}
shapes:
  sweep: {n: [2, 65]}
  one: {variants: [narrow]}
  large: {n: 1 << 20, gpu_only: true}
