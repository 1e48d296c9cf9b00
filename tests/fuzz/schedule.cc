// Any bytes are a schedule whose text reads back as itself, or are refused as the user's fault.
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "core/language/language.h"
#include "core/schedule/text.h"

namespace {

const hone::ir::Program& Program() {
  static const auto kernel = [] {
    std::ifstream file(std::filesystem::path(__FILE__).replace_filename("scheduled.hone"));
    return hone::language::Compile(std::string(std::istreambuf_iterator<char>(file), {}));
  }();
  return kernel.value().program;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using hone::schedule::Parse;
  using hone::schedule::Print;
  const auto schedule = Parse(Program(), {reinterpret_cast<const char*>(data), size}, "fuzz");
  if (!schedule.ok()) {
    if (!absl::IsInvalidArgument(schedule.status())) std::abort();
    return 0;
  }
  const std::string text = Print(*schedule);
  const auto again = Parse(Program(), text, "printed");
  if (!again.ok() || Print(*again) != text) std::abort();
  return 0;
}
