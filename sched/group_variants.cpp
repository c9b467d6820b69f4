#include "sched/group_variants.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include "ir/ranges.h"
#include "sched/names.h"

namespace gpucg::sched {
namespace {

/// Its place in the program, the last tensor that it stores, and what it computes.
std::string kernelName(const loop::Nest& nest, std::size_t place, const Context& context) {
  constexpr std::size_t kLongestName = 48;
  std::string name = fmt::format("k{} {}", place, context.buffers[nest.stores.back().buffer].name);
  for (const std::string& computed : nest.operators) {
    const bool fits = name.size() + computed.size() < kLongestName;
    if (fits && name.find(computed) == std::string::npos) name += " " + computed;
  }
  return identifierFrom(name.substr(0, kLongestName));
}

/// The variants of a family's pattern, whose names start with `name`.
struct Original {
  const Family* family = nullptr;
  std::string name;
  Variants variants;

  /// Those that some call of the members can take, with the place of the first.
  std::pair<Variants, std::size_t> boundTo(std::span<const Binding> members,
                                           const std::string& newName,
                                           const Context& context) const {
    Variants bound;
    std::size_t first = 0;
    for (const GeneratedVariant& variant : variants) {
      auto combined =
          bindTogether({{{family, members, &variant}}}, newName + variant.suffix, context);
      if (!combined && bound.empty()) ++first;
      if (!combined) continue;
      if (newName == name) combined->explanation = variant.explanation;
      if (members.size() > 1)
        combined->explanation += fmt::format("  for each of {}, side by side\n", members.size());
      bound.push_back(std::move(*combined));
      if (bound.back().guards.empty()) break;
    }
    if (newName != name && !bound.empty())
      bound.front().explanation = fmt::format("{} has the variants of {}\n", newName, name);
    return {std::move(bound), first};
  }
};

/// Families share launches in their first variants only, so that none is slowed for another's sake.
void generateSideBySide(const Group& group, std::size_t number, const Context& context,
                        const Chooser& choose, GeneratedGroup& generated) {
  const std::string name = fmt::format("k{}_side_by_side", number);
  // A cluster needs a launch of its own, and so do the tensor maps that feed `wgmma`.
  Target target = *context.target;
  target.maxClusterBlocks = 1;
  std::vector<MatrixOp> matrixOps(target.matrixOps.begin(), target.matrixOps.end());
  std::erase_if(matrixOps, [](MatrixOp op) { return op >= MatrixOp::WgmmaF16; });
  target.matrixOps = matrixOps;

  std::vector<Original> originals;
  originals.reserve(group.families.size());
  std::vector<Binds> firsts;
  for (const Family& family : group.families) {
    Context own = contextOf(family, context);
    own.target = &target;
    const loop::Nest& nest = family.pattern.nest;
    Original& original = originals.emplace_back(&family, kernelName(nest, number++, own));
    original.variants = family.members.front().symbols.empty()
                            ? generateVariants(nest, original.name, own, {choose, choose})
                            : generateVariantsForAnySize(nest, original.name, own, choose);
    auto [variants, first] = original.boundTo(family.members, original.name, context);
    generated.apart.push_back(std::move(variants));
    firsts.push_back({&family, family.members, &original.variants[first]});
  }

  auto combined = firsts.size() > 1 ? bindTogether(firsts, name, context) : std::nullopt;
  if (!combined) return;
  combined->explanation =
      fmt::format("variant {}: the first variants of the next {} patterns, side by side\n", name,
                  firsts.size());
  if (combined->guards.empty()) {
    for (const Variants& variants : std::exchange(generated.apart, {}))
      combined->explanation += variants.front().explanation;
  }
  generated.together.push_back(std::move(*combined));
}

/// Makes the nests use buffers of their own, and binds what `generate` makes of them.
Variants generateTogether(
    std::vector<loop::Nest> nests, const std::string& name, const Context& context,
    const std::function<Variants(std::span<loop::Nest>, const Context&)>& generate) {
  Family family = exactFamilyOf(nests.front(), context);
  nests.front() = family.pattern.nest;
  for (loop::Nest& nest : std::span(nests).subspan(1)) adopt(nest, family, context);
  const Original original{&family, name, generate(nests, contextOf(family, context))};
  return original.boundTo(family.members, name, context).first;
}

Variants generateCrossing(const Group& group, std::size_t number, const Context& context,
                          const Advice& advice) {
  Crossing crossing = *group.crossing;
  const std::string name = kernelName(crossing.rows, number, context) + "_crossing";
  return generateTogether({crossing.rows, crossing.columns}, name, context,
                          [&](std::span<loop::Nest> nests, const Context& own) {
                            crossing.rows = nests.front();
                            crossing.columns = nests.back();
                            return generateVariants(crossing, name, own,
                                                    advice.on(name, group.nests));
                          });
}

/// For a chain or a series.
Variants generateProducts(const Group& group, std::size_t number, const Context& context,
                          const Advice& advice) {
  const std::string name = group.isChain
                               ? kernelName(*group.nests.back(), number, context) + "_chain"
                               : kernelName(*group.nests.front(), number, context) + "_series";
  const Choosers choosers = advice.on(name, group.nests);
  return generateTogether(mapped(group.nests, [](const loop::Nest* nest) { return *nest; }), name,
                          context, [&](std::span<loop::Nest> nests, const Context& own) {
                            return group.isChain ? generateVariants(nests.front(), nests.back(),
                                                                    name, own, choosers)
                                                 : generateVariants(nests, name, own, choosers);
                          });
}

Variants generateThin(const Group& group, std::size_t number, const Context& context,
                      const Advice& advice) {
  const auto& [source, products, spared] = *group.thin;
  const std::string name = kernelName(products.front(), number, context) + "_thin";
  std::vector<loop::Nest> all = products;
  if (source) all.push_back(*source);
  return generateTogether(
      std::move(all), name, context, [&](std::span<loop::Nest> nests, const Context& own) {
        ThinWork work{.products = {nests.begin(), nests.begin() + std::ssize(products)}};
        if (source) work.source = nests.back();
        return generateVariants(work, name, own, advice.on(name, group.nests, spared));
      });
}

/// A nest with launches of its own. Of those that differ only in their buffers, as in the layers of
/// a model, the first is planned and the others take its kernels.
class Solo {
 public:
  Solo(const loop::Nest& nest, std::string name, Choosers choosers, const Context& context)
      : family_(exactFamilyOf(nest, context)),
        own_{.name = std::move(name)},
        choosers_(std::move(choosers)) {}

