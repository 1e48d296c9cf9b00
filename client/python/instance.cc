// hone._instance: an exported library's functions, on whatever shares its memory through DLPack.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/runtime/interface.h"

namespace hone::python {
namespace {

namespace nb = nanobind;
using Inputs = std::vector<nb::ndarray<nb::ro>>;
using Outputs = std::vector<nb::ndarray<>>;

void Check(const char* message) {
  if (message == nullptr) return;
  for (const char* start : {runtime::kOutOfMemory, runtime::kCannotLoad, runtime::kDriverFailed}) {
    if (std::string_view(message).starts_with(start)) throw std::runtime_error(message);
  }
  throw std::invalid_argument(message);
}

std::vector<runtime::DlTensor> Describe(const Inputs& inputs, const Outputs& outputs) {
  std::vector<runtime::DlTensor> tensors;
  tensors.reserve(inputs.size() + outputs.size());
  const auto add = [&](const auto& array) {
    const nb::dlpack::dtype type = array.dtype();
    tensors.push_back({array.data_handle(), array.device_type(), array.device_id(),
                       static_cast<int32_t>(array.ndim()), type.code, type.bits, type.lanes,
                       array.shape_ptr(), array.stride_ptr(), array.byte_offset()});
  };
  for (const auto& input : inputs) add(input);
  for (const auto& output : outputs) add(output);
  return tensors;
}

// One that was exported under the name `kernel`.
class Library {
 public:
  explicit Library(const std::string& path) {
    void* handle = dlopen(path.c_str(), RTLD_NOW);
    if (handle == nullptr) throw std::runtime_error(dlerror());
    handle_ = {handle, dlclose};
  }

  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_.get(), name));
  }

 private:
  std::shared_ptr<void> handle_;
};

class Instance {
 public:
  Instance(Library library, const Inputs& constants, int device, uintptr_t stream)
      : Instance(std::move(library)) {
    const std::vector<runtime::DlTensor> tensors = Describe(constants, {});
    const runtime::GpuOptions options = {{sizeof(options), 0, device},
                                         reinterpret_cast<void*>(stream)};
    const nb::gil_scoped_release unlocked;
    Check(library_.Find<decltype(HoneCreate)>("kernel_create")(tensors.data(), std::ssize(tensors),
                                                               &options.options, &instance_));
  }
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() { library_.Find<decltype(HoneDestroy)>("kernel_destroy")(instance_); }

  std::unique_ptr<Instance> Clone(uintptr_t stream) const {
    std::unique_ptr<Instance> clone(new Instance(library_));
    Check(library_.Find<decltype(HoneClone)>("kernel_clone")(instance_, &clone->instance_));
    if (auto* set_stream = library_.Find<decltype(HoneSetStream)>("kernel_set_stream"))
      Check(set_stream(clone->instance_, reinterpret_cast<void*>(stream)));
    return clone;
  }

  void Run(const Inputs& inputs, const Outputs& outputs) {
    const std::vector<runtime::DlTensor> tensors = Describe(inputs, outputs);
    const nb::gil_scoped_release unlocked;
    Check(run_(instance_, tensors.data(), std::ssize(tensors)));
  }

 private:
  explicit Instance(Library library)
      : library_(std::move(library)), run_(library_.Find<decltype(HoneRun)>("kernel_run")) {}

  const Library library_;
  decltype(HoneRun)* const run_;
  runtime::Instance* instance_ = nullptr;
};

}  // namespace
}  // namespace hone::python

// No tensor is converted, since an output's copy would take the results with it.
NB_MODULE(_instance, module) {  // NOLINT(performance-unnecessary-value-param)
  using hone::python::Instance;
  using hone::python::Library;
  namespace nb = nanobind;
  nb::class_<Library>(module, "Library")
      .def(nb::init<const std::string&>())
      .def("describe", [](const Library& library) {
        return library.Find<decltype(HoneDescribe)>("kernel_describe")();
      });
  nb::class_<Instance>(module, "Instance")
      .def(nb::init<Library, const hone::python::Inputs&, int, uintptr_t>(), nb::arg(),
           nb::arg().noconvert(), nb::arg(), nb::arg())
      .def("clone", &Instance::Clone)
      .def("run", &Instance::Run, nb::arg().noconvert(), nb::arg().noconvert());
}
