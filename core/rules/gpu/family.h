// A GPU's families of schedules. Each factory gives null where its family does not apply.
#pragma once

#include <memory>

#include "core/rules/fusion.h"
#include "core/rules/gpu/estimate.h"
#include "core/rules/part.h"

namespace hone::rules {

// Each thread computes a few elements by itself. It applies to every group.
std::unique_ptr<const Part> Streaming(const Group& group, const target::Target& target);
// Threads share each element's terms, as in a matrix-vector product.
std::unique_ptr<const Part> SharedReduction(const Group& group, const target::Target& target);
// A tile of an operand is turned round in shared memory.
std::unique_ptr<const Part> Transposing(const Group& group, const target::Target& target);
// Matrix products, convolutions and whatever else has the `matrix` step.
std::unique_ptr<const Part> Product(const ir::Program& program, const Group& group,
                                    const target::Target& target);
// A block takes a band of rows through all of a cluster: a softmax, a normalisation, attention.
std::unique_ptr<const Part> Banded(const ir::Program& program, const Cluster& cluster,
                                   const target::Target& target);

// A part with few enough points to estimate them all.
class GpuFamily : public Part {
 public:
  std::vector<Parameter> Parameters(const std::string& prefix) const override;
  Point Best() const override;
  // The best point for each value of the first two parameters.
  std::vector<Point> Alternatives(const Point& best) const override;

 protected:
  explicit GpuFamily(target::Target target) : target_(std::move(target)) {}

  // The powers of two from `least` on, up to `most` and to the first that covers `extent`.
  void AddPowers(const char* name, int64_t least, int64_t most, int64_t extent = INT64_MAX);

  const target::Target target_;
  std::vector<Parameter> parameters_;

 private:
  void ForEachPoint(absl::FunctionRef<void(const Point&, double cycles)> visit) const;
};

}  // namespace hone::rules
