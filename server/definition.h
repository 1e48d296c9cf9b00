// What the database keeps of a workload that has no source: a model, or one of a model's kernels.
// It is a line that says which, then the serialized program in Base64. No weight is part of it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "database/database.h"
#include "server/subject.h"

namespace hone::server {

database::Workload DefineModel(const Kernel& model);
database::Workload DefinePart(const Kernel& kernel, const std::string& model);

// Whatever is stored, source too, and however it is damaged. A model has only its name, its
// dimensions and its hash.
absl::StatusOr<Kernel> CompileStored(const database::Workload& stored);

}  // namespace hone::server
