#include "core/emit/module.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/emit/describe.h"
#include "core/ir/canonical.h"
#include "core/ir/printer.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Support/raw_ostream.h"

namespace hone::emit {
namespace {

using llvm::Constant;

// Between the module and what it is linked with.
llvm::GlobalVariable* Expose(const char* name, llvm::GlobalVariable* global) {
  global->setName(name);
  global->setLinkage(llvm::GlobalValue::ExternalLinkage);
  global->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return global;
}

}  // namespace

PlacedLaunch Place(const lower::LoopProgram& program, const Launch& launch) {
  PlacedLaunch placed{&launch};
  for (const int id : launch.buffers) {
    const lower::Buffer& buffer = program.buffers[id];
    if (buffer.scope == lower::Scope::kArgument) {
      placed.addresses.push_back({static_cast<int32_t>(buffer.offset), 0});
    } else {
      const bool constant = buffer.scope == lower::Scope::kConstant;
      placed.addresses.push_back(
          {constant ? HoneAddress::kConstants : HoneAddress::kScratch, buffer.offset});
    }
  }
  if (!program.checks.empty()) placed.addresses.push_back({HoneAddress::kFailedCheck, 0});
  return placed;
}

ModuleBuilder::ModuleBuilder(const lower::LoopProgram& program, const target::Target& target)
    : program_(program), target_(target), sizes_(program), module_("hone", context_), b_(context_) {
  module_.setTargetTriple(llvm::Triple(target.triple));
  module_.setPICLevel(llvm::PICLevel::BigPIC);
}

void ModuleBuilder::SetFunctions(llvm::Function* prepare, llvm::Function* run) {
  prepare_ = prepare;
  run_ = run;
}

void ModuleBuilder::SetDeviceCode(const std::string& source,
                                  const std::vector<PlacedLaunch>& prepare,
                                  const std::vector<PlacedLaunch>& run) {
  std::vector<Constant*> launches;
  for (const std::vector<PlacedLaunch>* phase : {&prepare, &run}) {
    for (const auto& [launch, addresses, version, needed_blocks] : *phase) {
      launches.push_back(llvm::ConstantStruct::getAnon(
          {Text(launch->name), Addresses(addresses), b_.getInt64(launch->blocks),
           b_.getInt32(addresses.size()), b_.getInt32(launch->threads),
           b_.getInt32(launch->shared_bytes), Fields(version), b_.getInt32(launch->size_count),
           llvm::ConstantInt::getSigned(
               b_.getInt32Ty(), needed_blocks.defined() ? sizes_.Entry(needed_blocks) : -1)}));
    }
  }
  Expose("hone_gpu_program",
         Record({Record(launches), b_.getInt32(prepare.size()), b_.getInt32(run.size()),
                 b_.getInt32(program_.checks.size()), b_.getInt32(target_.gpu.capability)}));
  Expose("hone_gpu_text", Text(source));
  Expose("hone_gpu_cubin", Text(""));
}

Constant* ModuleBuilder::TensorInfo(const lower::Parameter& parameter) {
  const auto& [name, role, type, shape] = parameter;
  std::vector<int64_t> largest;
  std::vector<int32_t> entries;
  for (const ir::Expr& extent : shape) {
    largest.push_back(ir::Facts().Bounds(extent).max);
    entries.push_back(ir::HasDimension(extent) ? sizes_.Entry(extent) : -1);
  }
  const bool is_open = std::ranges::any_of(shape, ir::HasDimension);
  Constant* none = Constant::getNullValue(b_.getPtrTy());
  return llvm::ConstantStruct::getAnon(
      {Text(name), Data(llvm::ConstantDataArray::get(context_, largest)), b_.getInt32(shape.size()),
       b_.getInt8(ir::Info(type).dlpack_code), b_.getInt8(ir::Bits(type)),
       is_open ? Data(llvm::ConstantDataArray::get(context_, entries)) : none,
       is_open ? Text("[" + ir::PrintShape(shape, program_.dimensions) + "]") : none});
}

// Nothing may ask for another entry after this.
Constant* ModuleBuilder::Sizes() {
  std::vector<Constant*> dimensions;
  for (const auto& [dimension, tensor] : std::views::zip(program_.dimensions, sizes_.tensors())) {
    dimensions.push_back(
        llvm::ConstantStruct::getAnon({Text(dimension.name), b_.getInt64(dimension.range.min),
                                       b_.getInt64(dimension.range.max), b_.getInt32(tensor)}));
  }
  std::vector<Constant*> steps;
  for (const auto& [op, result, left, right] : sizes_.steps()) {
    steps.push_back(llvm::ConstantStruct::getAnon(
        {b_.getInt32(op), b_.getInt32(result), b_.getInt64(left), b_.getInt64(right)}));
  }
  return llvm::ConstantStruct::getAnon({Record(dimensions), Record(steps),
                                        b_.getInt32(dimensions.size()), b_.getInt32(steps.size()),
                                        b_.getInt32(sizes_.count())});
}

void ModuleBuilder::AddDescriptor(int threads, int64_t weight_bytes) {
  std::vector<Constant*> tensors;
  tensors.reserve(program_.parameters.size());
  for (const lower::Parameter& parameter : program_.parameters)
    tensors.push_back(TensorInfo(parameter));
  std::vector<Constant*> checks;
  checks.reserve(program_.checks.size());
  for (const std::string& check : program_.checks) checks.push_back(Text(check));
  const auto count = [&](ir::Role role) {
    return b_.getInt32(std::ranges::count(program_.parameters, role, &lower::Parameter::role));
  };
  Constant* weights = Constant::getNullValue(b_.getPtrTy());
  if (weight_bytes > 0) {
    weights = Expose("hone_weights",
                     new llvm::GlobalVariable(module_, b_.getInt8Ty(), true,
                                              llvm::GlobalValue::ExternalLinkage, nullptr));
  }
  Expose("hone_program", Record({
                             prepare_,
                             run_,
                             Record(tensors),
                             Record(checks),
                             Text(Describe(program_, target_, threads)),
                             weights,
                             b_.getInt64(weight_bytes),
                             b_.getInt64(program_.constant_bytes),
                             b_.getInt64(program_.scratch_bytes),
                             b_.getInt64(program_.thread_scratch_bytes),
                             count(ir::Role::kConstantInput),
                             count(ir::Role::kInput),
                             count(ir::Role::kOutput),
                             b_.getInt32(threads),
                             b_.getInt32(module_.getFunction("hone_parallel_for") != nullptr),
                             b_.getInt32(static_cast<int>(target_.isa)),
                             b_.getInt32(program_.features),
                             Sizes(),
                         }));
}

Module ModuleBuilder::Finish(int threads, int64_t weight_bytes) {
  std::string code = Bitcode();
  // Which version runs, and at what sizes, is as much a part of the code.
  for (const auto& [op, result, left, right] : sizes_.steps())
    absl::StrAppend(&code, " ", int{op}, ",", result, ",", left, ",", right);
  AddDescriptor(threads, weight_bytes);
  return {Bitcode(), ir::Sha256Hex(code)};
}

std::string ModuleBuilder::Bitcode() const {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  llvm::WriteBitcodeToFile(module_, stream);
  return bytes;
}

std::string ModuleBuilder::Listing() const {
  std::string text;
  llvm::raw_string_ostream(text) << module_;
  return text;
}

llvm::GlobalVariable* ModuleBuilder::Record(llvm::ArrayRef<Constant*> fields) {
  return Data(llvm::ConstantStruct::getAnon(context_, fields));
}

llvm::GlobalVariable* ModuleBuilder::Addresses(const std::vector<HoneAddress>& addresses) {
  std::vector<Constant*> list;
  list.reserve(addresses.size());
  for (const auto& [base, offset] : addresses)
    list.push_back(llvm::ConstantStruct::getAnon({b_.getInt32(base), b_.getInt64(offset)}));
  return Record(list);
}

Constant* ModuleBuilder::Fields(const HoneVersion& version) {
  return llvm::ConstantStruct::getAnon(
      {llvm::ConstantInt::getSigned(b_.getInt32Ty(), version.slack),
       b_.getInt32(version.first_size)});
}

llvm::GlobalVariable* ModuleBuilder::Data(Constant* value) {
  auto* global = new llvm::GlobalVariable(module_, value->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, value);
  global->setAlignment(llvm::Align(8));
  return global;
}

llvm::GlobalVariable* ModuleBuilder::Text(const std::string& text) {
  return Data(llvm::ConstantDataArray::getString(context_, text));
}

}  // namespace hone::emit
