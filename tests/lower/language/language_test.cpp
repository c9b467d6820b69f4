// Scalars, results, updates, calls, control flow and the host's arithmetic.

#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include <gmock/gmock.h>

#include "backends/sim/simulator.h"
#include "ir/eval/evaluate.h"
#include "ir/loop/printer.h"
#include "ir/ranges.h"
#include "runtime/error.h"
#include "tools/compiler/executable.h"

namespace gpucg::lower {
namespace {

using testing::HasSubstr;
using testing::Not;
using I = std::int64_t;
using Values = std::vector<I>;
/// The results and then the updated inputs, or nothing if the call is bad input.
using Outcome = std::optional<std::vector<Values>>;

constexpr std::string_view kCallees = R"(
graph twice(a: i64[L]) -> (b) { b = a * 2 }
graph same(a: i64[L]) -> (a) {}
graph tail(a: i64[L]) -> (b) { b = a[1:] }
graph third(a: i64[L]) -> (b) { b = a + a[2] }
graph nothing(a: i64[L]) -> () {}
graph short(a: i64[L]) -> () { assert_scalar(L < 3, "too long") }
graph length(a: i64[L]) -> (L) {}
graph total(a: i64[L]) -> (k) { k = item(sum(a)) }
graph counted(a: i64[L]) -> (b) { b = arange(abs(total(a))) }
graph both(a: i64[L]) -> (b, b) { b = a + 1 }
graph pair(a: i64[L]) -> (a, b) { b = -a }
graph even(a: i64[2 * H] strides [P], H: int) -> (b) { b[N < H] = a[2 * N] }
graph below(i: int, a: i64[L], b: i64[L], limit: int) -> (go) { go = i < limit }
graph fibonacci(i: int, a: i64[L], b: i64[L], limit: int) -> (j, b, c) {
  j = i + 1
  c = a + b
}
graph small(a: i64[L]) -> (go) { go = sum(abs(a)) < 20 and any(a != 0) }
graph always(a: i64[L]) -> (go) { go = true }
graph signed(a: i64[], k: int) -> (b, c) {
  b = cond(a > 0, same, twice, [a[none]])[0]
  c = arange(2) * k + a
}
graph square(a: i64[]) -> (b) { b = a * a }
graph squares(a: i64[], v: i64[L]) -> (b) { b = map(square, [v + a]) }
)";

constexpr std::string_view kInputs = "x: i64[N], n: int, s: float, on: bool";

tools::Source lowered(const std::string& results, const std::string& body,
                      std::string_view inputs = kInputs) {
  return tools::readSource(
      fmt::format("{}graph g({}) -> ({}) {{\n{}\n}}", kCallees, inputs, results, body));
}

struct Arguments {
  Values x;
  I n;
  double s;
  bool on;

