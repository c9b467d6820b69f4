#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// What random programs are made of. A recipe is some statements about one tensor, its subject. It
/// need not always make sense: lowering rejects what does not.
///
/// | in a recipe | stands for |
/// | --- | --- |
/// | `{a|b}` | either |
/// | `;` | the end of a statement. A lone expression is bound to `$1`. |
/// | `$1`, `$2` | fresh names |
/// | `$x`, `$t` | the subject, and its type |
/// | `$d`, `$e`; `$n`, `$m` | two of its dimensions, and their sizes |
/// | `$r`, `$c`, `$s0` to `$s3` | its last two sizes, and its sizes in order |
/// | `$shape`, `$batch` | all its sizes, and all but the last two, each with a comma after it |
/// | `$part`, `$order`, `$dims` | sizes that broadcast to it; all, or some, of its dimensions |
/// | `$size` | one of the program's sizes |
/// | `$rule` | what `ruleNamed` gives. `$Rule` is drawn once for the recipe, as is `$Size2`. |
/// | `?[2, 3]` | an old or a new tensor of the subject's type |
/// | `?i[2]`, `?b[2]`, `?a[2]` | the same of indices, of `bool`, and of any type |
/// | `$graph`, `$rowgraph` | a new graph from and to tensors like the subject, or like its row |
/// | `$test`, `$body`, `$inputs` | new graphs for a `while_loop`; any graph's further arguments |
namespace gpucg::programs {

enum class Subject : std::uint8_t { Any, Number, Float, Integer, Input };

struct Recipe {
  Subject subject;
  int leastRank;
  int mostRank;
  std::string_view text;
};

struct Family {
  std::string_view name;
  int weight;
  bool readsAsPyTorch;
  std::vector<Recipe> recipes;
};

std::span<const Family> allFamilies();

/// The first is empty, and stands for a mix of all.
std::vector<std::string> familyNames();

std::string_view ruleNamed(std::string_view name);

}  // namespace gpucg::programs
