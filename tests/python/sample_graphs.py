"""Small graphs that the package's tests share."""

SCALE = "graph scale(x: f32[N]) -> (y) {\n y = x * 2 + 1\n}"

STRIDED = """
graph strided(x: f32[M, N] strides [P, Q], b: f32[N]) -> (y strides [1, M], total) {
  y = x + b
  total = sum(x, 1)
}"""

SCALARS = """
graph scalars(n: int, x: f32[N], s: float) -> (y) {
  y = x * sqrt(s) + n
}"""

UPDATE = """
graph accumulate(total: f32[N] strides [P], x: f32[N]) -> (y) {
  y = total * 2
  sum_ = total + x
  update total = sum_
}"""

LOOKUP = """
graph lookup(table: f32[V], at: i64[N]) -> (y) {
  y[i < N] = table[at[i]]
}"""

# Its three kernels cannot fuse, and each is the last to read something.
CHAIN = """
graph chain(x: f32[N, N], w: f32[N, N]) -> (y) {
  hint N = 16
  a = matmul(x, w)
  b = matmul(a, w)
  y = matmul(b, w)
}"""

CONTROL = """
graph grow(x: f32[N]) -> (y) {
  y = x * 2
}
graph flip(x: f32[N]) -> (y) {
  y = -x
}
graph small(x: f32[N]) -> (goes_on) {
  goes_on = sum(abs(x)) < 100
}
graph control(x: f32[N]) -> (y) {
  a = cond(sum(x) > 0, grow, flip, [x])
  y = while_loop(small, grow, [a], [])
}"""


def control(x):
    y = x * 2 if x.sum() > 0 else -x
    while y.abs().sum() < 100:
        y = y * 2
    return y
