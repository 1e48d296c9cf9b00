// What the worker asks of hone-builder.
#pragma once

namespace hone::worker {

// The request's file is bitcode and its text is the library's name. The reply's file is the result.
enum class BuildForm { kLibrary, kAssembly };

inline constexpr double kLongestBuildSeconds = 120;

}  // namespace hone::worker
