ptx: scale.ptx
grid: cdiv(n, 256)
block: 256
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
