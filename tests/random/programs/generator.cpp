#include "programs/generator.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include <fmt/ranges.h>

#include "ir/graph/parser.h"
#include "ir/ranges.h"
#include "lower/lower.h"
#include "programs/expansion.h"
#include "programs/recipes.h"
#include "tools/compiler/sizes.h"

namespace gpucg::programs {
namespace {

constexpr int kAttemptsPerStep = 8;
constexpr int kMostNesting = 2;
constexpr int kTermsPerElement = 32;

// Around the widths of vectors, warps, tiles and blocks.
constexpr auto kAwkwardSizes = std::to_array<std::int64_t>(
    {1,   2,   2,   3,   3,   4,   4,   5,    6,    7,    8,    8,   9,  12,
     15,  16,  17,  24,  31,  32,  33,  40,   48,   63,   64,   65,  96, 127,
     128, 129, 136, 255, 257, 264, 520, 1000, 1031, 2048, 4099, 8200});
constexpr auto kAlignedSizes = std::to_array<std::int64_t>(
    {1, 2, 2, 4, 8, 16, 16, 24, 32, 32, 40, 64, 64, 72, 128, 136, 192, 256, 512, 1024, 4096});

bool suits(const Recipe& recipe, const Tensor& tensor, const Draft& draft) {
  if (tensor.rank() < recipe.leastRank || tensor.rank() > recipe.mostRank) return false;
  switch (recipe.subject) {
    case Subject::Number:
      return tensor.type != Type::Bool;
    case Subject::Float:
      return isFloat(tensor.type);
    case Subject::Integer:
      return isInteger(tensor.type);
    case Subject::Input:
      return draft.isInput(tensor.name) && !draft.updated.contains(tensor.name);
    case Subject::Any:
      break;
  }
  return true;
}

/// A size that depends on data counts as a small one.
std::int64_t valueOf(const Index& size, const SizeValues& sizes) {
  return evaluate(size, [&](const Atom& atom) {
    return sizes.contains(atom.name()) ? sizes.at(atom.name()) : 8;
  });
}

class Writer {
 public:
  Writer(std::uint64_t seed, const Style& style)
      : dice_(seed),
        mostElements_(dice_.oneOf({300, 1200, 1200, 5000, 5000, 20'000})),
        isAligned_(dice_.oneIn(3)),
        isDegenerate_(style.isDegenerate),
        isDynamic_(dice_.oneIn(isDegenerate_ || style.family == "sizes" ? 1 : 3)),
        type_(dice_.oneIn(4) ? dice_.pick(kAllTypes)
                             : dice_.oneOf({Type::F32, Type::F32, Type::F16, Type::BF16})),
        calls_(isDynamic_ ? 4 : 1) {
    // Programs that dwell on a few families find what an even mixture seldom does.
    for (const Family& family : allFamilies()) {
      if (style.readsAsPyTorch && !family.readsAsPyTorch) continue;
      const int weight = family.weight * dice_.oneOf({0, 1, 1, 4});
      families_.insert(families_.end(), family.name == style.family ? 100 : weight, &family);
    }
    families_.push_back(&allFamilies().front());
  }

  Program write() && {
    try {
      for (auto steps = dice_.oneOf({1, 2, 3, 3, 4, 5, 6, 9}); steps > 0; --steps) step();
      while (draft_.statements.empty()) step();
      return finish();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Internal) throw;
      return {lastText_, {bound(calls_.front())}};
    }
  }

 private:
  std::int64_t drawSize(std::int64_t most) {
    const std::span<const std::int64_t> all =
        isAligned_ ? std::span<const std::int64_t>(kAlignedSizes) : kAwkwardSizes;
    const auto count = std::ranges::upper_bound(all, std::max<std::int64_t>(most, 1)) - all.begin();
    return all[std::max(dice_.below(count), dice_.oneIn(2) ? dice_.below(count) : 0)];
  }

  /// A constant or a symbol, and its greatest value.
  std::pair<std::string, std::int64_t> newSize(std::int64_t most) {
    const std::int64_t first = drawSize(most);
    if (!isDynamic_ || first == 1 || dice_.oneIn(isDegenerate_ ? 5 : 2))
      return {std::to_string(first), first};
    const std::string symbol = fmt::format("N{}", calls_.front().size());
    for (SizeValues& call : calls_) {
      const std::int64_t other =
          dice_.oneIn(isDegenerate_ ? 1 : 8) ? dice_.below(2) : drawSize(first);
      call[symbol] = &call == calls_.data() ? first : dice_.oneOf({first - 1, other, other});
    }
    return {symbol, first};
  }

  /// Of these, the symbols that the inputs have.
  SizeValues bound(SizeValues sizes) const {
    std::erase_if(sizes, [&](const auto& entry) {
      return std::ranges::none_of(
          draft_.inputs, [&](const Tensor& input) { return holds(input.sizes, entry.first); });
    });
    return sizes;
  }

  Tensor newInput(const Recipe& recipe) {
    Tensor input = {.name = draft_.freshName("x"), .type = type_};
    const auto rank =
        std::clamp(dice_.oneOf({1, 2, 2, 2, 3, 3, 4}), recipe.leastRank, recipe.mostRank);
    for (std::int64_t room = mostElements_; input.rank() < rank;) {
      const auto [size, value] = newSize(room >> (rank - input.rank() - 1));
      input.sizes.insert(input.sizes.begin(), size);
      room /= value;
    }
    if (rank <= 2 || dice_.oneIn(2)) dice_.shuffle(input.sizes);
    while (!suits(recipe, input, {.inputs = {input}})) input.type = dice_.pick(kAllTypes);
    draft_.inputs.push_back(input);
    draft_.visible.push_back(input);
    return input;
  }

  std::optional<Tensor> subjectFor(const Recipe& recipe) {
    std::vector<Tensor> suited;
    std::ranges::copy_if(draft_.visible, std::back_inserter(suited),
                         [&](const Tensor& tensor) { return suits(recipe, tensor, draft_); });
    if (!suited.empty() && !dice_.oneIn(12))
      return dice_.oneIn(3) ? dice_.pick(suited) : suited.back();
    if (draft_.visible.empty() || (nesting_ == 0 && dice_.oneIn(3))) return newInput(recipe);
    return std::nullopt;
  }

  void step() {
    for (int i = 0; i < kAttemptsPerStep; ++i) {
      const Recipe& recipe = dice_.pick(dice_.pick(families_)->recipes);
      if (recipe.subject == Subject::Input && nesting_ > 0) continue;
      if (attempt([&] { return follow(recipe); })) return;
    }
  }

  /// Undoes a change that gives false or is rejected.
  template <class Change>
  bool attempt(const Change& change) {
    const Draft before = draft_;
    const int nesting = nesting_;
    try {
      if (change()) return true;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
    }
    draft_ = before;
    nesting_ = nesting;
    return false;
  }

  bool follow(const Recipe& recipe) {
    const std::optional<Tensor> subject = subjectFor(recipe);
    if (!subject) return false;
    if (recipe.subject == Subject::Input) draft_.updated.insert(subject->name);
    add(recipe.text, *subject);
    return true;
  }

  /// Gives the last tensor that the recipe binds.
  Tensor add(std::string_view recipe, const Tensor& subject) {
    const std::size_t firstCallee = pending_.size();
    Expansion expansion(draft_, dice_, subject,
                        [&](std::string_view word) { return meaningOf(word, subject); });
    std::vector<std::string> statements = expansion.statementsOf(recipe);
    for (const Callee& callee : std::span(pending_).subspan(firstCallee)) define(callee);
    pending_.resize(firstCallee);
    for (std::string& statement : statements) {
      if (const std::size_t at = statement.find(kInputs); at != std::string::npos) {
        statement.replace(at, kInputs.size(), joined(mapped(draft_.inputs, &Tensor::name), ", "));
      }
    }
    extend(draft_.statements, statements);

    const std::vector<std::string> names = expansion.results();
    const loop::Module module = lowered(names);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Buffer& buffer = module.buffers[module.outputs[i]];
      draft_.visible.push_back({names[i], buffer.type, mapped(buffer.sizes, sizeText)});
    }
    return draft_.visible.back();
  }

  /// It rejects a program that is too large to simulate quickly.
  loop::Module lowered(std::span<const std::string> results) {
    lastText_ = draft_.text(results);
    loop::Module module = lower::lower(graph::parse(lastText_));
    const SizeValues& sizes = calls_.front();
    for (const std::string& symbol : tools::symbolsOf(module)) {
      if (!sizes.contains(symbol)) badInput({}, "an input's size depends on data");
    }
    tools::checkRequirements(module, sizes);
    const auto limit = [&](const Index& count, std::int64_t most) {
      if (valueOf(count, sizes) > most) badInput({}, "too large");
    };
    for (const Buffer& buffer : module.buffers) limit(product(buffer.sizes), 4 * mostElements_);
    for (const loop::Nest& nest : module.nests) {
      limit(volumeOf(nest.axes) * volumeOf(nest.reduced), kTermsPerElement * mostElements_);
    }
    return module;
  }

  /// A graph whose further inputs are the program's, which are not all known yet.
  struct Callee {
    std::string name;
    std::vector<Tensor> inputs;
    std::vector<std::string> results;
    std::vector<std::string> statements;
  };
  static constexpr std::string_view kInputs = "<inputs>";

  void define(Callee callee) {
    extend(callee.inputs, draft_.inputs);
    draft_.callees.push_back(graphText(callee.name, mapped(callee.inputs, &Tensor::declaration),
                                       callee.results, callee.statements));
  }

  /// Writes some steps in the program, and then moves them to a graph.
  Callee outline(std::string_view parameter, const Tensor& subject) {
    if (++nesting_ > kMostNesting) badInput({}, "too deep");
    const std::vector<Tensor> outer = draft_.visible;
    const Tensor first = add(parameter, subject);
    const auto start = std::ssize(draft_.statements);
    draft_.visible = draft_.inputs;
    draft_.visible.push_back(first);
    for (auto steps = dice_.between(1, 3); steps > 0; --steps) step();

    Tensor last = draft_.visible.back();
    const std::string value =
        last.sizes == first.sizes ? last.name : fmt::format("{} + sum({})", first.name, last.name);
    last = add(fmt::format("clone({}({}))", nameOf(first.type), value), last);
    Callee callee = {.name = draft_.freshName("g"),
                     .inputs = {first},
                     .results = {last.name},
                     .statements = {draft_.statements.begin() + start, draft_.statements.end()}};
    draft_.statements.resize(start - 1);
    draft_.visible = outer;
    --nesting_;
    return callee;
  }

  std::optional<std::string> meaningOf(std::string_view word, const Tensor& subject) {
    if (word == "inputs") return std::string(kInputs);
    if (word == "size") {
      const std::vector<std::string>& old = dice_.pick(draft_.inputs).sizes;
      if (!old.empty() && dice_.oneIn(3)) return dice_.pick(old);
      return newSize(dice_.oneOf({8, 64, 136, 300})).first;
    }
    const Tensor counter = {.name = "round", .type = Type::I64};
    Callee callee;
    if (word == "test") {
      callee = {.name = draft_.freshName("g"),
                .inputs = {counter, {"carried", subject.type, subject.sizes}},
                .results = {"more"},
                .statements = {fmt::format("more = round < {}", dice_.below(4))}};
    } else if (word == "graph" || word == "rowgraph" || word == "body") {
      callee = outline(word == "rowgraph" ? "$x[0]" : "clone($x)", subject);
    } else {
      return std::nullopt;
    }
    if (word == "body") {
      callee.inputs.insert(callee.inputs.begin(), counter);
      callee.results.insert(callee.results.begin(), "next");
      callee.statements.emplace_back("next = round + 1");
    }
    pending_.push_back(callee);
    return callee.name;
  }

  /// Dimensions in any order, perhaps with gaps between them or broadcast.
  std::string stridesFor(const Tensor& tensor, bool mayHaveGaps, bool mayOverlap) {
    std::vector<int> order(tensor.sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (dice_.oneIn(2) || !mayHaveGaps) dice_.shuffle(order);
    std::vector<std::string> strides(order.size(), "0");
    std::string step = mayHaveGaps && dice_.oneIn(6) ? "2" : "1";
    for (const int d : order) {
      if (mayOverlap && dice_.oneIn(isDegenerate_ ? 2 : 6)) continue;
      strides[d] = step;
      const int gap = mayHaveGaps ? dice_.oneOf({0, 0, 1, 8}) : 0;
      step = fmt::format("{} * ({} + {})", step, tensor.sizes[d], gap);
    }
    return fmt::format(" strides [{}]", fmt::join(strides, ", "));
  }

  Program finish() {
    std::vector<std::string> results;
    for (const Tensor& tensor : draft_.visible) {
      const bool isSpare = draft_.isInput(tensor.name) || draft_.used.contains(tensor.name);
      if (isSpare && !dice_.oneIn(draft_.isInput(tensor.name) ? 50 : 5)) continue;
      results.push_back(tensor.name);
      if (!dice_.oneIn(4)) continue;
      const std::vector<std::string> strided = {tensor.name + stridesFor(tensor, false, false)};
      if (attempt([&] { return !lowered(strided).outputs.empty(); })) results.back() = strided[0];
    }
    for (Tensor& input : draft_.inputs) {
      if (!dice_.oneIn(isDegenerate_ ? 1 : 4)) continue;
      input.strides = stridesFor(input, true, !draft_.updated.contains(input.name));
    }
    // Hints steer the schedule, so they are sometimes far off, or missing.
    SizeValues hints = bound(calls_.front());
    for (auto& [symbol, hint] : hints) hint *= dice_.oneOf({1, 1, 1, 1, 8, 64});
    if (dice_.oneIn(8)) hints.clear();
    std::vector<SizeValues> calls;
    for (const SizeValues& call : calls_) addOnce(calls, bound(call));
    return {draft_.text(results, hints), calls};
  }

  Dice dice_;
  std::int64_t mostElements_;
  bool isAligned_;
  bool isDegenerate_;
  bool isDynamic_;
  Type type_;
  std::vector<SizeValues> calls_;        ///< No symbol is greater than in the first.
  std::vector<const Family*> families_;  ///< Each as often as its weight says.
  Draft draft_;
  std::vector<Callee> pending_;
  int nesting_ = 0;
  std::string lastText_;
};

}  // namespace

Program generate(std::uint64_t seed, const Style& style) { return Writer(seed, style).write(); }

}  // namespace gpucg::programs