  I size() const { return std::ssize(x); }
  I sum() const { return std::accumulate(x.begin(), x.end(), I{0}); }
  Values times(I factor, I offset = 0) const {
    return mapped(x, [&](I element) { return element * factor + offset; });
  }
};

std::vector<HostTensor> tensorsOf(const Arguments& in) {
  const auto bytes = std::as_bytes(std::span(in.x));
  return {{.type = Type::I64, .sizes = {in.size()}, .bytes = {bytes.begin(), bytes.end()}}};
}

SizeValues symbolsOf(const Arguments& in) {
  return {{"N", in.size()},
          {"x_size", in.size()},
          {"n", in.n},
          {"s", std::bit_cast<I>(in.s)},
          {"on", in.on ? 1 : 0}};
}

Values valuesOf(const HostTensor& tensor) {
  EXPECT_EQ(tensor.type, Type::I64);
  Values values(tensor.bytes.size() / sizeof(I));
  std::ranges::copy(tensor.bytes, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

Outcome outcomeOf(const std::function<std::vector<HostTensor>()>& call) {
  try {
    return mapped(call(), valuesOf);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::BadInput) << error.what();
  } catch (const runtime::Error& error) {
    EXPECT_EQ(error.kind(), runtime::ErrorKind::BadInput) << error.what();
  }
  return std::nullopt;
}

/// Runs on the simulator, and expects the reference evaluator to agree.
class Program {
 public:
  explicit Program(tools::Source source)
      : compilation_(tools::compile(std::move(source), targetNamed("sm_80"))),
        device_(*compilation_.target),
        executable_(compilation_, device_) {}

  Outcome evaluate(const Arguments& in) const {
    return outcomeOf([&] { return eval::evaluate(module(), symbolsOf(in), tensorsOf(in)); });
  }

  Outcome run(const Arguments& in) {
    Outcome outcome = outcomeOf([&] {
      const eval::Observed observed =
          executable_.call(tensorsOf(in), tools::Keep::Outputs, symbolsOf(in));
      std::vector<BufferId> listed = module().outputs;
      extend(listed, mapped(module().mutations, &loop::Mutation::value));
      return mapped(listed, [&](BufferId id) { return observed.at(id); });
    });
    EXPECT_EQ(outcome, evaluate(in));
    return outcome;
  }

 private:
  const loop::Module& module() const { return compilation_.source.module; }

  tools::Compilation compilation_;
  backends::Simulator device_;
  tools::Executable executable_;
};

void forEachArguments(const std::function<void(const Arguments&)>& visit) {
  for (const Values& x : {Values{}, {2}, {1, -4}, {3, 0, -1}, {1, 2, 3, -5}}) {
    for (const I n : {-3, 0, 1, 4}) {
      for (const double s : {-2.5, 0.75}) {
        SCOPED_TRACE(fmt::format("N = {}, n = {}, s = {}", x.size(), n, s));
        visit({.x = x, .n = n, .s = s, .on = (n > 0) == (s > 0)});
      }
    }
  }
}

using In = const Arguments&;
using Maybe = std::optional<double>;

double real(I value) { return static_cast<double>(value); }

TEST(Language, TheHostComputesAsPythonDoes) {
  const std::vector<std::pair<std::string, std::function<Maybe(In)>>> cases = {
      {"floor(n * s)", [](In a) { return std::floor(real(a.n) * a.s); }},
      {"ceil(N / 3)", [](In a) { return std::ceil(real(a.size()) / 3); }},
      {"trunc(s) + int(-s * 3)", [](In a) { return std::trunc(a.s) + std::trunc(-a.s * 3); }},
      {"round(s * n)", [](In a) { return std::nearbyint(a.s * real(a.n)); }},
      {"int(100 * sqrt(N))", [](In a) { return std::trunc(100 * std::sqrt(a.size())); }},
      {"int(64 * 2.0 ** n)", [](In a) { return 64 * std::exp2(a.n); }},
      {"int(9 * tanh(max(s, n)))",
       [](In a) { return std::trunc(9 * std::tanh(std::max(a.s, real(a.n)))); }},
      {"int(8 * (s % 2))", [](In a) { return a.s < 0 ? 12 : 6; }},
      {"int(4 * 2 ** -1) + floor(2.5) + ceil(log2(5))", [](In) { return 7; }},
      {"abs(n) + min(n, 0)", [](In a) { return real(std::max<I>(a.n, 0)); }},
      {"7 // n", [](In a) { return a.n == 0 ? Maybe() : std::floor(7 / real(a.n)); }},
      {"n // 2", [](In a) { return std::floor(real(a.n) / 2); }},
      {"3 ** n", [](In a) { return a.n < 0 ? Maybe() : std::pow(3, a.n); }},
      {"(n ^ 5) << N", [](In a) { return real(a.n ^ 5) * std::exp2(a.size()); }},
      {"on + on - (n > 0)", [](In a) { return (a.on ? 2 : 0) - (a.n > 0 ? 1 : 0); }},
      {"where(s < n or not on, N, n)",
       [](In a) { return real(a.s < real(a.n) || !a.on ? a.size() : a.n); }},
      {"int(not (0 < n <= N and (on or s > 0)))",
       [](In a) { return 0 < a.n && a.n <= a.size() && (a.on || a.s > 0) ? 0 : 1; }},
      {"int(max(on, n == 0) != (N > 1))",
       [](In a) { return (a.on || a.n == 0) != (a.size() > 1) ? 1 : 0; }},
      {"item(sum(x)) * 2", [](In a) { return real(a.sum() * 2); }},
      {"floor(item(f16(sum(x)) / 4))", [](In a) { return std::floor(real(a.sum()) / 4); }},
  };
  for (const auto& [text, expected] : cases) {
    SCOPED_TRACE(text);
    // As a size, it can only have been computed by the host.
    Program program(lowered("y", "y = zeros([(" + text + ") + 200], dtype=i64)"));
    forEachArguments([&, &meaning = expected](In in) {
      const Outcome outcome = program.run(in);
      EXPECT_EQ(outcome ? Maybe(real(std::ssize(outcome->front())) - 200) : Maybe(), meaning(in));
    });
  }
}

Outcome results(std::vector<Values> values) { return values; }
Outcome provided(bool holds, std::vector<Values> values) {
  return holds ? results(std::move(values)) : std::nullopt;
}

Outcome fibonacci(In in) {
  I a = 1;
  I b = 2;
  for (I i = 0; i < in.n; ++i) a = std::exchange(b, a + b);
  return results({{std::max<I>(in.n, 0)}, in.times(a)});
}

Outcome doubledUntilLarge(In in) {
  I norm = 0;
  for (const I element : in.x) norm += std::abs(element);
  I factor = 1;
  while (norm != 0 && norm * factor < 20) factor *= 2;
  return results({in.times(factor)});
}

Outcome signedRows(In in) {
  std::vector<Values> stacks(2);
  for (const I a : in.x) {
    stacks[0].push_back(a > 0 ? a : 2 * a);
    extend(stacks[1], Values{a, a + in.n});
  }
  return stacks;
}

Outcome squaredSums(In in) {
  Values table;
  for (const I a : in.x) extend(table, mapped(in.x, [&](I b) { return (a + b) * (a + b); }));
  return results({table});
}

Values rest(const Values& x) { return x.empty() ? x : Values(x.begin() + 1, x.end()); }

struct Example {
  std::string results;
  std::string body;
  std::function<Outcome(In)> meaning;
};

void expectMeanings(const std::vector<Example>& examples) {
  for (const Example& each : examples) {
    SCOPED_TRACE(each.body);
    Program program(lowered(each.results, each.body));
    forEachArguments([&](In in) { EXPECT_EQ(program.run(in), each.meaning(in)); });
  }
}

TEST(Language, ScalarsResultsAndUpdatesMeanWhatTheySay) {
  expectMeanings({
      {"x, y, y, n", "y = -x",
       [](In a) { return results({a.x, a.times(-1), a.times(-1), {a.n}}); }},
      {"", "update x = n", [](In a) { return results({a.times(0, a.n)}); }},
      {"y, z", "y = x + 1\nupdate x = y\nz = x * 3",
       [](In a) { return results({a.times(1, 1), a.times(3), a.times(1, 1)}); }},
      {"y", "y = i64(x * s * 4) + on",
       [](In a) { return results({a.times(a.s < 0 ? -10 : 3, a.on ? 1 : 0)}); }},
      {"y", "y[i < N] = where(n != 0, x[i] + 12 // n, i64(s * 4))",
       [](In a) {
         return results({a.n != 0 ? a.times(1, 12 / a.n) : a.times(0, a.s < 0 ? -10 : 3)});
       }},
      // The scalar is beyond the range of `f16`, and the product within it.
      {"y", "y = i64(f16(x / 1024) * (s * 2 ** 17))",
       [](In a) { return results({a.times(a.s < 0 ? -320 : 96)}); }},
      {"y, z, w", "a = sum(x)\ny = cumsum(a, 0)\nz, w = sort(a)",
       [](In a) { return results({{a.sum()}, {a.sum()}, {0}}); }},
      {"y", "y = tensor([[1, n, 1], [N, N, true]])",
       [](In a) { return results({{1, a.n, 1, a.size(), a.size(), 1}}); }},
      {"y", "y = zeros([n], dtype=i64)",
       [](In a) { return provided(a.n >= 0, {Values(std::abs(a.n))}); }},
      {"x", "k = item(sum(x))\nisLow = k <= n\nassume isLow or on",
       [](In a) { return provided(a.sum() <= a.n || a.on, {a.x}); }},
      {"x", "assert_scalar(s > 0 and n)",
       [](In a) { return provided(a.s > 0 && a.n != 0, {a.x}); }},
  });
}

TEST(Language, CallsBranchesAndLoopsMeanWhatTheySay) {
  expectMeanings({
      {"y, z", "y, z = pair(twice(a=x))", [](In a) { return results({a.times(2), a.times(-2)}); }},
      {"y", "y = sum(even(arange(N), n))",
       [](In a) { return provided(a.size() == 2 * a.n, {{a.n * (a.n - 1)}}); }},
      {"y", "y = cond(on, twice, same, [x])",
       [](In a) { return results({a.times(a.on ? 2 : 1)}); }},
      {"y, z", "y, z = cond(sum(x) > n, both, pair, [x])",
       [](In a) {
         return a.sum() > a.n ? results({a.times(1, 1), a.times(1, 1)})
                              : results({a.x, a.times(-1)});
       }},
      {"y", "y = -cond(s > 0 and n > 0, tail, twice, [-x])",
       [](In a) { return results({a.s > 0 && a.n > 0 ? rest(a.x) : a.times(2)}); }},
      {"y", "y = cond(on, total, length, [x]) + 1",
       [](In a) { return results({{(a.on ? a.sum() : a.size()) + 1}}); }},
      // What one side requires is neither checked nor known elsewhere.
      {"y", "y = cond(on, third, same, [x])",
       [](In a) {
         if (!a.on) return results({a.x});
         return a.size() > 2 ? results({a.times(1, a.x[2])}) : std::nullopt;
       }},
      {"y", "cond(on, short, nothing, [x])\ny = int(N < 3)",
       [](In a) { return provided(!a.on || a.size() < 3, {{a.size() < 3 ? 1 : 0}}); }},
      {"i, y", "i, y, z = while_loop(below, fibonacci, [0, x, x * 2], [n])", fibonacci},
      {"y", "y = while_loop(small, twice, [x])", doubledUntilLarge},
      {"y, z", "y, z = map(signed, [x], [n])", signedRows},
      {"y", "y = map(squares, [x], [x])", squaredSums},
      {"y strides [2, 2 * N + 1]", "y = map(squares, [x], [x])", squaredSums},
      {"y strides [abs(k) + 1]", "y = -x\nk = item(sum(x))",
       [](In a) { return results({a.times(-1)}); }},
  });
}

TEST(Language, AnInputsSizeMayBeMadeOfScalars) {
  const std::vector<std::pair<std::string, std::function<double(In)>>> cases = {
      {"n", [](In a) { return real(a.n); }},
      {"n + 3", [](In a) { return real(a.n + 3); }},
      {"ceil(n * s)", [](In a) { return std::ceil(real(a.n) * a.s); }},
  };
  for (const auto& [size, meaning] : cases) {
    SCOPED_TRACE(size);
    Program program(lowered("y", "y = x + n", "x: i64[" + size + "], n: int, s: float"));
    forEachArguments([&, &sizeOf = meaning](In in) {
      if (real(in.size()) == sizeOf(in)) {
        EXPECT_EQ(program.run(in), results({in.times(1, in.n)}));
      } else {
        EXPECT_EQ(program.evaluate(in), std::nullopt);
      }
    });
  }
}

TEST(Language, LowersToNoMoreThanItNeeds) {
  struct Case {
    std::string results;
    std::string body;
    std::string present;
    std::string absent;
  };
  const std::vector<Case> cases = {
      {"y", "y = f32(x) * sqrt(s / N)", " * f32(bitcast_f64(y_sqrt))", "f64["},
      {"y", "a = sqrt(N)\ny = x * (sqrt(N) + a)", "add(a_sqrt, a_sqrt)", "y_sqrt"},
      {"y", "y = x * (sqrt(4) + exp(0))", "* 3.0", "f64"},
      {"y", "y = convert_element_type(x * 0.3, bf16) * 2", "bf16(", "round"},
      {"y strides [1, N]", "y = x[:, none] + x", "y: i64[N, N] strides [1, N]", "y_value"},
      {"", "y = x + 1\nupdate x = y", "update x = y", "copy"},
      {"", "update x = x", "loops g(", "update"},
      {"y", "k = item(sum(x)) * sqrt(s)\ny = x", "x[i0]", "_"},
      {"y", "k = item(sum(x))\nassume k >= 0\ny = arange(k)",
       "fetch(k_sum)\n  require k_value >= 0", "arange:"},
      {"y", "z = cond(sum(x) > 0, twice, tail, [x])\ny = x", "x[i0]", "fetch"},
      {"y", "assume N > 2\ny = cond(N > 1, twice, tail, [x])", "* 2", "if "},
      {"y", "y = cond(N > 2, third, same, [x])", "if N >= 3", "require"},
      {"y", "y = cond(on, length, length, [x])", "y[] = N", "if "},
      {"y", "y, z = map(signed, [x], [n])", "updating a copy", "[N, 2]"},
  };
  for (const auto& [results, body, present, absent] : cases) {
    EXPECT_THAT(toString(lowered(results, body).module),
                AllOf(HasSubstr(present), Not(HasSubstr(absent))));
  }
}

TEST(Language, ErrorsHaveAPlaceAndACause) {
  // Each starts with its column.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"y = twice(f32(x))", "11: twice: 'a' must be i64[L], but is f32[N]"},
      {"y = twice(x, x)", "14: too many arguments for twice(a)"},
      {"y = even(x, s)", "13: even: 'H' must be a Python int, but is a computed f64"},
      {"y = even(arange(3), 1)", "5: even: 'a' must have the shape [2], but has [3]"},
      {"y = twice + 1", "5: add: 'input' must be a tensor or a number, but is the graph twice"},
      {"twice(x)\ny = x", "1: this gives i64[N], which needs a name"},
      {"y = cond(on, x, same, [x])", "14: cond: 'true_fn' must be an earlier graph"},
      {"y = cond(on, same, same, x)", "26: cond: 'operands' must be a list of tensors and numbers"},
      {"y = cond(arange(2), same, same, [x])", "5: cond: the tensor must have one element"},
      {"y = cond(on, same, pair, [x])", "5: cond: the results of the two graphs must be equally"},
      {"y = cond(on, same, length, [x])", "5: cond: the results of the two graphs must agree"},
      {"y = cond(on, same, counted, [x])", "30: cond: a result whose size depends on data"},
      {"y = while_loop(always, same, [x])", "5: while_loop: it never ends"},
      {"y = while_loop(pair, same, [x])", "5: while_loop: 'cond_fn' must have one result"},
      {"y = while_loop(small, tail, [arange(3)])",
       "5: while_loop: a result of 'body_fn' must have"},
      {"y = map(square, [sum(x)])", "5: map: i64[] has no dimension to map over"},
      {"y = map(length, [x[none]])", "5: map: 'f' must give tensors, but gives N"},
      {"y = int(x)", "9: int: 'input' must be a number; item() gives"},
      {"y = floor(inf)", "5: floor: the result does not fit in i64"},
      {"y = 2 ** 64", "7: pow: the result does not fit in i64"},
      {"y = zeros([s])", "12: zeros: expected an integer, but this is a computed f64"},
      {"y = tensor([[1, 2], [3]])", "21: tensor: expected a list of 2, but this is a list of 1"},
      {"y = tensor([1, x])", "16: tensor: expected a number, but this is i64[N]"},
      {"y = tensor([300], u8)", "13: tensor: 300 does not fit in u8"},
      {"y = [split(x, [0, N])]", "6: a list inside a list must be written out"},
      {"y = assert_scalar(N < 0, \"never\")", "5: never"},
      {"assume x[0] > 0\ny = x", "13: an assumption compares sizes"},
      {"update x = x[none]\ny = x", "8: update: cannot broadcast [1, N] to [N]"},
      {"update x = [x]\ny = x", "12: an input takes a tensor or a number"},
  };
  for (const auto& [body, message] : cases) {
    try {
      lowered("y", body);
      ADD_FAILURE() << body;
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), ErrorKind::Internal);
      EXPECT_THAT(fmt::format("{}: {}", error.location().column, error.what()),
                  testing::StartsWith(message));
    }
  }
}

}  // namespace
}  // namespace gpucg::lower