  const Pattern& pattern() const { return family_.pattern; }

  void plan(const Context& context) {
    Choosers recording = choosers_;
    if (choosers_.hinted) {
      recording.hinted = [&](std::span<const Offer> offers) {
        offers_.assign(offers.begin(), offers.end());
        if (!chosen_) chosen_ = choosers_.hinted(offers);
        return *chosen_;
      };
    }
    own_.family = &family_;
    own_.variants =
        generateVariants(family_.pattern.nest, own_.name, contextOf(family_, context), recording);
  }

  /// `first` has been planned. Only other advice gives this one other kernels.
  Variants generate(const Solo& first, const Context& context) {
    if (this != &first && choosers_.hinted && first.chosen_)
      chosen_ = choosers_.hinted(first.offers_);
    const bool agrees = chosen_.value_or(0) == first.chosen_.value_or(0);
    if (!agrees) plan(context);
    return (agrees ? first.own_ : own_).boundTo(family_.members, own_.name, context).first;
  }

 private:
  Family family_;
  Original own_;
  Choosers choosers_;
  std::vector<Offer> offers_;
  std::optional<std::size_t> chosen_;
};

/// For each, in order.
std::vector<Variants> generateSolos(std::vector<Solo> solos, const Context& context) {
  std::unordered_map<std::size_t, std::vector<Solo*>> byHash;
  std::vector<Solo*> distinct;
  std::vector<const Solo*> firsts;
  for (Solo& solo : solos) {
    std::vector<Solo*>& alike = byHash[solo.pattern().hash()];
    auto first = std::ranges::find_if(alike, [&](const Solo* other) {
      return other->pattern() == solo.pattern() &&
             other->pattern().nest.operators == solo.pattern().nest.operators;
    });
    if (first == alike.end()) {
      first = alike.insert(first, &solo);
      distinct.push_back(&solo);
    }
    firsts.push_back(*first);
  }
  tbb::parallel_for_each(distinct, [&](Solo* solo) { solo->plan(context); });
  std::vector<Variants> variants(solos.size());
  tbb::parallel_for(std::size_t{0}, solos.size(),
                    [&](std::size_t i) { variants[i] = solos[i].generate(*firsts[i], context); });
  return variants;
}

/// The nests of a chain that has no kernel of its own need not hold their memory together.
std::vector<GeneratedGroup> withoutIdleChains(std::span<const Group> groups,
                                              std::vector<GeneratedGroup> generated) {
  std::vector<GeneratedGroup> kept;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (!groups[i].isChain || !generated[i].together.empty()) {
      kept.push_back(std::move(generated[i]));
      continue;
    }
    for (std::size_t link = 0; link < groups[i].nests.size(); ++link)
      kept.push_back(
          {.nests = {groups[i].nests[link]}, .apart = {std::move(generated[i].apart[link])}});
  }
  return kept;
}

}  // namespace

std::vector<GeneratedGroup> generateVariants(std::span<const Group> groups, const Context& context,
                                             const Advice& advice) {
  std::vector<std::size_t> numbers = {0};
  for (const Group& group : groups)
    numbers.push_back(numbers.back() +
                      (group.families.empty() ? group.nests.size() : group.families.size()));

  std::vector<GeneratedGroup> generated(groups.size());
  tbb::parallel_for(std::size_t{0}, groups.size(), [&](std::size_t i) {
    const Group& group = groups[i];
    generated[i].nests = group.nests;
    generated[i].anchor = group.anchor;
    if (group.crossing)
      generated[i].together = generateCrossing(group, numbers[i], context, advice);
    if (group.isChain || group.isSeries)
      generated[i].together = generateProducts(group, numbers[i], context, advice);
    if (group.thin) {
      generated[i].together = generateThin(group, numbers[i], context, advice);
      generated[i].spared = group.thin->spared;
    }
    // A pattern's offers are not those of its members, so no advice about them applies.
    if (!group.families.empty())
      generateSideBySide(group, numbers[i], context, advice.on({}, group.nests).others,
                         generated[i]);
  });

  std::vector<Solo> solos;
  std::vector<GeneratedGroup*> owners;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const Variants& together = generated[i].together;
    if (!groups[i].families.empty() || (!together.empty() && together.back().guards.empty()))
      continue;
    for (std::size_t number = numbers[i]; const loop::Nest* nest : groups[i].nests) {
      std::string name = kernelName(*nest, number++, context);
      Choosers choosers = advice.on(name, {{nest}});
      // The hinted sizes take the crossing.
      if (!together.empty()) choosers.hinted = choosers.others;
      solos.emplace_back(*nest, std::move(name), std::move(choosers), context);
      owners.push_back(&generated[i]);
    }
  }
  for (std::size_t i = 0; Variants& variants : generateSolos(std::move(solos), context))
    owners[i++]->apart.push_back(std::move(variants));
  return withoutIdleChains(groups, std::move(generated));
}

}  // namespace gpucg::sched
