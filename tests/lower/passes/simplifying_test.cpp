#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "ir/graph/parser.h"
#include "lower/lower.h"
#include "passing.h"

namespace gpucg::lower {
namespace {

using testing::HasSubstr;

TEST(Constants, AreComputedInTheirOwnType) {
  EXPECT_EQ(after(R"(graph g(x: f32[4], n: i8[4]) -> (y, z, h) {
    y = x * (sqrt(full([4], 6.25)) + 1)
    z = n + full([4], 100, dtype=i8) * 2
    h = f32(bf16(full([2], 1.001)))
  })"),
            R"(
y[i0] = x[i0] * 3.5
z[i0] = n[i0] + -56
h[i0] = 1.0
)");
}

TEST(Constants, MakeATestOfIndicesOfAMaskOverPositions) {
  EXPECT_EQ(after(R"(graph g(s: f32[T, T]) -> (y) {
    assume T >= 1
    places = arange(T) + 0
    steps = cat([places[:1] - 1, places])
    parts = cumsum(steps[1:] - steps[:T] != 1, 0)
    rows = unsqueeze(places, 1)
    y = where((places <= rows) & (index(parts, [rows]) == index(parts, [places])), s, -inf)
  })"),
            R"(
y[i0, i1] = select(i1 <= i0, s[i0, i1], -inf)
)");
}

TEST(Constants, KnowThatEveryRowOfABandHasAKey) {
  const auto rowsOf = [](std::string_view mask) {
    return after(fmt::format(R"(graph g(x: f32[T]) -> (y) {{
      distance = unsqueeze(arange(T), 1) - arange(T)
      y = where(any({}, 1), x, 0)
    }})",
                             mask));
  };
  for (const char* mask : {"distance >= 0", "distance <= 0", "(distance >= 0) & (distance < 8)"})
    EXPECT_EQ(rowsOf(mask), "\ny[i0] = x[i0]\n") << mask;
  for (const char* mask : {"distance > 0", "distance < 0", "(distance >= 8) & (distance < 8)"})
    EXPECT_NE(rowsOf(mask), "\ny[i0] = x[i0]\n") << mask;
}

TEST(Constants, MakeElementwiseWorkOfAReductionOfOneElement) {
  EXPECT_EQ(after(R"(graph g(x: f32[4, 1]) -> (s, m, p) {
    s = sum(x, 1)
    m = amax(x, 1)
    p = argmax(x, 1)
  })"),
            R"(
s[i0] = x[i0, 0] + 0.0
m[i0] = x[i0, 0]
p[i0] = 0
)");
}

TEST(Constants, MakeAViewOfALookupByARange) {
  EXPECT_EQ(after("graph g(e: f32[9, 4]) -> (y) { y = embedding(arange(4) * 2 + 1, e) }"), R"(
y[i0, i1] = e[2*i0 + 1, i1]
)");
}

TEST(Constants, KeepTheChecksThatMayFail) {
  EXPECT_EQ(after("graph g(n: i64[3]) -> (y) { y = embedding(n, ones([5, 1])) }"), R"(
y_ones[i0, i1] = 1.0
%n = n[i0]
%checked = check(0 <= %n and %n < 5, "embedding: an index is out of bounds for a size of 5")
y[i0, i1] = y_ones[%n, 0] if %checked
)");
  const char* beyond = "graph g(e: f32[3, 1]) -> (y) { y = embedding(arange(4), e) }";
  loop::Module module = lower(graph::parse(beyond));
  runPasses(module);
  EXPECT_THAT(statementsOf(module), HasSubstr("check(i0 <= 2"));
}

TEST(Constants, LeaveIntegersThatMayWrapToTheKernel) {
  EXPECT_EQ(after("graph g(x: f32[4]) -> (y) { y = arange(4) * 4611686018427387904 < 0 }"), R"(
y_mul[i0] = i0 * 4611686018427387904
y[i0] = y_mul[i0] < 0
)");
}

TEST(Identities, AreRemovedWithTheCopiesThatTheyLeave) {
  EXPECT_EQ(after(R"(graph g(x: bf16[4], n: i32[4]) -> (y, z) {
    y = exp(pow(x * 1.0 / 1 - 0.0, 1))
    z = abs((0 + n) // 1)
  })"),
            R"(
y[i0] = relaxed_exp(x[i0])
z[i0] = abs(n[i0])
)");
}

TEST(Identities, DoNotIncludeWhatChangesAZeroOrANaN) {
  EXPECT_EQ(after("graph g(x: f32[4]) -> (y, z, f) {\ny = x + 0\nz = x * 0\nf = x // 1\n}"), R"(
y[i0] = x[i0] + 0.0
z[i0] = x[i0] * 0.0
f[i0] = x[i0] // 1.0
)");
}

TEST(Views, AreComposedAndCancel) {
  EXPECT_EQ(after(R"(graph g(x: f32[A, 4, 6]) -> (y, z) {
    flat = reshape(transpose(x, 1, 2), [A, 24])
    y = exp(transpose(reshape(flat, [A, 6, 4]), 1, 2))
    z = t(x[:, 1:, 2])[1:]
  })"),
            R"(
y[i0, i1, i2] = exp(x[i0, i1, i2])
z[i0, i1] = x[i1, i0 + 2, 2]
)");
}

TEST(Joins, AreUndoneByASplit) {
  EXPECT_EQ(after(R"(graph g(a: f32[M, 3], b: f32[N, 3], c: f32[2, 3]) -> (y, z) {
    p, q, r = split(cat([cat([a, b]), c]), [M, N, 2])
    y = exp(q)
    z = stack([c, c * 2], 1)[:, 1]
  })"),
            R"(
y[i0, i1] = exp(b[i0, i1])
z_mul[i0, i1] = c[i0, i1] * 2.0
z[i0, i1] = z_mul[i0, i1]
)");
}

