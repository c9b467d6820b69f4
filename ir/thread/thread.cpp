#include "ir/thread/thread.h"

#include <algorithm>

namespace gpucg::thread {

int Kernel::sharedBytes() const {
  int bytes = 0;
  for (const Memory& memory : memories) {
    if (memory.space != Space::Shared) continue;
    bytes = std::max(bytes, memory.byteOffset + (memory.elements * byteSize(memory.type)));
  }
  return bytes;
}

}  // namespace gpucg::thread
