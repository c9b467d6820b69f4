#include <array>
#include <string>

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/NVPTXAddrSpace.h>

#include "backends/llvm/dialect.h"
#include "ir/error.h"

namespace gpucg::backends {
namespace {

namespace intrinsic = llvm::Intrinsic;
using thread::Space;

/// The members of a struct, or the value itself.
LlvmValues membersOf(Dialect::Ir& ir, llvm::Value* value) {
  if (!value->getType()->isStructTy()) return {value};
  LlvmValues members;
  for (unsigned i = 0; i < value->getType()->getStructNumElements(); ++i) {
    members.push_back(ir.CreateExtractValue(value, i));
  }
  return members;
}

/// The parts of a predicated `ld` or `st` in inline assembly, whose first operands are its words.
/// LLVM would branch around each access, and ptxas does not overlap loads across branches.
class PredicatedAccess {
 public:
  PredicatedAccess(const Place& place, llvm::Type* word, unsigned count)
      : place_(place), bits_(word->getIntegerBitWidth()), count_(count) {}

  /// PTX has no registers of one byte.
  unsigned registerBits() const { return std::max(bits_, 16U); }

  std::string opcode(std::string_view verb) const {
    return fmt::format(
        "@${} {}.{}{}{}.b{}", count_ + 1, verb, place_.space == Space::Global ? "global" : "shared",
        place_.readOnly ? ".nc" : "", count_ > 1 ? fmt::format(".v{}", count_) : "", bits_);
  }

  std::string address() const {
    return place_.bytes == 0 ? fmt::format("[${}]", count_)
                             : fmt::format("[${}+{}]", count_, place_.bytes);
  }

  std::string words() const {
    std::string list = "$0";
    for (unsigned i = 1; i < count_; ++i) list += fmt::format(", ${}", i);
    return count_ > 1 ? "{" + list + "}" : list;
  }

  std::string constraints(std::string_view modifier) const {
    const char kind = std::array{'h', 'r', 'l'}[registerBits() / 32];
    std::string list;
    for (unsigned i = 0; i < count_; ++i) list += fmt::format("{}{},", modifier, kind);
    return list + "l,b,~{memory}";
  }

 private:
  Place place_;
  unsigned bits_;
  unsigned count_;
};

llvm::Value* callAssembly(Dialect::Ir& ir, llvm::Type* result, const std::string& text,
                          const std::string& constraints, llvm::ArrayRef<llvm::Value*> arguments) {
  llvm::SmallVector<llvm::Type*, 6> types;
  for (const llvm::Value* argument : arguments) types.push_back(argument->getType());
  auto* signature = llvm::FunctionType::get(result, types, /*isVarArg=*/false);
  return ir.CreateCall(llvm::InlineAsm::get(signature, text, constraints, /*hasSideEffects=*/true),
                       arguments);
}

class NvptxDialect final : public Dialect {
 public:
  unsigned addressSpace(Space space) const override {
    return space == Space::Global ? llvm::NVPTXAS::ADDRESS_SPACE_GLOBAL
                                  : llvm::NVPTXAS::ADDRESS_SPACE_SHARED;
  }

  void markEntry(llvm::Function& function, const thread::Kernel& kernel) const override {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.maxntid", std::to_string(kernel.threads));
    function.addFnAttr("nvvm.minctasm", std::to_string(kernel.residentBlocks));
  }

  llvm::CallInst* threadId(Ir& ir) const override {
    return ir.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  }

  llvm::Value* blockId(Ir& ir, int dimension) const override {
    constexpr std::array kRegisters = {intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                       intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                       intrinsic::nvvm_read_ptx_sreg_ctaid_z};
    return ir.CreateIntrinsic(kRegisters.at(dimension), {});
  }

  void barrier(Ir& ir) const override {
    ir.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir.getInt32(0)});
  }

  llvm::Value* shuffleXor(Ir& ir, llvm::Value* word, int lanes) const override {
    llvm::Value* allLanes = ir.getInt32(~0U);
    llvm::Value* lastLane = ir.getInt32(31);
    return ir.CreateIntrinsic(intrinsic::nvvm_shfl_sync_bfly_i32,
                              {allLanes, word, ir.getInt32(lanes), lastLane});
  }

  llvm::Value* shuffle(Ir& ir, llvm::Value* word, llvm::Value* lane) const override {
    llvm::Value* allLanes = ir.getInt32(~0U);
    llvm::Value* lastLane = ir.getInt32(31);
    return ir.CreateIntrinsic(intrinsic::nvvm_shfl_sync_idx_i32, {allLanes, word, lane, lastLane});
  }

  llvm::SyncScope::ID deviceScope(llvm::LLVMContext& context) const override {
    return context.getOrInsertSyncScopeID("device");
  }

  llvm::Value* approximate(Ir& ir, Scalar op, llvm::Value* x) const override {
    const auto call = [&](intrinsic::ID id) { return ir.CreateIntrinsic(x->getType(), id, {x}); };
    switch (op) {
      case Scalar::ApproxExp2:
        return call(intrinsic::nvvm_ex2_approx_ftz);
      case Scalar::ApproxLog2:
        return call(intrinsic::nvvm_lg2_approx_ftz_f);
      case Scalar::ApproxRcp:
        return call(intrinsic::nvvm_rcp_approx_ftz_f);
      case Scalar::ApproxRsqrt:
        return call(intrinsic::nvvm_rsqrt_approx_ftz_f);
      default:
        internalError("{} is not an approximation", infoOf(op).name);
    }
  }

