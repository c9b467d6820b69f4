// Every kind of kernel against the reference evaluator: at sizes that differ from the hints, in
// each variant, and in candidates that the cost model did not pick. GPUCG_TEST_DEVICE=cuda uses a
// GPU.

#include "harness.h"

namespace gpucg {
namespace {

std::vector<SizeValues> products(std::initializer_list<std::array<std::int64_t, 3>> shapes) {
  std::vector<SizeValues> sizes;
  for (const auto& [m, n, k] : shapes) sizes.push_back({{"M", m}, {"N", n}, {"K", k}});
  return sizes;
}

std::vector<Case> sweeps() {
  const auto any = matrices({{24, 256}, {5, 257}, {3, 264}, {67, 8}, {1, 1}, {0, 8}, {4, 0}});
  const auto filled = matrices({{24, 256}, {5, 257}, {3, 264}, {67, 8}, {1, 1}, {0, 8}});
  const auto odd =
      matrices({{1001, 1021}, {9, 1031}, {11, 13}, {9, 3}, {3, 8}, {1, 1}, {0, 9}, {5, 0}});
  const auto fewLong = matrices({{2, 1 << 17}, {3, 20001}, {1, 8}, {70, 64}});
  const auto tall = matrices({{1 << 12, 16}, {3203, 7}, {1, 8}, {9, 264}});
  return {
      {"broadcasts", "x: bf16[R, C], a: f32[C], b: i8[R, 1]", "y", "y = x * a + b", any},
      {"mixed_types", "x: u8[R, C], d: f64[R, C]", "y, z", "y = x > 3\n z = f16(d) + x", any},
      {"transposes", "x: f16[R, C], z: f16[C, R]", "y", "y = t(x) + z", any},
      {"strided", "x: f32[R, C] strides [C, 1]", "y", "y = flip(x, [1])[:, ::2] * 2", any},
      {"pads", "x: bf16[R, C]", "y, z", "y = pad(x, [8, 3, 1, 0])\n z = cat([x, -x], dim=1)", any},
      {"negative_numerators", "x: i32[R, C]", "y",
       "y[r < R, c < C] = x[r, (c - 5) % C] + (r - c) // 3 + c * 3000000000", any},
      {"gathers", "x: f16[R, C], ids: i64[R]", "y", "y = embedding(ids, x) * 2", any},
      {"softmax", "x: bf16[R, C]", "y", "y = softmax(x, dim=-1)", filled},
      {"layer_norm", "x: f16[R, C], w: f16[C], b: f16[C]", "h, y",
       "h = x * 2\n y = layer_norm(h, weight=w, bias=b)", any},
      {"row_reducers", "x: f32[R, C]", "a, b, c, d",
       "a = argmax(x, dim=1)\n b = amin(x, dim=1)\n c = any(x > 2, dim=1)\n d = sum(i8(x), dim=1)",
       filled},
      {"empty_rows", "x: f64[R, C]", "y, z",
       "y[r < R] = sum[c < C](x[r, c] * x[r, 0])\n z = prod(x, dim=1)", any},
      {"column_sums", "x: bf16[R, C]", "y", "y = sum(x, dim=0)", any},
      {"split_rows", "x: bf16[R, C]", "y, a", "y = log_softmax(x, dim=1)\n a = argmin(x, dim=1)",
       fewLong},
      {"split_columns", "x: f32[R, C]", "y, m",
       "m = mean(x, dim=0)\n y = (x - m) / std(x, dim=0, correction=0)", tall},
      {"split_column_positions", "x: f16[R, C]", "y", "y = argmax(x, dim=0)", tall},
      {"everything", "x: f32[R, C]", "y", "y = sum(x * x)", fewLong},
      {"middle", "x: f16[R, 6, C]", "y", "y = softmax(x, dim=1)", any},
      {"groups", "x: f32[R, 8, C]", "y", "y = group_norm(x, 2)", filled},
      {"nothing_at_all", "x: f32[R, C], z: f32[R, 0]", "y, s",
       "assume C == 0\n s = sum(x, dim=1)\n y = x + s[:, none]",
       matrices({{33, 0}, {1, 0}, {0, 0}})},
      {"empty_hints", "x: f16[R, C]", "y", "y = x - sum(x * t(x), dim=1, keepdim=true)",
       matrices({{0, 0}, {16, 16}, {3, 3}})},
      {"shuffles",
       "x: f32[R, 210]",
       "y",
       "a = reshape(transpose(reshape(x, [R, 6, 35]), 1, 2), [R, 10, 21])\n b = "
       "reshape(transpose(a, 1, 2), [R, 14, 15])\n"
       "c = reshape(transpose(b, 1, 2), [R, 6, 35])\n d = reshape(transpose(c, 1, 2), [R, 10, "
       "21])\n"
       "e = reshape(transpose(d, 1, 2), [R, 14, 15])\n f = reshape(transpose(e, 1, 2), [R, 6, "
       "35])\n y = transpose(f, 1, 2)",
       {{{"R", 4}}, {{"R", 1}}, {{"R", 0}}}},
      {"odd_rows", "x: bf16[R, C], w: bf16[C]", "h, y", "h = x + 1\n y = rms_norm(h, weight=w)",
       odd},
      {"odd_broadcasts", "x: f16[R, C], a: f16[C], b: f32[R, 1]", "y", "y = x * a + b", odd},
      {"odd_tails", "x: i8[R, C], z: f32[R, C]", "y", "y = x * z", odd},
      {"odd_splits", "x: f16[R, C]", "y", "y = softmax(x, dim=1)",
       matrices({{3, 100001}, {2, 9}, {5, 4099}, {1, 3}})},
      {"layout_changes", "x: bf16[2, R, 3, C], z: f64[2, C, R, 3], b: u8[R, 3, 1]", "y",
       "y = permute(x, [0, 3, 1, 2]) * z + permute(b, [2, 0, 1])",
       matrices({{40, 72}, {5, 257}, {100, 3}, {1, 1}, {0, 8}})},
      {"transposed_masks", "x: bool[R, C], z: f32[R, C]", "y", "y = t(pad(where(x, z, 0), [1, 2]))",
       matrices({{144, 77}, {33, 65}, {3, 8}, {0, 8}})},
      {"gathers_across_vectors", "x: f32[R, C], at: i64[R, C]", "y", "y = gather(x, 0, at)", any},
      {"windows", "x: f32[R, C]", "y",
       "y[r < R, c < C] = sum[i < 3, j < 3](where(0 <= r + i - 1 < R and 0 <= c + j - 1 < C,"
       " x[r + i - 1, c + j - 1], 0))",
       any},
  };
}

std::vector<Case> contractions() {
  const auto any =
      products({{136, 144, 160}, {33, 129, 71}, {17, 10, 36}, {1, 8, 8}, {5, 8, 0}, {0, 8, 8}});
  const auto deep = products({{32, 32, 8192}, {9, 17, 1001}, {16, 8, 8}, {3, 8, 0}});
  return {
      {"nn", "a: f16[M, K], b: f16[K, N]", "y", "y = a @ b", any},
      {"nt", "a: bf16[M, K], b: bf16[N, K], c: bf16[N]", "y", "y = gelu(linear(a, b, c))", any},
      {"tn", "a: f16[K, M], b: f16[K, N]", "y, z", "y = t(a) @ b\n z = y > 0", any},
      {"transposed_result", "a: bf16[K, M], b: bf16[N, K]", "y",
       "y[j < N, i < M] = sum[k < K](a[k, i] * b[j, k])", any},
      {"batches", "a: f16[2, 1, M, K], b: f16[2, 3, K, N]", "y", "y = a @ b", any},
      {"computed_operand", "a: f16[M, K], b: f16[K, N], s: f16[M]", "y",
       "y[i < M, j < N] = sum[k < K]((relu(a[i, k]) + s[i]) * b[k, j])", any},
      {"gathered_operand", "a: f16[M, K], b: f16[K, N], ids: i64[M]", "y",
       "y[i < M, j < N] = sum[k < K](a[ids[i], k] * b[k, j])", any},
      {"convolution", "x: f16[M, K], w: f16[N, 3, K]", "y",
       "y[i < M, j < N] = sum[t < 3, k < K](where(0 <= i + t - 1 < M, x[i + t - 1, k], 0) * w[j, "
       "t, k])",
       any},
      {"f32_nn", "a: f32[M, K], b: f32[K, N]", "y", "y = relu(a @ b)", any},
      {"f32_tt", "a: f32[K, M], b: f32[N, K]", "y", "y = t(a) @ t(b)", any},
      {"f64", "a: f64[M, K], b: f64[K, N]", "y", "y = a @ b", any},
      {"mixed", "a: bf16[M, K], b: f32[K, N]", "y",
       "y[i < M, j < N] = sum[k < K](a[i, k] * b[k, j])", any},
      {"more_factors", "a: bf16[M, K], b: bf16[K, N], s: bf16[K]", "y",
       "y[i < M, j < N] = sum[k < K](where(k % 3 > 0, -(a[i, k] * b[k, j]) * s[k] * 0.5, 0))", any},
      {"shared_term", "a: f32[M], b: f32[N], c: f32[K]", "y",
       "y[i < M, j < N] = sum[k < K](a[i] * b[j]) + 1000 * (a[i] * b[j])", deep},
      {"split_depth", "a: bf16[M, K], b: bf16[K, N], c: bf16[N]", "y", "y = tanh(a @ b / 64 + c)",
       deep},
  };
}

std::vector<Case> orderings() {
  const auto any = matrices({{24, 256}, {5, 1031}, {3, 264}, {67, 8}, {1, 1}, {0, 8}, {4, 0}});
  const auto merged = matrices({{2, 2049}, {1, 17000}, {3, 2048}, {5, 3}, {2, 0}});
  return {
      {"row_scans", "x: bf16[R, C], b: bf16[C]", "y, z",
       "y = cumsum(x + b, dim=1) * 2\n z = cumsum(x > 0, dim=1)", any},
      {"column_scans", "x: f32[C, R]", "y, z", "y = cumprod(x, dim=0)\n z = logcumsumexp(x, dim=0)",
       any},
      {"running_positions", "x: i8[R, C]", "v, p", "v, p = cummax(x, dim=1)", any},
      {"scan_of_a_scan", "x: i32[R, C]", "y", "y = cumsum(cumsum(x, dim=1), dim=1)", any},
      {"sorts", "x: f16[R, C]", "v, p", "v, p = sort(x, dim=1, descending=true)", any},
      {"sorts_of_every_class", "x: f32[R, C]", "p", "p = argsort(x, dim=1)",
       matrices({{2, 700},
                 {300, 2},
                 {130, 3},
                 {70, 8},
                 {33, 9},
                 {17, 32},
                 {9, 33},
                 {5, 128},
                 {3, 129},
                 {2, 512},
                 {2, 1025}})},
      {"column_sorts", "x: i64[C, R]", "p", "p = argsort(x, dim=0)", any},
      {"merged_sorts", "x: f32[R, C], n: i8[R, C]", "p, q",
       "p = argsort(x, dim=1)\n q = argsort(n, dim=1)", merged},
  };
}

std::vector<Case> updates() {
  const auto any = matrices({{24, 64}, {5, 33}, {300, 8}, {1, 1}, {4, 0}});
  const std::string steps =
      "graph more(i: i64[], x: f32[R, C]) -> (go) { go = i < 3 }\n"
      "graph step(i: i64[], x: f32[R, C]) -> (j, y) {\n j = i + 1\n y = x * 2 + sum(x, dim=0)\n}\n"
      "graph twice(x: f32[R, C]) -> (y) { y = x * 2 }\n"
      "graph soft(x: f32[R, C]) -> (y) { y = softmax(x, dim=0) }\n"
      "graph row(x: f32[C]) -> (y, s) {\n y = flip(x, [0])\n s = sum(x)\n}";
  return {
      {"atomics", "x: f32[R, C], v: f32[R, C], at: i64[R, C]", "y, z",
       "y = scatter_add(x, 0, at, v)\n z = scatter_reduce(i32(x * 9), 0, at, i32(v * 9), \"amax\")",
       any},
      {"sorted_sums", "v: bf16[R, C], at: i64[R]", "y",
       "y = index_put(zeros([7, C], dtype=bf16), [at], v, accumulate=true)", any},
      {"in_place", "x: f16[R, C], m: f32[R, C]", "y",
       "n = m * 0.9 + x\n y = x * n\n update m = n\n update x = x + 1", any},
      {"swap", "x: f32[R, C], z: f32[R, C]", "", "update x = z * 2\n update z = flip(x, [0])", any},
      {"row_of_a_cache", "cache: f16[R, C], v: f16[C]", "y",
       "new = select_scatter(cache, v, 0, R - 1)\n y = sum(new, dim=0)\n update cache = new", any},
      {"old_value_read_later", "cache: f32[R, C], v: f32[C]", "y",
       "new = select_scatter(cache, v, 0, 0)\n y = cache * sum(new)\n update cache = new", any},
      {"sizes_from_data", "x: f32[R, C]", "y", "y = nonzero(x > 0) * 2", any},
      {"loops", "x: f32[R, C]", "n, y",
       "n, y = while_loop(more, step, [zeros([], dtype=i64), x], [])", any, steps},
      {"branches", "x: f32[R, C]", "y", "y = cond(R > 20, twice, soft, [x + 1]) + x", any, steps},
      {"maps", "x: f32[R, C]", "y, s", "y, s = map(row, [x], [])", any, steps},
  };
}

/// Drops the first variant of every choice. Returns the sizes that may now take another, or nothing
/// if no choice had a variant to spare.
std::optional<std::vector<SizeValues>> dropFirstVariants(program::Program& program,
                                                         std::vector<SizeValues> sizes) {
  std::vector<program::Variant> dropped;
  for (program::Step& step : program.steps) {
    auto* choice = std::get_if<program::Choose>(&step);
    if (choice == nullptr || choice->variants.size() == 1) continue;
    dropped.push_back(choice->variants.front());
    choice->variants.erase(choice->variants.begin());
  }
  if (dropped.empty()) return std::nullopt;
  std::erase_if(sizes, [&](const SizeValues& some) {
    return std::ranges::none_of(dropped,
                                [&](const auto& variant) { return passes(variant, some); });
  });
  return sizes;
}

class KernelsTest : public testing::TestWithParam<Case> {
 protected:
  tools::Compilation compile(std::size_t rank) const {
    return harness.compile(GetParam(), {.rank = rank});
  }

