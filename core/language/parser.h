// Source text to syntax trees.
#pragma once

#include <string_view>

#include "core/language/syntax.h"

namespace hone::language {

// At least one kernel, each with a name of its own. Throws SourceError.
SourceFile Parse(std::string_view source);

}  // namespace hone::language