  llvm::Value* truncateToInteger(Ir& ir, llvm::Value* x) const override {
    // `cvt` saturates, but turns NaN into the lowest integer when the result has 64 bits.
    llvm::Value* integer = ir.CreateIntrinsic(
        x->getType()->isFloatTy() ? intrinsic::nvvm_f2ll_rz : intrinsic::nvvm_d2ll_rz, {x});
    return ir.CreateSelect(ir.CreateFCmpUNO(x, x), ir.getInt64(0), integer);
  }

  LlvmValues maskedLoad(Ir& ir, const Place& from, llvm::Type* word, unsigned count,
                        llvm::Value* mask) const override {
    const PredicatedAccess access(from, word, count);
    std::string text;
    for (unsigned i = 0; i < count; ++i) {
      text += fmt::format("mov.b{} \t${}, 0;\n\t", access.registerBits(), i);
    }
    text += fmt::format("{} \t{}, {};", access.opcode("ld"), access.words(), access.address());

    const llvm::SmallVector<llvm::Type*, 4> members(count, ir.getIntNTy(access.registerBits()));
    llvm::Type* result = count == 1 ? members[0] : llvm::StructType::get(ir.getContext(), members);
    LlvmValues words = membersOf(
        ir, callAssembly(ir, result, text, access.constraints("=&"), {from.pointer, mask}));
    for (llvm::Value*& loaded : words) loaded = ir.CreateTrunc(loaded, word);
    return words;
  }

  void maskedStore(Ir& ir, const Place& to, llvm::ArrayRef<llvm::Value*> words,
                   llvm::Value* mask) const override {
    const PredicatedAccess access(to, words[0]->getType(), words.size());
    LlvmValues arguments;
    for (llvm::Value* word : words) {
      arguments.push_back(ir.CreateZExt(word, ir.getIntNTy(access.registerBits())));
    }
    arguments.append({to.pointer, mask});
    callAssembly(ir, ir.getVoidTy(),
                 fmt::format("{} \t{}, {};", access.opcode("st"), access.address(), access.words()),
                 access.constraints(""), arguments);
  }

  void copyAsync(Ir& ir, const Place& to, const Place& from, int bytes,
                 llvm::Value* mask) const override {
    // By size, without and with a count of source bytes. Only 16 bytes can bypass L1.
    constexpr std::array kCopies = {std::array{intrinsic::nvvm_cp_async_ca_shared_global_4,
                                               intrinsic::nvvm_cp_async_ca_shared_global_4_s},
                                    std::array{intrinsic::nvvm_cp_async_ca_shared_global_8,
                                               intrinsic::nvvm_cp_async_ca_shared_global_8_s},
                                    std::array{intrinsic::nvvm_cp_async_cg_shared_global_16,
                                               intrinsic::nvvm_cp_async_cg_shared_global_16_s}};
    LlvmValues arguments = {to.address(ir), from.address(ir)};
    if (mask != nullptr) {
      arguments.push_back(ir.CreateSelect(mask, ir.getInt32(bytes), ir.getInt32(0)));
    }
    ir.CreateIntrinsic(kCopies.at(bytes / 8)[mask != nullptr ? 1 : 0], arguments);
  }

  void commitCopies(Ir& ir) const override {
    ir.CreateIntrinsic(intrinsic::nvvm_cp_async_commit_group, {});
  }

  void waitCopies(Ir& ir, int pendingGroups) const override {
    ir.CreateIntrinsic(intrinsic::nvvm_cp_async_wait_group, {ir.getInt32(pendingGroups)});
  }

  LlvmValues loadMatrix(Ir& ir, const Place& row, unsigned count, bool transposed) const override {
    constexpr std::array kLoads = {
        std::array{intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x1_b16,
                   intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x1_trans_b16},
        std::array{intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x2_b16,
                   intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x2_trans_b16},
        std::array{intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16,
                   intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16}};
    return membersOf(ir, ir.CreateIntrinsic(kLoads.at(count / 2)[transposed ? 1 : 0],
                                            {row.pointer->getType()}, {row.address(ir)}));
  }

  LlvmValues matrixMultiply(Ir& ir, MatrixOp op,
                            llvm::ArrayRef<llvm::Value*> operands) const override {
    llvm::Function* mma = intrinsic::getOrInsertDeclaration(
        ir.GetInsertBlock()->getModule(), op == MatrixOp::MmaF16
                                              ? intrinsic::nvvm_mma_m16n8k16_row_col_f32_f32
                                              : intrinsic::nvvm_mma_m16n8k16_row_col_bf16);
    llvm::SmallVector<llvm::Value*, 10> arguments;
    for (const auto [operand, parameter] : llvm::zip_equal(operands, mma->args())) {
      arguments.push_back(ir.CreateBitCast(operand, parameter.getType()));
    }
    return membersOf(ir, ir.CreateCall(mma, arguments));
  }
};

}  // namespace

const Dialect& nvptxDialect() {
  static const NvptxDialect kDialect;
  return kDialect;
}

}  // namespace gpucg::backends
