// What random programs have found, after the minifier.

#include <gtest/gtest.h>

#include "ir/graph/parser.h"
#include "tools/debug/symptom.h"

namespace gpucg::tools {
namespace {

struct Found {
  std::string name;
  std::string text;
  SizeValues sizes;
};

void PrintTo(const Found& found, std::ostream* out) { *out << found.name; }

std::vector<Found> allFound() {
  return {
      {"product_that_fits_no_registers",
       R"(graph g(a: i8[M, K], b: i8[K, 2]) -> (y) {
         hint M = 1, K = 1
         y = int_mm(a, b)
       })",
       {{"M", 3}, {"K", 5}}},
      {"transposition_with_a_unit_axis",
       R"(graph g(x: f32[1, 2, 18, 2]) -> (y strides [1, 18, 1]) {
         y = flatten(transpose(scaled_dot_product_attention(x, x, x), 1, 2), 2)
       })"},
      {"attention_with_a_narrower_softmax",
       R"(graph g(q: f64[1, 2], k: f64[2, 2], v: f64[2, 2]) -> (y) {
         y = f64(softmax(f32(q @ k), -1)) @ v
       })"},
      {"attention_with_a_wider_softmax",
       R"(graph g(q: f32[3, 2], k: f32[2, 2], v: f32[2, 2]) -> (y) {
         y = f32(softmax(f64(q @ k), -1)) @ v
       })"},
      {"row_store_beside_products_with_no_softmax",
       R"(graph g(q: f32[1, 2, 2, 2], k: f32[1, 2, N, 2], v: f32[1, 2, N, E], w: f32[1, 2, 2, E]) -> (y) {
         hint N = 128, E = 2048
         a = scaled_dot_product_attention(q, k, v)
         y = scaled_dot_product_attention(a, w, a)
       })",
       {{"N", 5}, {"E", 300}}},
      {"statistic_of_another_row",
       R"(graph g(q: f32[1, 2, 3, 8], k: f32[1, 2, 2, 8]) -> (y, sums, shifted) {
         y, sums = attention(q, k, k)
         shifted = pad(sums, [1, -1])
       })"},
      {"statistic_of_another_row_alone",
       R"(graph g(q: f32[1, 2, 3, 8], k: f32[1, 2, 2, 8]) -> (y, z) {
         y, sums = attention(q, k, k)
         z = pad(sums, [1, -1]) * sums
       })"},
      {"loaded_subscript_with_no_stride",
       R"(graph g(x: f32[N, 1] strides [0, 0], w: f32[1, 1]) -> (w, y) {
         hint N = 1
         sorted, order = sort(x)
         y = amax(sorted)
       })",
       {{"N", 3}}},
      {"axis_too_short_for_a_vector",
       R"(graph g(x: f32[2, N]) -> (y, z) {
         hint N = 4099
         y = unflatten(x[:, :2], 1, [min(N, 2) // 2, 2])
         z = unfold(x, 1, 3, 1)
       })",
       {{"N", 8}}},
      {"roll_by_a_remainder",
       R"(graph g(x: f32[4, N]) -> (y, z) {
         y = roll(x, [N % 7], [1])
         z = pad(x, [N % 7, 0])
       })",
       {{"N", 32}}},
      {"remainder_as_an_extent",
       R"(graph g(x: f32[4, N]) -> (y) {
         y = x[:, :N % 3] * 2
       })",
       {{"N", 8}}},
      {"guard_that_empties_another_axis",
       R"(graph g(x: bf16[M, N, 1]) -> (y) {
         hint M = 1, N = 8
         y = expand(x, [M, N, N % 8])[:N % max(N, 1)]
       })",
       {{"M", 2}, {"N", 3}}},
      {"guard_that_no_size_meets",
       R"(graph g(x: bf16[N, 1 + 1 % max(N, 1)], z: bf16[N, 1]) -> (y) {
         hint N = 1
         y = cat([x, z], -1)
       })",
       {{"N", 4}}},
      {"launch_for_no_columns",
       R"(graph g(x: bf16[R, C]) -> (y) {
         assume C >= 1
         hint R = 2, C = 1024
         y = x[:-1, :1]
       })",
       {{"R", 1}, {"C", 1}}},
      {"parts_of_a_cat_side_by_side",
       R"(graph g(x: f32[1, 2], z: f32[2, 1]) -> (y) {
         s[i < 2, k < 1] = sum[j < 2](i * x[k, j])
         y = cat([s, z])
       })"},
  };
}

class FoundTest : public testing::TestWithParam<Found> {};

TEST_P(FoundTest, IsRightOnEveryArch) {
  const Specimen specimen = {graph::parse(GetParam().text), GetParam().sizes};
  for (const Target& target : allTargets()) {
    const Procedure procedure =
        procedureOf([&] { return Placement{&target}; }, {.checkPasses = true}, 0);
    EXPECT_EQ(toString(Examination(specimen.graph, procedure).of(specimen)), "no failure")
        << target.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Programs, FoundTest, testing::ValuesIn(allFound()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpucg::tools
