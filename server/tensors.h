// The tensors that a client sends, and the context that programs are checked in.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "server/blobs.h"
#include "server/call.h"
#include "server/subject.h"

namespace hone::server {

// Bytes, by the parameter's name.
using Inputs = std::map<std::string, std::string>;

// Null if there is none.
const ir::Stage* FindParameter(const ir::Program& program, const std::string& name);

// InvalidArgument if one call may not carry that many.
absl::Status CheckCarried(const Call& call, int64_t bytes);

// Reads the rest of the request. `headers` are those that the subject was resolved with.
absl::StatusOr<Inputs> ReadInputs(const Call& call, const Subject& subject,
                                  const TensorHeaders& headers);

// Winograd's algorithm would spread a NaN or an infinity in `inputs`, and so fail its check. If
// there is one, this leaves the algorithm out.
void RequireDirectUnlessFinite(const Inputs& inputs, Subject& subject);

// The `timing` of a record's key. Blind to names, and empty if nothing was supplied.
std::string TimingWith(const Subject& subject, const Inputs& inputs);

// Good for as long as `blobs` lives.
absl::StatusOr<v1::Context> MakeContext(const Call& call, const Subject& subject, uint64_t seed,
                                        Inputs inputs, BlobSet& blobs);

}  // namespace hone::server
