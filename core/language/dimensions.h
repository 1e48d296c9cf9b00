// Gives a kernel's dimensions their values.
#pragma once

#include "core/language/language.h"
#include "core/language/syntax.h"

namespace hone::language {

// A kernel with its dimensions and no stage. A value is one that is given, or the only one that
// gives the inputs their shapes. Throws SourceError if a dimension has neither a value nor a range,
// if a range is bad or a size is outside it, or if `options` names a dimension or an input that the
// kernel lacks, or an input of another type or rank.
Kernel ResolveDimensions(const KernelSyntax& kernel, const Options& options);

}  // namespace hone::language
