ptx: scale.ptx
values: {threads: 256}
grid: cdiv(n, threads)
block: threads
params:
  x: {dtype: f32, shape: [4 * n]}
  out: {dtype: f32, shape: [4 * n], role: out}
  n: n
reference:
  out: 2 * x
bytes: 32 * n
shapes:
  small: {n: 1 << 17}
  medium: {n: 1 << 19}
  large: {n: 1 << 23}
