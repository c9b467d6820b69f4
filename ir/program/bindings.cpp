#include "ir/program/bindings.h"

#include <set>

namespace gpucg::program {

std::vector<Binding> bindingsOf(const Program& program) {
  std::vector<Binding> bindings;
  std::set<std::string> bound;
  for (const ScalarInput& scalar : program.scalars) bound.insert(scalar.symbol);
  const auto bindFrom = [&](Source source, const auto& valuesOf) {
    for (BufferId id = 0; const Buffer& buffer : program.buffers) {
      if (buffer.role != BufferRole::Input) break;
      for (int dimension = 0; const Index& value : valuesOf(buffer)) {
        const std::optional<Atom> atom = value.asAtom();
        if (atom && atom->kind() == AtomKind::Size && bound.insert(atom->name()).second) {
          bindings.push_back({atom->name(), source, id, dimension});
        }
        ++dimension;
      }
      ++id;
    }
  };
  bindFrom(Source::Size, [](const Buffer& buffer) { return buffer.sizes; });
  bindFrom(Source::Stride, [](const Buffer& buffer) { return buffer.strides; });
  bindFrom(Source::Address, [](const Buffer& buffer) { return std::vector{buffer.address()}; });
  return bindings;
}

}  // namespace gpucg::program
