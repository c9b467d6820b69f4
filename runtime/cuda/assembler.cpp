// The driver's own compiler, through the PTX Compiler API. Its linker gives out cubins too, but
// compiles relocatable code, in which `setmaxnreg` is ignored.

#include "runtime/cuda/assembler.h"

#include <dlfcn.h>

#include "runtime/text.h"

namespace gpucg::runtime::cuda {
namespace {

struct Compiler {
  Function<Handle*, std::size_t, const char*> create = {"nvPTXCompilerCreate"};
  Function<Handle, int, const char* const*> compile = {"nvPTXCompilerCompile"};
  Function<Handle, std::size_t*> size = {"nvPTXCompilerGetCompiledProgramSize"};
  Function<Handle, void*> get = {"nvPTXCompilerGetCompiledProgram"};
  Function<Handle*> destroy = {"nvPTXCompilerDestroy"};
};

template <class Signature>
bool resolve(Export<Signature>& function, const Driver& driver) {
  void* address = driver.find(function.symbol);
  if (address == nullptr) {
    static void* const library = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr) address = dlsym(library, function.symbol);
  }
  function.address = reinterpret_cast<Signature*>(address);
  return address != nullptr;
}

/// Code with instructions that only this capability has must be compiled as such.
std::string archFor(const std::string& ptx, int capability) {
  const std::string plain = concat("sm_", capability);
  return ptx.find(concat(".target ", plain, "a")) == std::string::npos ? plain : plain + "a";
}

}  // namespace

std::string assemble(const Driver& driver, const std::string& ptx, int capability) {
  Compiler api;
  const auto resolveAll = [&](auto&... functions) { return (resolve(functions, driver) && ...); };
  Handle compiler = nullptr;
  if (!resolveAll(api.create, api.compile, api.size, api.get, api.destroy) ||
      api.create.address(&compiler, ptx.size(), ptx.c_str()) != kSuccess) {
    return {};
  }
  const std::string arch = concat("--gpu-name=", archFor(ptx, capability));
  const char* const option = arch.c_str();
  std::string cubin;
  std::size_t bytes = 0;
  if (api.compile.address(compiler, 1, &option) == kSuccess &&
      api.size.address(compiler, &bytes) == kSuccess) {
    cubin.resize(bytes);
    if (api.get.address(compiler, cubin.data()) != kSuccess) cubin.clear();
  }
  api.destroy.address(&compiler);
  return cubin;
}

}  // namespace gpucg::runtime::cuda
