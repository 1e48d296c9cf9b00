#include "core/rules/part.h"

#include <algorithm>

namespace hone::rules {
namespace {

// Alternatives are sought in this many of a series' parts, those that take longest.
constexpr size_t kPartsVaried = 16;
// A point whose estimate is this many times its part's best is not worth a trial.
constexpr double kHopeless = 2.5;

// Parts whose parameters stand one after another in a point.
class Composite : public Part {
 public:
  Point Best() const override { return best_; }

 protected:
  struct Member {
    std::unique_ptr<const Part> part;
    size_t offset;
    size_t size;

    Values Of(Values point) const { return point.subspan(offset, size); }
    double Cycles(Values point) const { return part->Cycles(Of(point)); }
  };

  // The first `own` values of a point are the composite's.
  Composite(Parts parts, size_t own) : best_(own) {
    for (std::unique_ptr<const Part>& part : parts) {
      const Point best = part->Best();
      members_.push_back({std::move(part), best_.size(), best.size()});
      best_.insert(best_.end(), best.begin(), best.end());
    }
  }

  void AddParameters(const std::string& prefix, std::vector<Parameter>& parameters) const {
    for (size_t n = 0; n < members_.size(); ++n) {
      std::ranges::move(members_[n].part->Parameters(absl::StrCat(prefix, n, ".")),
                        std::back_inserter(parameters));
    }
  }

  const Member& OwnerOf(int parameter) const {
    return *std::ranges::partition_point(
        members_, [&](const Member& member) { return member.offset + member.size <= parameter; });
  }

  // Adds `point` with each of `member`'s alternatives that takes at most `limit` cycles.
  static void Vary(const Member& member, const Point& point, double limit,
                   std::vector<Point>& points) {
    const Values own = member.Of(point);
    for (const Point& other : member.part->Alternatives({own.begin(), own.end()})) {
      if (member.part->Cycles(other) <= limit)
        std::ranges::copy(other, points.emplace_back(point).begin() + member.offset);
    }
  }

  std::vector<Member> members_;
  Point best_;
};

class SeriesOfParts : public Composite {
 public:
  explicit SeriesOfParts(Parts parts) : Composite(std::move(parts), 0) {
    longest_.reserve(members_.size());
    for (const Member& member : members_) longest_.emplace_back(member.Cycles(best_), &member);
    std::ranges::sort(longest_, std::greater());
    longest_.resize(std::min(longest_.size(), kPartsVaried));
  }

  std::vector<Parameter> Parameters(const std::string& prefix) const override {
    std::vector<Parameter> parameters;
    AddParameters(prefix, parameters);
    return parameters;
  }

  bool Live(Values point, int parameter) const override {
    const Member& owner = OwnerOf(parameter);
    return owner.part->Live(owner.Of(point), parameter - owner.offset);
  }

  double Cycles(Values point) const override {
    double cycles = 0;
    for (const Member& member : members_) cycles += member.Cycles(point);
    return cycles;
  }

  void Write(Values point, Recorder& recorder) const override {
    for (const Member& member : members_) member.part->Write(member.Of(point), recorder);
  }

  std::vector<Point> Alternatives(const Point& best) const override {
    std::vector<Point> points;
    for (const auto& [least, member] : longest_) Vary(*member, best, kHopeless * least, points);
    return points;
  }

 private:
  std::vector<std::pair<double, const Member*>> longest_;  // With the cycles of their best.
};

class ChoiceOfParts : public Composite {
 public:
  explicit ChoiceOfParts(Parts parts) : Composite(std::move(parts), 1) {
    const auto cycles = [&](const Member& member) { return member.Cycles(best_); };
    best_[0] = std::ranges::min_element(members_, {}, cycles) - members_.begin();
  }

  std::vector<Parameter> Parameters(const std::string& prefix) const override {
    const std::vector<int> variants = Sequence(static_cast<int>(members_.size()));
    std::vector<Parameter> parameters = {{prefix + "variant", {variants.begin(), variants.end()}}};
    AddParameters(prefix, parameters);
    return parameters;
  }

  bool Live(Values point, int parameter) const override {
    const Member& chosen = members_[point[0]];
    return parameter == 0 || (&OwnerOf(parameter) == &chosen &&
                              chosen.part->Live(chosen.Of(point), parameter - chosen.offset));
  }

  double Cycles(Values point) const override { return members_[point[0]].Cycles(point); }

  void Write(Values point, Recorder& recorder) const override {
    members_[point[0]].part->Write(members_[point[0]].Of(point), recorder);
  }

  std::vector<Point> Alternatives(const Point& best) const override {
    const double limit = kHopeless * Cycles(best);
    std::vector<Point> points;
    for (Point point = best; const Member& member : members_) {
      point[0] = &member - members_.data();
      if (member.Cycles(point) > limit) continue;
      if (point != best) points.push_back(point);
      Vary(member, point, limit, points);
    }
    return points;
  }
};

class StartedPart : public Part {
 public:
  StartedPart(schedule::Schedule start, std::unique_ptr<const Part> part)
      : start_(std::move(start)), part_(std::move(part)) {}

  std::vector<Parameter> Parameters(const std::string& prefix) const override {
    return part_->Parameters(prefix);
  }
  bool Live(Values point, int parameter) const override { return part_->Live(point, parameter); }
  double Cycles(Values point) const override { return part_->Cycles(point); }
  void Write(Values point, Recorder& recorder) const override {
    recorder = Recorder(start_);
    part_->Write(point, recorder);
  }
  Point Best() const override { return part_->Best(); }
  std::vector<Point> Alternatives(const Point& best) const override {
    return part_->Alternatives(best);
  }

 private:
  schedule::Schedule start_;
  std::unique_ptr<const Part> part_;
};

class PreparedPart : public Part {
 public:
  explicit PreparedPart(std::unique_ptr<const Part> part)
      : part_(std::move(part)), best_(part_->Best()) {}

  std::vector<Parameter> Parameters(const std::string& /*prefix*/) const override { return {}; }
  double Cycles(Values /*point*/) const override { return 0; }
  void Write(Values /*point*/, Recorder& recorder) const override { part_->Write(best_, recorder); }
  Point Best() const override { return {}; }
  std::vector<Point> Alternatives(const Point& /*best*/) const override { return {}; }

 private:
  std::unique_ptr<const Part> part_;
  Point best_;
};

}  // namespace

std::unique_ptr<const Part> Series(Parts parts) {
  return std::make_unique<SeriesOfParts>(std::move(parts));
}

std::unique_ptr<const Part> Choice(Parts parts) {
  if (parts.size() == 1) return std::move(parts[0]);
  return std::make_unique<ChoiceOfParts>(std::move(parts));
}

std::unique_ptr<const Part> StartingFrom(schedule::Schedule schedule,
                                         std::unique_ptr<const Part> part) {
  return std::make_unique<StartedPart>(std::move(schedule), std::move(part));
}

std::unique_ptr<const Part> Prepared(std::unique_ptr<const Part> part) {
  return std::make_unique<PreparedPart>(std::move(part));
}

}  // namespace hone::rules