TEST(Joins, UndoASplit) {
  EXPECT_EQ(after(R"(graph g(x: f32[3, 8]) -> (y, z) {
    p, q, r = split(x, [1, 4, 3], 1)
    y = exp(cat([p, q, r], 1))
    a, b, c = unbind(x)
    z = stack([c, b, a], 1)
  })"),
            R"(
y[i0, i1] = exp(x[i0, i1])
z[i0, i1] = x[-i1 + 2, i0]
)");
}

TEST(Joins, StayIfTheyReorderOrAreReadAcrossPieces) {
  EXPECT_EQ(after("graph g(x: f32[8]) -> (y) { y = cat([x[4:], x[:4]])[3:6] }"), R"(
y_index[i0] = x[i0 + 4]
y_index2[i0] = x[i0]
%0 = i0 <= 3
y_cat[i0] = select(%0, y_index[i0] if %0, y_index2[i0 - 4] if i0 >= 4)
y[i0] = y_cat[i0 + 3]
)");
}

TEST(Common, SharesTensorsHoweverTheyAreSpelled) {
  EXPECT_EQ(after(R"(graph g(a: f32[4, 4], b: f32[4, 4]) -> (y, z) {
    p[i < 4, j < 4] = b[i, j] + a[i, j]
    y = sum(a + b, 1)
    z = sum(t(permute(p, [1, 0])), 1)
  })"),
            R"(
p[i, j] = b[i, j] + a[i, j]
y[i0] = sum[r0](p[i0, r0])
z[i0] = y[i0]
)");
}

TEST(Common, TellsApartSignsAxesAndOrders) {
  EXPECT_EQ(after(R"(graph g(a: f32[4, 4], b: f32[4, 4]) -> (y) {
    y = (a * 0.0) / (a * -0.0) + (a - b) * (b - a) + sum(a, 0) * sum(a, 1)
  })"),
            R"(
y_mul[i0, i1] = a[i0, i1] * 0.0
y_mul2[i0, i1] = a[i0, i1] * -0.0
y_true_divide[i0, i1] = y_mul[i0, i1] / y_mul2[i0, i1]
y_sub[i0, i1] = a[i0, i1] - b[i0, i1]
y_sub2[i0, i1] = b[i0, i1] - a[i0, i1]
y_mul3[i0, i1] = y_sub[i0, i1] * y_sub2[i0, i1]
y_add[i0, i1] = y_true_divide[i0, i1] + y_mul3[i0, i1]
y_sum[i0] = sum[r0](a[r0, i0])
y_sum2[i0] = sum[r0](a[i0, r0])
y_mul4[i0] = y_sum[i0] * y_sum2[i0]
y[i0, i1] = y_add[i0, i1] + y_mul4[i1]
)");
}

TEST(Common, LeavesEachUpdateItsOwnBase) {
  const std::string text = after(R"(graph g(n: i64[3], v: f32[3]) -> (y, z) {
    first = zeros([5])
    second = zeros([5])
    y = index_add(first, 0, n, v)
    z = index_add(second, 0, n, exp(v))
  })");
  EXPECT_THAT(text, HasSubstr("first[i0] = 0.0"));
  EXPECT_THAT(text, HasSubstr("second[i0] = 0.0"));
}

TEST(Passes, AreAllListedInTheManual) {
  std::stringstream page;
  page << std::ifstream(GPUCG_SOURCE_DIR "/docs/passes.md").rdbuf();
  for (const Pass& pass : allPasses())
    EXPECT_THAT(page.str(), HasSubstr(fmt::format("\n| `{}` |", pass.name)));
}

TEST(Passes, WorkInsideControlsButShareNothingOutOfThem) {
  EXPECT_EQ(after(R"(
    graph yes(x: f32[4]) -> (y) { y = exp(x * 1) + sin(x) }
    graph no(x: f32[4]) -> (y) { y = sin(flip(flip(x, [0]), [0])) * (ones([4]) + 1) }
    graph g(x: f32[4], p: bool[]) -> (y, z) {
      before = exp(x)
      y = cond(p, yes, no, [x])
      z = sin(x) + before
    })"),
            R"(
before[i0] = exp(x[i0])
y_value = fetch(p)
y_sin[i0] = sin(x[i0])
y_add[i0] = before[i0] + y_sin[i0]
y_sin2[i0] = sin(x[i0])
y_mul2[i0] = y_sin2[i0] * 2.0
z_sin[i0] = sin(x[i0])
z[i0] = z_sin[i0] + before[i0]
)");
}

TEST(Passes, KeepARoundsValuesApartFromThoseAfterTheLoop) {
  EXPECT_EQ(after(R"(
    graph more(n: i64[], x: f32[4]) -> (c) { c = n + 1 < 4 }
    graph step(n: i64[], x: f32[4]) -> (m, y) {
      m = n + 1
      y = sin(x) * sin(x * 1)
    }
    graph g(x: f32[4]) -> (y) {
      n, last = while_loop(more, step, [zeros([], dtype=i64), x])
      y = sin(last)
    })"),
            R"(
n_copy[] = 0
n_copy2[i0] = x[i0]
c_add[] = n[] + 1
c_lt[] = c_add[] < 4
n_value = fetch(c_lt)
m_add[] = n[] + 1
y_sin[i0] = sin(last[i0])
y_mul2[i0] = y_sin[i0] * y_sin[i0]
y[i0] = sin(last[i0])
)");
}

}  // namespace
}  // namespace gpucg::lower