  const Harness harness{"sm_80"};
};

TEST_P(KernelsTest, EveryVariantIsRightAtEverySize) {
  tools::Compilation compilation = compile(0);
  harness.expectRight(compilation, GetParam().sizes);
  // A branch is a choice too.
  if (!GetParam().helpers.empty()) return;
  while (const auto moved = dropFirstVariants(compilation.scheduled.program, GetParam().sizes))
    harness.expectRight(compilation, *moved);
}

TEST_P(KernelsTest, OtherCandidatesAreRight) {
  const bool isFull = isFullRun();
  for (std::size_t rank = isFull ? 1 : 30; rank < 4000; rank += isFull ? 1 + rank / 3 : 3 * rank) {
    SCOPED_TRACE(testing::Message() << "rank " << rank);
    harness.expectRight(compile(rank), std::span(GetParam().sizes).first(3));
  }
}

TEST_P(KernelsTest, AreRightForAmd) {
  const Case& test = GetParam();
  for (const std::string_view arch : amdArchs()) {
    const Harness amd(arch);
    for (std::size_t rank = 0; rank < (isFullRun() ? 4000 : 1); rank += 1 + 3 * rank) {
      SCOPED_TRACE(testing::Message() << arch << ", rank " << rank);
      amd.expectRight(amd.compile(test, {.rank = rank}),
                      std::span(test.sizes).first(isFullRun() ? 3 : 1));
    }
  }
}

template <typename Kind>
const Kind& firstOf(const std::vector<program::Step>& steps) {
  return std::get<Kind>(*std::ranges::find_if(
      steps, [](const program::Step& step) { return std::holds_alternative<Kind>(step); }));
}

TEST(Sorts, TakeTheSmallestNetworkWhateverTheHint) {
  for (const std::int64_t hint : {3, 100, 2048, 100'000}) {
    const tools::Compilation compilation = Harness("sm_80").compile(
        {"", "x: f32[R, C]", "p", "p = argsort(x, dim=1)", matrices({{64, hint}})});
    const program::Program& program = compilation.program();
    const auto& choice = firstOf<program::Choose>(program.steps);
    for (std::int64_t length = 2; length <= 2048; ++length) {
      const auto taken = std::ranges::find_if(choice.variants, [&](const auto& variant) {
        return passes(variant, {{"R", 64}, {"C", length}});
      });
      const std::string& tile = program.kernels[firstOf<program::Launch>(taken->steps).kernel].tile;
      ASSERT_EQ(std::stoul(tile.substr(tile.find('x') + 1)), std::bit_ceil<std::size_t>(length))
          << tile;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sweeps, KernelsTest, testing::ValuesIn(sweeps()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, KernelsTest, testing::ValuesIn(contractions()),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Orderings, KernelsTest, testing::ValuesIn(orderings()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Updates, KernelsTest, testing::ValuesIn(updates()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpucg
